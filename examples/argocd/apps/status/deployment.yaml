apiVersion: apps/v1
kind: Deployment
metadata:
  name: status
spec:
  selector:
    matchLabels:
      app: status
  template:
    metadata:
      labels:
        app: status
    spec:
      containers:
        - name: status
          image: status-page

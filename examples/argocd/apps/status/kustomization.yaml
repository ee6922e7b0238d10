resources:
  - deployment.yaml
images:
  - name: status-page
    newName: ghcr.io/acme/status
    newTag: 0.8.0

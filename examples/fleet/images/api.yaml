apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageRepository
metadata:
  name: api
spec:
  image: ghcr.io/acme/api
  interval: 5m
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata:
  name: api
spec:
  imageRepositoryRef:
    name: api
  policy:
    semver:
      range: ${range}

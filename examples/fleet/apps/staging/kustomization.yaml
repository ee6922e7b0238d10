apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
images:
  - name: ghcr.io/acme/api
    newTag: 1.4.2 # {"$imagepolicy": "flux-system:api:tag"}
  - name: ghcr.io/acme/web
    newTag: 1.4.1 # {"$imagepolicy": "flux-system:web:tag"}

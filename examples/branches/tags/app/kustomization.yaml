apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../manifests
images:
  - name: podinfo
    newName: ghcr.io/acme/podinfo
    newTag: main-aaa0001-100 # {"$imagepolicy": ".:podinfo:tag"}

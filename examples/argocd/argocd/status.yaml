apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: status
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: status
  source:
    repoURL: https://git.example.com/acme/platform.git
    targetRevision: main
    path: apps/status
    kustomize:
      images:
        - ghcr.io/acme/status:0.9.0

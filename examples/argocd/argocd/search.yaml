apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: search
  namespace: argocd
  annotations:
    argocd-image-updater.argoproj.io/image-list: search=ghcr.io/acme/search:2.x
    argocd-image-updater.argoproj.io/write-back-method: git
    argocd-image-updater.argoproj.io/write-back-target: helmvalues:production.yaml
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: search
  source:
    repoURL: https://git.example.com/acme/platform.git
    targetRevision: main
    path: charts/search
    helm:
      valueFiles:
        - production.yaml

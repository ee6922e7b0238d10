apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: shop
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - list:
        elements:
          - env: staging
            tag: 1.4.0
          - env: production
            tag: 1.3.2
  template:
    metadata:
      name: shop-{{ .env }}
    spec:
      project: default
      destination:
        server: https://kubernetes.default.svc
        namespace: shop-{{ .env }}
      source:
        repoURL: https://git.example.com/acme/platform.git
        targetRevision: main
        path: apps/shop/overlays/{{ .env }}
        kustomize:
          images:
            - ghcr.io/acme/shop:{{ .tag }}

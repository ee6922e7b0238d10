apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: manifests, namespace: production}
spec:
  interval: 1m
  url: ssh://git@git.example.com/acme/manifests
  ref: {branch: main}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: tags, namespace: production}
spec:
  interval: 1m
  url: ssh://git@git.example.com/acme/tags
  ref: {branch: main}
  include:
    - repository: {name: manifests}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: podinfo, namespace: production}
spec:
  interval: 10m
  path: ./app
  prune: true
  targetNamespace: production
  sourceRef: {kind: GitRepository, name: tags}
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageRepository
metadata: {name: podinfo, namespace: production}
spec: {image: ghcr.io/acme/podinfo, interval: 5m}
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata: {name: podinfo, namespace: production}
spec:
  imageRepositoryRef: {name: podinfo}
  filterTags: {pattern: '^main-[0-9a-f]+-(?P<ts>\d+)$', extract: $ts}
  policy:
    numerical: {order: asc}
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageUpdateAutomation
metadata: {name: tags, namespace: production}
spec:
  interval: 5m
  sourceRef: {kind: GitRepository, name: tags}
  git:
    commit:
      author: {name: repin, email: repin@example.com}

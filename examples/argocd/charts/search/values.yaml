image:
  repository: ghcr.io/acme/search
  tag: dev

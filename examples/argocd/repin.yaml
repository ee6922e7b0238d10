images:
  - image: ghcr.io/acme/shop
    in: [shop-staging]
    semver: 1.x

# Rules are for images that have no marker. This one moves staging alone, although
# production takes its tag from the same base.
images:
  - image: redis
    in: [clusters/staging]
    follow: minor

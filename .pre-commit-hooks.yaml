- id: repin-check
  name: repin check
  description: Report image pins and overrides that are broken or do nothing
  entry: repin check
  # pre-commit cannot build a Cargo workspace, so repin comes from PATH.
  language: system
  # A change to one file, or its removal, can break a pin in any other.
  pass_filenames: false
  always_run: true

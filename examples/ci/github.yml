# Save as .github/workflows/repin.yml.
name: repin
on:
  pull_request:
  schedule:
    - cron: '17 * * * *'
  workflow_dispatch:
permissions:
  contents: read
jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/repin@v0.1.0
  update:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    concurrency: repin
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/repin@v0.1.0
        with:
          args: update --pr

name: repin
description: Keep the container images in a GitOps repository up to date, or check its pins
inputs:
  args:
    description: The words after `repin`, split at white space, with no quoting. Leave it empty only to install.
    default: check -o github
  archive:
    description: The URL of a release archive. Without it, repin is built from the action's own checkout.
    default: ''
  sha256:
    description: The checksum of that archive.
    default: ''
  token:
    description: The token that opens pull requests.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - name: Install repin
      shell: bash
      env:
        ARCHIVE: ${{ inputs.archive }}
        SHA256: ${{ inputs.sha256 }}
      run: |
        "$GITHUB_ACTION_PATH/scripts/install" "$RUNNER_TEMP/repin" "$ARCHIVE" "$SHA256"
        echo "$RUNNER_TEMP/repin/bin" >> "$GITHUB_PATH"
    - name: Run repin
      if: inputs.args != ''
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        read -r -a words <<< "${ARGS//$'\n'/ }"
        "$RUNNER_TEMP/repin/bin/repin" "${words[@]}"

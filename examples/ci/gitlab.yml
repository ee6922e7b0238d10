# Add to .gitlab-ci.yml. For the update, make a pipeline schedule, and a masked and protected variable
# GITLAB_TOKEN: a project access token with the Developer role and the scopes api and write_repository.
.repin:
  image: buildpack-deps:trixie-scm
  variables:
    REPIN_ARCHIVE: https://github.com/OWNER/repin/releases/download/v0.1.0/repin-0.1.0-x86_64-unknown-linux-gnu.tar.gz
    REPIN_SHA256: THE_ARCHIVES_CHECKSUM
  before_script:
    - curl --fail --silent --show-error --location --output /tmp/repin.tar.gz "$REPIN_ARCHIVE"
    - echo "$REPIN_SHA256  /tmp/repin.tar.gz" | sha256sum --check
    - tar -xzf /tmp/repin.tar.gz -C /usr/local/bin --strip-components 1 --wildcards '*/repin'

repin-check:
  extends: .repin
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - repin check

repin-update:
  extends: .repin
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: repin
  script:
    # The job's own token cannot push. Git reads the other from the environment, so it is written nowhere.
    - git remote set-url origin "$CI_SERVER_PROTOCOL://oauth2@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
    - git config --replace-all credential.helper ''
    - git config --add credential.helper '!f() { echo "password=$GITLAB_TOKEN"; }; f'
    - repin update --pr

# Copy into .gitlab-ci.yml, with boardkit's repository as a submodule at tools/boardkit.
# docs/guides/release.md explains the variables and the policy repository.
workflow:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

stages: [test, build, gate]

variables:
  GIT_SUBMODULE_STRATEGY: normal

default:
  image: python:3.12
  before_script:
    - pip install ./tools/boardkit

test:
  stage: test
  image: python:$LEG
  parallel:
    matrix:
      - LEG: ["3.11", "3.12", "3.13"]
  script:
    - >-
      boardkit run "$BOARD_URL" "test/$CI_COMMIT_SHA/$LEG" --key "$CI_KEY"
      --rerun --wait 600 -- make test

build:
  stage: build
  environment: build
  script:
    - >-
      boardkit run "$BOARD_URL" "build/$CI_COMMIT_SHA" --key "$BUILDER_KEY"
      --rerun --wait 600 --artifact 'dist/*' -- make dist
  artifacts:
    paths: [dist]

gate:
  stage: gate
  environment: gate
  # Nothing of the commit is checked out: the policy and its verifier come from elsewhere.
  variables:
    GIT_STRATEGY: empty
    GIT_SUBMODULE_STRATEGY: none
  before_script:
    - POLICY=$(mktemp -d)
    - >-
      git clone --recurse-submodules
      "https://gitlab-ci-token:$CI_JOB_TOKEN@$CI_SERVER_HOST/example/release-policy.git" "$POLICY"
    - pip install "$POLICY/tools/boardkit"
  script:
    - >-
      boardkit verify --config "$POLICY/boardkit.toml" --var "commit=$CI_COMMIT_SHA"
      --artifacts-from . --wait 50m --witnessed-on "$HEADS_URL" --update-checkpoint seen.checkpoint
      --output report.xml --output report.html -- "$BOARD_URL"
  # It runs after a failure too, or the board could then drop what made this run fail.
  # The file is missing if the board's history itself is in doubt.
  after_script:
    - test -e seen.checkpoint || exit 0
    - boardkit checkpoint --no-config --key "$GATE_KEY" --output seen.checkpoint -- "$BOARD_URL"
    - boardkit post --key "$GATE_KEY" -- "$HEADS_URL" - < seen.checkpoint
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: report.xml

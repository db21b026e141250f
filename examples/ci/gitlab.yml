# Copy into .gitlab-ci.yml, with boardkit's repository as a submodule at tools/boardkit.
# Set BOARD_URL to the pinned address. Gates come from boardkit.toml.
receipts:
  image: python:3.12
  variables:
    GIT_SUBMODULE_STRATEGY: normal
  before_script:
    - pip install ./tools/boardkit
  script:
    - >-
      boardkit verify --update-checkpoint .boardkit/checkpoint
      --output report.xml --output report.html -- "$BOARD_URL"
  cache:
    key: boardkit
    paths: [.boardkit/checkpoint]
    when: always
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: report.xml

# Copy to .github/workflows/, with boardkit's repository as a submodule at tools/boardkit.
# docs/guides/release.md explains the secrets and the policy repository.
name: Release
on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install ./tools/boardkit
      # A cancel signals only the step's own process, so `exec` lets boardkit hear of it.
      - run: exec boardkit run "$BOARD_URL" "test/$GITHUB_SHA/$LEG" --rerun --wait 600 -- make test
        env:
          BOARD_URL: ${{ secrets.BOARD_URL }}
          BOARDKIT_KEY: ${{ secrets.CI_KEY }}
          LEG: ${{ matrix.python }}

  build:
    needs: test
    runs-on: ubuntu-latest
    environment: build
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ./tools/boardkit
      - run: >-
          exec boardkit run "$BOARD_URL" "build/$GITHUB_SHA" --rerun --wait 600
          --artifact 'dist/*' -- make dist
        env:
          BOARD_URL: ${{ secrets.BOARD_URL }}
          BOARDKIT_KEY: ${{ secrets.BUILDER_KEY }}
      # A build that is done does not run again. Its files are then those of the earlier attempt.
      - uses: actions/upload-artifact@v4
        if: hashFiles('dist/**') != ''
        with:
          name: dist
          path: dist
          include-hidden-files: true

  gate:
    needs: build
    # GitHub counts a skipped job as a check that passed, so this one runs and fails.
    if: always()
    runs-on: ubuntu-latest
    environment: gate
    steps:
      # Nothing of the commit is checked out: the policy and its verifier come from elsewhere.
      - uses: actions/checkout@v4
        with:
          repository: example/release-policy
          token: ${{ secrets.POLICY_TOKEN }}
          submodules: true
          path: policy
      - uses: actions/download-artifact@v4
        if: needs.build.result == 'success'
        with:
          name: dist
          path: dist
      - uses: ./policy/tools/boardkit
        with:
          url: ${{ secrets.BOARD_URL }}
          config: policy/boardkit.toml
          var: commit=${{ github.sha }}
          artifacts-from: .
          require-gate: true
          wait: ${{ needs.build.result == 'success' && '1h' || '0' }}
          witnessed-on: ${{ secrets.HEADS_URL || 'HEADS_URL is not set' }}
          update-checkpoint: seen.checkpoint
          output: report.html
      # After a failure too, or the board could then drop what made this run fail.
      # The file is missing if the board's history itself is in doubt.
      - if: always()
        run: |
          [ -e seen.checkpoint ] || exit 0
          "$RUNNER_TEMP/boardkit/bin/boardkit" checkpoint --no-config --output seen.checkpoint -- "$BOARD_URL"
          "$RUNNER_TEMP/boardkit/bin/boardkit" post -- "$HEADS_URL" - < seen.checkpoint
        env:
          BOARD_URL: ${{ secrets.BOARD_URL }}
          HEADS_URL: ${{ secrets.HEADS_URL }}
          BOARDKIT_KEY: ${{ secrets.GATE_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: boardkit-report-${{ github.run_attempt }}
          path: report.html

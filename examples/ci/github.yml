# Copy to .github/workflows/, with boardkit's repository as a submodule at tools/boardkit.
name: Receipts
on:
  push:
  schedule:
    - cron: "17 * * * *"

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      # A cache entry is never overwritten, so each run saves its own and restores the latest.
      - uses: actions/cache@v4
        with:
          path: .boardkit/checkpoint
          key: boardkit-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: boardkit-
      - uses: ./tools/boardkit
        with:
          url: ${{ vars.BOARD_URL }}
          require-done: |
            build
            test-*
          wait: 10m
          update-checkpoint: .boardkit/checkpoint
          output: report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: boardkit-report
          path: report.html

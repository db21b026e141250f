name: boardkit verify
description: Check a board's signatures and rules, and hold it to your gates.
branding:
  icon: check-square
  color: green

# An input that is left out gets its default, and one from an unset variable is empty. So each check
# has a default, and is refused if it is empty.
inputs:
  url:
    description: The board, pinned with `#board=ID`. By default the `url` in boardkit.toml.
    default: "@"
  var:
    description: Variables for the `[[require]]` tables. One NAME=VALUE on each line.
  require-gate:
    description: Whether it is an error, and not a warning, when no gate is asked for.
    default: "false"
  require-done:
    description: Tasks that must be done. One label or glob on each line.
    default: "(none)"
  require-complete:
    description: Whether there must be tasks, each done or cancelled.
    default: "false"
  max-age:
    description: The greatest age of each required receipt, or else of the newest entry, as in 12h.
    default: "(none)"
  min-witnesses:
    description: How many other keys must have seen each required receipt.
    default: "(none)"
  fail-on:
    description: Findings that are to count as errors. One code on each line.
    default: "(none)"
  no-failed-tasks:
    description: Whether a failed task fails it.
    default: "false"
  signers:
    description: An allowed_signers file. Only its keys count.
    default: "(none)"
  wait:
    description: How long to wait while more text could make it pass, as in 10m.
  strict:
    description: Whether warnings fail it too.
    default: "false"
  config:
    description: The settings file, if not ./boardkit.toml.
    default: "(none)"
  artifacts-from:
    description: The folder in which to look for artifacts, if not that of the settings file.
    default: "(none)"
  witnessed-on:
    description: Other boards that hold checkpoints of this one. One address on each line.
    default: "(none)"
  checkpoint:
    description: Checkpoints that must exist, and that the board must extend. One on each line.
    default: "(none)"
  update-checkpoint:
    description: A checkpoint to check and then move forward. Keep it between runs.
    default: "(none)"
  output:
    description: Reports to write. One file, or FORMAT=FILE, on each line.
  key:
    description: The text of a member's private key, to check results and files on a private board.
  token:
    description: The board's bearer token, if it needs one. It wins over GH_TOKEN and the like.

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install boardkit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/boardkit"
        scripts="$RUNNER_TEMP/boardkit/bin"
        [ -d "$scripts" ] || scripts="$RUNNER_TEMP/boardkit/Scripts"
        "$scripts/python" -I -m pip install --quiet --disable-pip-version-check "${GITHUB_ACTION_PATH}[s3]"
    # Inputs reach the shell only as variables, and boardkit only as the values of options.
    - name: Verify
      shell: bash
      env:
        URL: ${{ inputs.url }}
        VAR: ${{ inputs.var }}
        REQUIRE_GATE: ${{ inputs.require-gate }}
        REQUIRE_DONE: ${{ inputs.require-done }}
        REQUIRE_COMPLETE: ${{ inputs.require-complete }}
        MAX_AGE: ${{ inputs.max-age }}
        MIN_WITNESSES: ${{ inputs.min-witnesses }}
        FAIL_ON: ${{ inputs.fail-on }}
        NO_FAILED_TASKS: ${{ inputs.no-failed-tasks }}
        SIGNERS: ${{ inputs.signers }}
        WAIT: ${{ inputs.wait }}
        STRICT: ${{ inputs.strict }}
        CONFIG: ${{ inputs.config }}
        ARTIFACTS_FROM: ${{ inputs.artifacts-from }}
        WITNESSED_ON: ${{ inputs.witnessed-on }}
        CHECKPOINT: ${{ inputs.checkpoint }}
        UPDATE_CHECKPOINT: ${{ inputs.update-checkpoint }}
        OUTPUT: ${{ inputs.output }}
        KEY: ${{ inputs.key }}
        TOKEN: ${{ inputs.token }}
      run: |
        options=(--format=github)
        values() {
          while IFS= read -r line; do
            if [ -n "$line" ]; then options+=("--$1=$line"); fi
          done <<<"${2//$'\r'/}"
        }
        check() {
          if [[ "$2" != *[![:space:]]* ]]; then
            echo "::error::$1 is empty. Is a variable unset? To do without it, leave it out." && exit 2
          fi
          if [ "$2" != "(none)" ]; then values "$1" "$2"; fi
        }
        switch() {
          case "$2" in
            true) options+=("--$1") ;;
            false) ;;
            *) echo "::error::$1 must be true or false" && exit 2 ;;
          esac
        }
        values var "$VAR"
        switch require-gate "$REQUIRE_GATE"
        check require-done "$REQUIRE_DONE"
        switch require-complete "$REQUIRE_COMPLETE"
        check max-age "$MAX_AGE"
        check min-witnesses "$MIN_WITNESSES"
        check fail-on "$FAIL_ON"
        switch no-failed-tasks "$NO_FAILED_TASKS"
        check signers "$SIGNERS"
        values wait "$WAIT"
        switch strict "$STRICT"
        check config "$CONFIG"
        check artifacts-from "$ARTIFACTS_FROM"
        check witnessed-on "$WITNESSED_ON"
        check checkpoint "$CHECKPOINT"
        check update-checkpoint "$UPDATE_CHECKPOINT"
        values output "$OUTPUT"
        if [ -n "$KEY" ]; then
          key="$(mktemp "$RUNNER_TEMP/key.XXXXXX")"
          trap 'rm -f "$key"' EXIT
          printf '%s\n' "$KEY" >"$key"
          options+=("--key=$key")
        fi
        if [ -n "$TOKEN" ]; then
          export BOARDKIT_TOKEN="$TOKEN"
          options+=(--token-from=BOARDKIT_TOKEN)
        fi
        scripts="$RUNNER_TEMP/boardkit/bin"
        [ -d "$scripts" ] || scripts="$RUNNER_TEMP/boardkit/Scripts"
        "$scripts/boardkit" verify "${options[@]}" -- "$URL"

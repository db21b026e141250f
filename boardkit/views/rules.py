"""The findings that a verifier adds to the format's, as `explain` and the pages word them."""

from boardkit.state import catalogue
from boardkit.state.catalogue import Rule

AUDIT_RULES: dict[str, Rule] = {
    "open-board": Rule(
        "error",
        "A gate was asked of a board where anyone could have made it come true.",
        "Name the keys that count with --signers FILE, or pin a board that was made with"
        " `boardkit init --members`; --trust-anyone overrides this.",
    ),
    "not-done": Rule(
        "error",
        "A required task is missing, is not done, or was closed by hand with no receipt.",
        "See `boardkit task show`; --wait SECONDS waits for it, and --accept-resolved lets"
        " --require-done take a task that was closed by hand.",
    ),
    "not-complete": Rule(
        "error",
        "The board has no tasks, or has some that are neither done nor cancelled.",
        "Finish them, or cancel them with `boardkit task resolve`.",
    ),
    "untrusted-key": Rule(
        "error",
        "A required task was finished or resolved by a key that does not count, or that `by` does"
        " not name. Or it rests on an entry by a key that may have been stolen.",
        "Do the work under a new label. Or if the key is only missing from the signers, and you"
        " trust it, add it there.",
    ),
    "out-of-order": Rule(
        "error",
        "A required task was claimed before its worker had seen the receipts that `after` names.",
        "Start it only once those tasks are done, under a new label.",
    ),
    "wrong-command": Rule(
        "error",
        "A required receipt does not have the digest of the `command` that was asked for.",
        "Check that `command` has one string for each argument. If it is right, do the work with"
        " `boardkit run` and exactly those arguments, under a new label.",
    ),
    "wrong-result": Rule(
        "error",
        "A required receipt's result lacks a field that was asked for, or has another value.",
        "See the result with `boardkit task show`; `run --result-file` adds fields to it.",
    ),
    "wrong-artifact": Rule(
        "error",
        "The files here are not those that the task made: one was changed, was added, is missing or"
        " is a leftover.",
        "Do not ship them. Get the files that the task made, as `run --artifact` recorded them.",
    ),
    "not-approved": Rule(
        "error",
        "A required task was denied, or has no approval from a key that `approved-by` names.",
        "Have an approver who did not do the task run `boardkit approve`. But if one has denied"
        " it, do the work under a new label.",
    ),
    "failed-task": Rule(
        "error",
        "A task has failed, and --no-failed-tasks was given.",
        "`boardkit task show` gives the commands that free it.",
    ),
    "too-old": Rule(
        "error",
        "A required receipt, or the newest entry, is older than --max-age or dated in the future.",
        "Check that the workers still run and that their clocks are right.",
    ),
    "too-few-witnesses": Rule(
        "error",
        "Fewer other keys than --min-witnesses have signed a head that holds a required receipt.",
        "Have more keys that count run `boardkit witness`.",
    ),
    "checkpoint-mismatch": Rule(
        "error",
        "The board does not extend a head that you hold: it was cut short, rolled back or forked.",
        "Keep the checkpoint and a `boardkit snapshot`. If the board is a replica that lags, try"
        " again. Otherwise do not rely on it until you know what was lost.",
    ),
    "witness-mismatch": Rule(
        "error",
        "The board does not extend a checkpoint that a trusted key posted on another board:"
        " either the board or that key lied.",
        "Compare a `boardkit snapshot` with the witness's copy; if that key was wrong, waive it.",
    ),
    "no-checkpoint": Rule(
        "error",
        "The other board holds no checkpoint of this one by a key that counts.",
        "Run `boardkit witness URL --to OTHER`, and name the witness's key with --signers FILE.",
    ),
    "false-summary": Rule(
        "error",
        "A summary is damaged, or is not the state that the board's text gives at its head.",
        "Check both addresses, and replace it with `boardkit summarize --force`. Only if it differs"
        " from the text or makes a client miss frames, stop trusting its signer, and delete the"
        " cache of each machine that used it.",
    ),
    "wrong-entry": Rule(
        "error",
        "A receipt file is sound, but its entry is not a `done` for the task that was expected.",
        "Ask for the receipt of that task: `boardkit prove URL LABEL`.",
    ),
    "bad-receipt": Rule(
        "error",
        "A receipt file fails one of its checks, so it proves nothing.",
        "If only its signers are unknown, check your list of them. Otherwise ask for a new one.",
    ),
}
RULES = catalogue.RULES | AUDIT_RULES

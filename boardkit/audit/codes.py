"""The findings that a verifier adds to the format's, for checks that its user asked for."""

from boardkit.core import catalogue
from boardkit.core.catalogue import Rule
from boardkit.core.findings import Evidence, Finding, fingerprint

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
        "See `boardkit task show`; --wait SECONDS waits for it, and --accept-resolved takes a"
        " task that was closed by hand.",
    ),
    "not-complete": Rule(
        "error",
        "The board has no tasks, or has some that are neither done nor cancelled.",
        "Finish them, or cancel them with `boardkit task resolve`.",
    ),
    "untrusted-key": Rule(
        "error",
        "A required task was finished or resolved by a key that does not count.",
        "If you trust that key, add it to the signers; otherwise do the work under a new label.",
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
        " again; to accept it as it is, remove the checkpoint.",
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
    "bad-receipt": Rule(
        "error",
        "A receipt file fails one of its checks, so it proves nothing.",
        "Ask for a new one, made with `boardkit prove`.",
    ),
}
RULES = catalogue.RULES | AUDIT_RULES
# With these waived, a run could pass with nothing verified. Each has another way out.
UNWAIVABLE = frozenset({"no-board", *AUDIT_RULES}) - {"witness-mismatch"}
# While one of these stands, no head is kept or signed.
UNSOUND = frozenset({"no-board", "history-mismatch", "checkpoint-mismatch", "witness-mismatch"})


def audit_finding(
    code: str, message: str, about: str, *evidence: Evidence, task: str | None = None
) -> Finding:
    """`about` tells this incident from others of its code."""
    severity, _, advice = AUDIT_RULES[code]
    mark = fingerprint(code, ascii(about))
    return Finding(code, severity, message, advice, mark, task=task, evidence=evidence)

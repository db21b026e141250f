"""Every finding of the format (section 6). This table drives reports, `explain` and the docs."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Rule(NamedTuple):
    severity: Severity
    meaning: str
    advice: str


RULES: dict[str, Rule] = {
    "bad-signature": Rule(
        "error",
        "A frame's signature is not valid, so the frame is ignored. It was altered or made up,"
        " and the key that it names is not to blame.",
        "Find out who can edit this text; if strangers can write here, use --allow-noise.",
    ),
    "foreign-frame": Rule(
        "error",
        "A validly signed frame belongs to another board, or came before this one was opened."
        " It is ignored.",
        "Check the address and the pinned id; if it was only pasted here, use --allow-noise.",
    ),
    "outsider": Rule(
        "error",
        "A key with no scope on this board wrote a frame, which is ignored.",
        "If the key belongs here, grant it a scope and have it write again;"
        " otherwise use --allow-noise.",
    ),
    "malformed-entry": Rule(
        "error",
        "A member signed a body that breaks the format, so the entry has no effect.",
        "Fix the program that wrote it, and send the entry again.",
    ),
    "out-of-scope": Rule(
        "error",
        "A member wrote an entry that needs a scope it did not have. The entry has no effect.",
        "Grant the scope if it was meant to have it; otherwise find out why it tried.",
    ),
    "id-conflict": Rule(
        "error",
        "One key used one id for two different things. Only the first counts.",
        "Give each entry an id of its own, and send the second again under a new one.",
    ),
    "unclaimed-execution": Rule(
        "error",
        "A receipt says that a task was executed, but under no claim that won it.",
        "Check what that run changed, and make the worker start only after it has won its claim.",
    ),
    "duplicate-execution": Rule(
        "error",
        "A task has a second `done` that no takeover, retry or requeue allowed.",
        "Check the task's outside effects for doubles, and fix the worker that ran it again.",
    ),
    "unapproved-execution": Rule(
        "error",
        "A task that needs an approval was executed, or was resolved as done by its maker,"
        " before it had one.",
        "Check what that run changed, and upgrade the worker: an old one ignores approvers.",
    ),
    "lost-start": Rule(
        "error",
        "A guard shows that a worker won this task and was about to start it, but this text has no"
        " such claim. The board has lost text or has shown two texts, or the worker lied.",
        "Find out whether the task ran, and say so with `boardkit task resolve`.",
    ),
    "history-mismatch": Rule(
        "error",
        "Writers signed a history that this text does not hold: a frame was dropped, edited or"
        " moved, or those writers lied. Other findings may have the same cause.",
        "Compare this text with a copy or a head kept elsewhere before you blame any agent.",
    ),
    "no-board": Rule(
        "error",
        "Nothing in the text opens the board, so nothing was verified.",
        "Check that the address gives the board's own text, and that the pinned id is right.",
    ),
    "damaged-frame": Rule(
        "warning",
        "Some text starts like a frame but is not one: a torn append, or a board that changed it.",
        "Writers send a torn frame again by themselves; if there are many, run `boardkit doctor`.",
    ),
    "unguarded-execution": Rule(
        "warning",
        "A `once` task is done, but fewer guards than the quorum show its start.",
        "Upgrade the worker, since an old one ignores guards; or find out which guard lost text.",
    ),
    "repeated-execution": Rule(
        "warning",
        "A task was done again under a claim of its own, which a takeover, retry or requeue"
        " allowed.",
        "Check its outside effects for doubles. If a lease ran out, use a longer one.",
    ),
    "late-receipt": Rule(
        "warning",
        "A worker reported on a claim that it had won, after the task had moved on.",
        "The work did happen: check its effects, and consider a longer lease.",
    ),
    "task-conflict": Rule(
        "warning",
        "A task was added again with a different body. The first stands.",
        "Use a new label for different work.",
    ),
    "in-flight-theft": Rule(
        "warning",
        "A worker tried to take a task that it knew was running under a live lease. It failed.",
        "Fix that worker: it must wait until the lease has run out.",
    ),
    "unstealable-theft": Rule(
        "warning",
        "A worker tried to take a `once` task that it knew was not free. It failed.",
        "Move a `once` task with `boardkit task resolve`, never by a claim or a steal.",
    ),
    "churn": Rule(
        "warning",
        "A worker tried to steal a task inside its cooldown. It failed.",
        "Fix that worker's stealing policy, or give tasks a shorter cooldown.",
    ),
    "illegal-move": Rule(
        "warning",
        "An entry could have no effect, and its author had seen enough of the log to know that.",
        "Fix the program that wrote it: it must check the task's state first.",
    ),
    "orphan-reply": Rule(
        "warning",
        "A post replies to something that is no earlier post of its thread, so it stands alone.",
        "Reply in the thread of the post that is answered.",
    ),
    "stale-grant": Rule(
        "warning",
        "A grant was made without seeing a later one for the same key, so it added no scope.",
        "Check `boardkit members`, and grant again if the scopes are still wanted.",
    ),
    "unsealed-entry": Rule(
        "warning",
        "An entry on a private board has a private field in the clear. It still counts.",
        "Anyone can read that field, and it cannot be erased. Upgrade the agent that wrote it.",
    ),
    "retired-secret": Rule(
        "warning",
        "An entry is sealed under a secret that its author had seen retired, or that nobody made.",
        "A revoked key may be able to read it. Find out what software wrote it.",
    ),
    "lost-scope": Rule(
        "warning",
        "A key lost a scope between deciding to write and the write landing. It has no effect.",
        "If the entry is still wanted, grant the scope again and have the key run"
        " `boardkit flush`.",
    ),
    "name-clash": Rule(
        "warning",
        "A key used a name that belongs to another key. The entry counts, under its own key.",
        "Go by keys, not names; an admin can give the name with `boardkit grant --name`.",
    ),
    "blocked": Rule(
        "warning",
        "A queued task waits for one that is missing, failed, cancelled or denied.",
        "`boardkit status` gives the commands that free it.",
    ),
    "future-time": Rule(
        "warning",
        "A key dated a frame over 5 minutes after the reader's clock.",
        "Set right the clock of that writer, or your own.",
    ),
    "incomplete-entry": Rule(
        "warning",
        "Some parts of an entry are on the board and the rest are not. It has no effect yet.",
        "It may be under way; if not, have its author run `boardkit flush`.",
    ),
    "in-doubt": Rule(
        "warning",
        "A task's lease ran out and nobody may take it over. It may or may not have been executed.",
        "Find out whether the work happened, then settle it with `boardkit task resolve`.",
    ),
    "replayed-frame": Rule(
        "note",
        "The same frame is in the text again, as after a retry. It counts once.",
        "Nothing to do.",
    ),
    "extra-open": Rule(
        "note",
        "An `open` frame did not open the board, as when two writers race to be first.",
        "Nothing to do, if the board's id is the one you expect.",
    ),
    "retried-entry": Rule(
        "note",
        "An entry was sent again under the same id, as after a restart. It counts once.",
        "Nothing to do.",
    ),
    "resolved": Rule(
        "note",
        "An admin or the task's maker requeued, closed or cancelled a task by hand.",
        "Nothing to do, if that was meant.",
    ),
}

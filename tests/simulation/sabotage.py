"""Switch off a rule that the flows depend on, to show that the checkers notice."""

from contextlib import contextmanager
from copy import copy
from unittest.mock import patch

from boardkit.state.secrets import Secrets
from boardkit.sync.effects import Sleep
from boardkit.sync.read import guards
from boardkit.sync.stores import Notebook, Notes
from boardkit.sync.write import appends, secrets
from boardkit.sync.write.appends import Append
from boardkit.sync.write.commit import Commit
from boardkit.sync.write.saving import Saved
from boardkit.work import claim, clearance, clocks, finish, keeper
from boardkit.work.holding import adopt, check
from boardkit.work.lease import LeaseState
from boardkit.work.locks import Taker
from boardkit.work.rivals import Race
from boardkit.work.worker import loop
from boardkit.work.worker.backlog import Backlog
from simulation.scenes import forks, playing


@contextmanager
def without_read_back():
    """A worker takes the board's "OK" to its claim for a win, and starts at once."""

    class Assumed(LeaseState):
        def is_in_log(self, session):
            return self not in session.keeping.leases or super().is_in_log(session)

    def decide(session, pending):
        [outgoing] = pending.commit.entries
        task = copy(session.replica.tasks[pending.label])
        append = Append(session.board, outgoing.frames)
        yield from appends.send(session, append, session.deadline(), anew=False)
        task.claim, task.attempt = outgoing.draft.id, outgoing.draft.body["attempt"]
        task.lease = outgoing.draft.body["lease"]
        given = session.replica.history.get(task.index).body.get("input")
        times = pending.signed_at, session.host.monotonic()
        return Assumed(task, task.claim, given, outgoing.seen, *times, session.news_of(task.label))

    as_it_is = patch.object(finish, "as_it_can_count", lambda _, entry: entry)
    with patch.object(claim, "_decide", decide), as_it_is:
        yield


@contextmanager
def without_one_start():
    """A new process takes up whatever the log says that its key holds."""
    best, try_claim = Backlog.best, loop.try_claim
    tried = set()

    def best_or_held(backlog, busy, most):
        session = backlog._agent
        held = [
            label
            for label, holder in backlog.running.items()
            if holder == session.key and label not in busy and (session, label) not in tried
        ]
        return held or best(backlog, busy, most)

    def claim_or_adopt(session, label, seconds):
        task = session.replica.tasks[label]
        tried.add((session, label))
        if task.state == "running" and task.holder == session.key:
            return (yield from adopt(session, label, task.claim))
        return (yield from try_claim(session, label, seconds))

    with (
        patch.object(Backlog, "best", best_or_held),
        patch.object(loop, "try_claim", claim_or_adopt),
    ):
        yield


def without_fresh_start():
    """A claim starts on what its holder last read, however long ago that was."""

    def confirm(session, held):
        yield from keeper.be_ready(session)
        check(session, held)

    return patch.object(clearance, "_freshen", confirm)


def without_requeue_race():
    """Nobody notices that a holder woke while its requeue was on the way."""
    return patch.object(clearance, "woke_during_requeue", lambda *_: [])


def without_clock_watch():
    """A lease has run out when this machine's clock says so."""
    return patch.object(clocks, "_clocks_agree", lambda *_: True)


def without_settling():
    return patch.object(playing, "USUAL_SETTLE_SECONDS", 0)


def without_standing_down():
    """Readers wait for text to settle, but a late claimant starts all the same."""

    def nobody(*_):
        yield from ()
        return []

    return patch.object(Race, "may_have_started", nobody)


def without_saved_head():
    return patch.object(Notebook, "note_start", lambda *_: None)


def without_guards():
    return patch.object(forks.Forks, "choices", ((0, 0),))


def with_rule_2_weakened():
    """Any later requeue answers a start, whatever history it was signed over."""
    return patch.object(
        guards, "saw_it_win", lambda requeue, won_at: won_at is not None and requeue.index > won_at
    )


def without_saving_first():
    """A commit waits a moment before its entries are in the outbox."""
    keep = Saved.keep

    def keep_later(saved, entries):
        yield Sleep(0.001)
        yield from keep(saved, entries)

    return patch.object(Saved, "keep", keep_later)


def without_a_read_before_an_ending():
    return patch.object(Commit, "_has_read", lambda _: True)


#: Each with the invariant that the twins break without it.
WRITE_RULES = {
    "saving-first": (without_saving_first, "finished_work_has_a_receipt"),
    "read-before-ending": (without_a_read_before_an_ending, "nobody_honest_is_accused"),
}
RULES = {"read-back": without_read_back, "one-start": without_one_start}
#: Each with the scene that shows a double run without it.
SCENE_RULES = {
    "fresh-start": (without_fresh_start, "sleepers"),
    "requeue-race": (without_requeue_race, "sleepers"),
    "clock-watch": (without_clock_watch, "sleepers"),
    "settling": (without_settling, "late-appends"),
    "standing-down": (without_standing_down, "late-appends"),
    "saved-head": (without_saved_head, "restores"),
    "guards": (without_guards, "forks"),
    "rule-2": (with_rule_2_weakened, "forks"),
}


def _retired_from_where_it_landed(self, secret):
    making = self.made[secret]
    later = (at for at in self._revocations if at > making.index)
    return next(later, None) if making.agrees else making.index


def _only_members_are_revoked(take=Secrets.take):
    def weaker(self, entry, frame, scopes):
        if entry.kind == "grant" and not self._members.scopes_at(entry.body["key"], entry.index):
            self.changes.readers = entry.index
        else:
            take(self, entry, frame, scopes)

    return patch.object(Secrets, "take", weaker)


#: Rules for secrets that are simpler than the format's, and look right.
SECRET_RULES = {
    "retired-from-where-it-landed": lambda: patch.object(
        Secrets, "retired_at", _retired_from_where_it_landed
    ),
    "retired-only-for-a-member": _only_members_are_revoked,
    "any-secret-is-given": lambda: patch.object(secrets, "may_be_given", lambda *_: True),
    "no-new-secret-after-a-rewrite": lambda: patch.object(
        Notes, "owes_secret", property(lambda _: False, lambda *_: None)
    ),
}


def _overlaps_are_not_looked_for():
    return patch.object(Taker, "_holds", lambda self, won: True)


def _a_lease_is_over_by_our_clock():
    return patch.object(claim, "watch_left", lambda *_: 0)


def _nobody_clears_a_dead_lock(attempt=Taker.attempt):
    def weaker(self):
        if self.prospect().dead:
            yield Sleep(30)
        else:
            yield from attempt(self)

    return patch.object(Taker, "attempt", weaker)


#: Each with the invariant that breaks without it.
LOCK_RULES = {
    "overlaps": (_overlaps_are_not_looked_for, "no_more_holders_than_slots"),
    "lock-watch": (_a_lease_is_over_by_our_clock, "no_more_holders_than_slots"),
    "dead-locks": (_nobody_clears_a_dead_lock, "every_waiter_gets_its_turn"),
}

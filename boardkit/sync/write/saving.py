"""A commit's place in the outbox: saved before any wait, and kept for as long as it is owed."""

import logging
from contextlib import closing, suppress

from boardkit.errors import BoardkitError, NotPermitted, PossiblyCommitted, Refused, StorageError
from boardkit.format.kinds import ENDING_KINDS, RECEIPT_KINDS
from boardkit.sync.effects import Await, Call, Effect, Flow, Sleep
from boardkit.sync.outgoing import Outgoing
from boardkit.sync.stores import Batch
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import Outcome

logger = logging.getLogger("boardkit")

#: These were decided on a state that has passed, so they are never signed again at a later head.
DECIDED_ONCE = ("grant", "resolve", "release", "approval")
IN_THE_OUTBOX = "The outbox has it: `boardkit flush`, or the next write, sends it once."


def possibly_committed(
    kind: str,
    trouble: BoardkitError,
    advice: str = "Do not act on it; look at the board when it is back.",
) -> PossiblyCommitted:
    message = f"the {kind} may or may not be on the board ({trouble.message})"
    return PossiblyCommitted(message, advice)


class Saved:
    def __init__(self, session: Session, left_over: Batch | None) -> None:
        """A batch that is `left_over` comes from an earlier call, whose caller has gone."""
        self._session, self._outbox = session, session.outbox()
        self._batch, self._is_left_over = left_over, left_over is not None
        #: Counts this session's saves up to ours.
        self._number = 0
        self._full: StorageError | None = None
        #: A local file keeps an append as soon as the outbox would, so only a wait needs a flush.
        self.is_put_off = False

    @property
    def is_flushed(self) -> bool:
        return self._batch is not None and self._session.writing.saves.flushed >= self._number

    def keep(self, entries: list[Outgoing]) -> Flow[None]:
        """In place of what was kept before. With a full disk, an ending is sent all the same."""
        writing, old = self._session.writing, self._batch
        if old and old.entries == entries:
            return
        try:
            self._batch = self._outbox.put(str(self._session.board_id), entries)
            self._number = writing.saves.count()
            self.is_put_off = old is None and self._session.board.is_local
            if not self.is_put_off:
                yield from self._flush()
        except StorageError as full:
            self._full = full
            if entries[0].draft.kind not in ENDING_KINDS:
                if old is None:
                    self.remove()
                raise
        finally:
            if old and old is not self._batch:
                self._outbox.remove(old)

    def flushed_before_a_wait(self, flow: Flow[None]) -> Flow[None]:
        session, result, error = self._session, None, None
        with closing(flow), suppress(StopIteration):
            while True:
                effect: Effect = flow.throw(error) if error else flow.send(result)
                try:
                    if self.is_put_off and not (
                        isinstance(effect, Call) and session.board.is_local
                    ):
                        with suppress(StorageError):  # The append may be under way by now.
                            yield from self._flush()
                        # A signal may have fired meanwhile, so the flow has to look again.
                        effect = Sleep(0) if isinstance(effect, Await) else effect
                        self.is_put_off = False
                    result, error = (yield effect), None
                except GeneratorExit:
                    raise
                except BaseException as raised:
                    result, error = None, raised

    def _flush(self) -> Flow[None]:
        return self._session.writing.saves.up_to(self._number, self._outbox.sync)

    def after_outcomes(self, outcomes: list[Outcome]) -> None:
        batch = self._batch
        refusals = [
            (each.draft.kind, outcome)
            for each, outcome in zip(batch.entries if batch else (), outcomes, strict=False)
            if isinstance(outcome, Refused)
        ]
        if any(self._awaits_grant(*each) for each in refusals):
            return
        if batch and refusals and self._is_left_over:
            set_aside(self._session, batch, *refusals[0])
        else:
            self.remove()

    def after_refusal(self, refusal: Refused, may_have_landed: bool) -> Refused:
        """The board itself would not take the append. Returns what to tell the caller."""
        if self._batch is None or not (
            may_have_landed or self._is_owed(self._batch.entries[0].draft.kind)
        ):
            self.remove()
            return refusal
        advice = "It stays in the outbox: `boardkit flush` tries again, or --discard gives up."
        return Refused(refusal.message, f"{refusal.advice} {advice}".strip())

    def after_outage(self, kind: str, trouble: BoardkitError) -> BoardkitError:
        """Returns what to tell the caller."""
        if self._batch is None and self._full:
            return self._full
        return possibly_committed(kind, trouble, IN_THE_OUTBOX)

    def remove(self) -> None:
        if self._batch:
            self._outbox.remove(self._batch)

    def let_go(self) -> None:
        if self._batch:
            self._outbox.let_go(self._batch)

    def _is_owed(self, kind: str) -> bool:
        """A receipt tells of work that has happened, so it is never given up."""
        return self._is_left_over or kind in RECEIPT_KINDS

    def _awaits_grant(self, kind: str, refusal: Refused) -> bool:
        return (
            isinstance(refusal, NotPermitted) and self._is_owed(kind) and kind not in DECIDED_ONCE
        )


def set_aside(session: Session, batch: Batch, kind: str, refusal: Refused) -> None:
    place = session.outbox().set_aside(batch)
    logger.warning("an earlier %s was refused (%s). It is kept: %s", kind, refusal, place)

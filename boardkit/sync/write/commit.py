"""The one write path: save, append, and read back. Only reading an entry back proves it is there.

Commits run side by side. Those that wait at the same time share one flush, and one append.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Protocol

from boardkit.errors import BoardMissing, BoardUnreachable, IdConflict, Refused
from boardkit.format.frames import Frame
from boardkit.format.kinds import ENDING_KINDS
from boardkit.format.merkle import Head
from boardkit.format.writer import Draft, NotSigned, pack_appends
from boardkit.limits import SMALLEST_CAP_BYTES
from boardkit.state.entries import Entry
from boardkit.sync.adapter import AppendTooLarge, Board
from boardkit.sync.effects import Await, Flow
from boardkit.sync.outgoing import Outgoing, Receipt
from boardkit.sync.read.catch_up import catch_up, look_up, mending, wait_until
from boardkit.sync.retries import Backoff
from boardkit.sync.stores import Batch, CacheLost
from boardkit.sync.write.appends import Append, send
from boardkit.sync.write.saving import Saved, possibly_committed
from boardkit.sync.write.sealing import has_current_seal, needs_seal, save_blobs, unsigned
from boardkit.sync.write.secrets import hand_out
from boardkit.sync.write.session import Session
from boardkit.sync.write.signing import (
    Outcome,
    earlier_outcome,
    missing_scope,
    outcome,
    sign,
    signed,
    signed_anew,
)

# The first append goes alone, so that a board that mangles text spoils only one.
_APPENDS_PER_READ = 32
# More than fill that many appends under the usual cap. The rest of a long batch waits its turn.
_ENTRIES_PER_READ = 400
# Commits that pile up behind so many appends all go in the next one. None waits long for that.
_MOST_APPENDS = 3
_LONGEST_TURN_SECONDS = 1.0
_FIRST_PATIENCE_SECONDS = 1.0


def commit(
    session: Session, drafts: Sequence[Draft], *, durable: bool, seen: Head | None = None
) -> Flow[list[Receipt]]:
    """Write entries that were decided on just now. Nothing is sent unless all of them can count.

    A `durable` one is in the outbox until it is read back, so it outlives this process. Any other
    only this process may send: a claim, for one, permits a start only to whoever drew it.
    """
    unique: dict[str, Draft] = {}
    for draft in drafts:
        if unique.setdefault(draft.id, draft).digest != draft.digest:
            raise IdConflict("two different entries were given the same id")
    if session.replica.opening.store:  # Held, so that they stay open until they are compared.
        _opened = yield from look_up(session, lambda: _written_before(session, unique))
    outcomes = {uuid: earlier_outcome(session, draft) for uuid, draft in unique.items()}
    new = [draft for uuid, draft in unique.items() if outcomes[uuid] is None]
    or_refusal([*outcomes.values(), *(missing_scope(session, draft) for draft in new)])
    if new:
        outgoing = [sign(session, draft, seen=seen) for draft in new]
        decided = yield from Commit(session, outgoing, durable=durable).run()
        outcomes.update(zip((draft.id for draft in new), decided, strict=True))
    return or_refusal(outcomes[draft.id] for draft in drafts)


def _written_before(session: Session, uuids: Iterable[str]) -> list[Entry]:
    found = (session.replica.find(session.key, uuid) for uuid in uuids)
    return [session.replica.opened(each) for each in found if each]


def or_refusal(outcomes: Iterable[Outcome | None]) -> list[Receipt]:
    """The write receipts, or else the first refusal, raised."""
    outcomes = list(outcomes)
    for each in outcomes:
        if isinstance(each, Refused):
            raise each
    return [each for each in outcomes if isinstance(each, Receipt)]


class Lookout(Protocol):
    """On a board that settles late, a claimant has to look around each of its appends."""

    def look_first(self, session: Session) -> Flow[None]: ...
    def look_until_shown(self, session: Session) -> Flow[None]: ...


class Commit:
    """Some entries, sent until the log has decided on each. If not durable, it can be run again."""

    def __init__(
        self,
        session: Session,
        entries: list[Outgoing],
        *,
        durable: bool,
        lookout: Lookout | None = None,
        left_over: Batch | None = None,
    ) -> None:
        self._session, self.entries, self._lookout = session, list(entries), lookout
        self.saved = Saved(session, left_over) if durable else None
        self._outcomes: dict[int, Outcome] = {}
        self._first_undecided, self._still_undecided = 0, list[int]()
        #: Only a log that has grown can decide more.
        self._asked_at: object = None
        self._appends: list[Append] = []
        #: Another commit's append that has our frames in it.
        self._shared: Append | None = None
        self._goes_with: str | None = None
        self._acknowledged: set[bytes] = set()
        self._is_private = any(e.seal or needs_seal(session, e.draft) for e in entries)
        self._is_left_over, self._stored = left_over is not None, set[str]()
        # An ending is signed with no read first, and another process may have ended its claim.
        is_ending = entries[0].draft.kind in ENDING_KINDS and left_over is None
        self._needs_read_after = session.reading.reads if is_ending else -1

    @property
    def may_have_landed(self) -> bool:
        return any(each.may_have_landed or each.was_taken is None for each in self._appends)

    def go_with(self, uuid: str) -> None:
        """Before it is run: wait to go in the same append as that entry, to save one."""
        self._goes_with, self._session.writing.waiting[self] = uuid, None

    def stop_waiting(self) -> None:
        self._goes_with = None
        self._session.writing.waiting.pop(self, None)

    def run(self) -> Flow[list[Outcome]]:
        """Raises `PossiblyCommitted` when time is up, or `Refused` if no append is taken."""
        session, kind = self._session, self.entries[0].draft.kind
        if not self._appends:
            self._goes_with, session.writing.waiting[self] = None, None
        try:
            if self.saved:
                yield from self.saved.keep(self.entries)
            self._deadline = session.deadline()  # Signing and saving were our own work.
            delivery = mending(session, self._deliver)
            if self.saved and self.saved.is_put_off:
                delivery = self.saved.flushed_before_a_wait(delivery)
            yield from delivery
        except Refused as refusal:
            raise (
                self.saved.after_refusal(refusal, self.may_have_landed) if self.saved else refusal
            ) from None
        except (BoardUnreachable, NotSigned) as trouble:
            raise (
                self.saved.after_outage(kind, trouble)
                if self.saved
                else possibly_committed(kind, trouble)
            ) from None
        else:
            outcomes = [self._outcomes[at] for at in range(len(self.entries))]
            if self.saved:
                self.saved.after_outcomes(outcomes)
            return outcomes
        finally:
            self.stop_waiting()
            if self.saved:
                self.saved.let_go()

    def join(self, append: Append) -> None:
        ids = (frame.id for frame in append.frames)
        is_ready = self.saved is None or self.saved.is_flushed or self.saved.is_put_off
        is_ready &= self._has_read()
        is_ready &= all(each.frames for each in self.entries)
        is_ready &= not (
            self._is_private and (self._unstored() or any(map(self._wants_seal, self.entries)))
        )
        is_ready &= not (self._lookout and append.board.settle)
        is_ready &= self._goes_with is None or self._goes_with in ids
        frames = (frame for each in self.entries for frame in each.frames)
        if (
            is_ready
            and append.has_room_for(frames)
            and (missing := self._missing(self._undecided()))
        ):
            self.stop_waiting()
            append.frames += missing
            self._appends.append(append)
            self._shared = append

    def _has_read(self) -> bool:
        return self._session.reading.fresh_as_of > self._needs_read_after

    def _deliver(self) -> Flow[None]:
        session, writing = self._session, self._session.writing
        if not self._is_private:
            yield from self._sign_if_unsigned()
        if session.halted or not self._has_read():
            yield from catch_up(session, self._deadline)
        while (
            self._is_private
            and self._undecided()
            and not self._shared
            and (yield from self._prepare())
        ):
            pass
        if self in writing.waiting and writing.appends_under_way >= _MOST_APPENDS:
            yield Await(
                writing.append_ended, min(writing.round_trip_seconds, _LONGEST_TURN_SECONDS)
            )
        self.stop_waiting()

        most, patience = 1, _FIRST_PATIENCE_SECONDS
        while self._undecided():
            if self._is_private and not self._shared and (yield from self._prepare()):
                continue
            began, is_timed = session.host.monotonic(), most == 1 and not self._shared
            board, sent = (
                yield from self._await_shared(self._shared) if self._shared else self._send(most)
            )
            if not (yield from self._read_back(board, sent, patience)):
                patience *= 2
            if is_timed:
                writing.time_round_trip(session.host.monotonic() - began)
            if all(map(session.replica.has_frame, sent)):
                most = _APPENDS_PER_READ
        for seal in (each.seal for each in self.entries if each.seal):
            if seal.blob and (entry := session.replica.find(session.key, seal.draft.id)):
                session.replica.keyring.take_own(entry, seal.blob)

    # On a private board.

    def _prepare(self) -> Flow[bool]:
        """Take the next step that has to come before an append. Returns whether there was one."""
        session = self._session
        if any(map(self._wants_seal, self.entries)):
            yield from hand_out(session, commit)
            yield from self._replace(
                [
                    unsigned(session, e.draft, e.seen) if self._wants_seal(e) else e
                    for e in self.entries
                ]
            )
        elif not all(each.frames for each in self.entries):
            yield from self._sign_if_unsigned()
        elif blobs := self._unstored():
            yield from save_blobs(session, blobs)
            self._stored.update(blobs)
            self._deadline.restart()
        else:
            return False
        return True

    def _wants_seal(self, outgoing: Outgoing) -> bool:
        """Until it or its blob may be out, it can be kept from a key that was just revoked."""
        may_be_out = outgoing.frames and (self._appends or self._is_left_over or self._stored)
        return not (may_be_out or has_current_seal(self._session, outgoing))

    def _unstored(self) -> dict[str, bytes]:
        """Never of an entry that the log has, since its blob may have been erased."""
        session, seals = self._session, (each.seal for each in self.entries if each.seal)
        return {
            name: seal.blob
            for seal in seals
            if seal.blob and (name := str(seal.blob_name)) not in self._stored
            if not session.replica.find(session.key, seal.draft.id)
        }

    def _undecided(self) -> list[int]:
        """The positions of the first entries that still have no outcome."""
        if self._asked_at == (now := (self._session.replica, self._session.replica.tree.size)):
            return self._still_undecided
        undecided: list[int] = []
        for at in range(self._first_undecided, len(self.entries)):
            if at not in self._outcomes and (decided := outcome(self._session, self.entries[at])):
                self._outcomes[at] = decided
            elif at not in self._outcomes:
                undecided.append(at)
                if len(undecided) == _ENTRIES_PER_READ:
                    break
        self._first_undecided = undecided[0] if undecided else len(self.entries)
        self._asked_at, self._still_undecided = now, undecided
        return undecided

    def _missing(self, positions: list[int]) -> list[Frame]:
        frames = (frame for at in positions for frame in self.entries[at].frames)
        return [frame for frame in frames if not self._session.replica.has_frame(frame)]

    def _send(self, most: int) -> Flow[tuple[Board, list[Frame]]]:
        """Up to `most` appends. Returns where they went, and our frames that were taken."""
        session, sent = self._session, list[Frame]()
        if self._lookout:
            yield from self._lookout.look_first(session)
        if anew := (
            yield from signed_anew(session, self.entries, self._undecided(), self._outcomes)
        ):
            yield from self._replace(anew)
        board, append = session.board, None
        try:
            for frames in list(
                islice(pack_appends(self._missing(self._undecided()), board.cap), most)
            ):
                append = Append(board, list(frames))
                yield from self._append(append)
                sent += frames
        except AppendTooLarge as refusal:
            _lower_cap(board, refusal.cap)
        except (Refused, BoardMissing):
            # The fault may be in another commit's text. And a place that was left is often closed.
            with suppress(BoardUnreachable):
                yield from catch_up(session, self._deadline)
            if session.board is board and not (append and len(append.frames) > len(frames)):
                raise
        if sent and self._lookout:
            yield from self._lookout.look_until_shown(session)
        return board, sent

    def _append(self, append: Append) -> Flow[None]:
        writing, ours = self._session.writing, {frame.hash for frame in append.frames}
        was_lost = not ours.isdisjoint(self._acknowledged)
        if not self._appends:
            for waiting in list(writing.waiting):
                with suppress(CacheLost):  # That commit will find out for itself.
                    waiting.join(append)
        self._appends.append(append)
        writing.appends_under_way += 1
        try:
            yield from send(self._session, append, self._deadline, anew=was_lost)
        finally:
            writing.appends_under_way -= 1
            writing.append_ended.fire()
        self._acknowledged |= ours
        if not was_lost:
            self._deadline.restart()

    def _await_shared(self, append: Append) -> Flow[tuple[Board, list[Frame]]]:
        """If it fails, the next append is our own."""
        self._shared = None
        while append.was_taken is None:
            if not self._deadline.left:
                raise BoardUnreachable(f"cannot reach {append.board.shown}: it does not answer")
            yield Await(append.ended, self._deadline.left)
        if append.was_taken:
            self._deadline.restart()
        elif append.may_have_landed:
            yield from catch_up(self._session, self._deadline)
        return append.board, self._missing(self._undecided()) if append.was_taken else []

    def _read_back(self, board: Board, sent: list[Frame], patience: float) -> Flow[bool]:
        """Returns False if the frames did not show in time, so that they are sent again."""
        session = self._session

        def is_decided() -> bool:
            return (
                session.replica.shows(sent) or session.board is not board or not self._undecided()
            )

        if is_decided():
            return True
        yield from catch_up(session, self._deadline)
        if (yield from wait_until(session, is_decided, min(patience, self._deadline.left))):
            return True
        if not self._deadline.left:
            raise BoardUnreachable(f"{session.board.shown} took the append, but does not show it")
        return False

    def _sign_if_unsigned(self) -> Flow[None]:
        """What is owed was saved even if its key could not sign, so signing is tried again."""
        session, backoff = self._session, Backoff(self._deadline)
        while not all(each.frames for each in self.entries):
            try:
                yield from self._replace(
                    [each if each.frames else signed(session, each) for each in self.entries]
                )
            except NotSigned:
                if not (yield from backoff.pause()):
                    raise

    def _replace(self, entries: list[Outgoing]) -> Flow[None]:
        self.entries, self._asked_at = entries, None
        if self.saved:
            yield from self.saved.keep(entries)


def _lower_cap(board: Board, stated: int | None) -> None:
    guess = max(board.cap // 2, SMALLEST_CAP_BYTES) if board.cap > SMALLEST_CAP_BYTES else 0
    cap = stated if stated is not None and stated < board.cap else guess
    if cap < SMALLEST_CAP_BYTES:
        raise Refused(
            f"{board.shown} has room for under {SMALLEST_CAP_BYTES:,} characters in an append,"
            " which is too small for a frame"
        )
    board.cap = cap

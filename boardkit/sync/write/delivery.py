"""Get signed frames into the log. The only receipt is reading them back."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice

from boardkit.errors import (
    BoardkitError,
    BoardMissing,
    BoardUnreachable,
    PossiblyCommitted,
    Refused,
)
from boardkit.format.frames import Frame
from boardkit.format.kinds import ENDING_KINDS
from boardkit.format.writer import derived_uuid, pack_appends
from boardkit.limits import SMALLEST_CAP_BYTES
from boardkit.sync.adapter import AppendTooLarge, Board, Transient
from boardkit.sync.effects import Flow
from boardkit.sync.read.catch_up import catch_up, wait_until, was_read_within
from boardkit.sync.retries import Backoff, Deadline, bounded
from boardkit.sync.session import Session
from boardkit.sync.signed import SignedEntry
from boardkit.sync.write.signing import Outcome, outcome, sign_anew

logger = logging.getLogger("boardkit")

# The first append goes alone, so that a board that mangles text spoils only one.
_APPENDS_PER_READ = 32
# More than fill that many appends under the usual cap. The rest of a long batch waits its turn.
_ENTRIES_PER_READ = 400
_FIRST_PATIENCE_SECONDS = 1.0
_FLUSH_ADVICE = "The outbox has it: `boardkit flush`, or the next write, sends it once."


def append_key(text: str) -> str:
    """The idempotency key: stable, and since the text holds signatures, not guessable."""
    return derived_uuid("append", text)


class Delivery:
    """Sends some parcels until the log has settled each. `keep` saves any that are signed anew."""

    def __init__(
        self,
        session: Session,
        parcels: list[SignedEntry],
        deadline: Deadline,
        keep: Callable[[list[SignedEntry]], Flow[None]] | None = None,
        before_sending: Callable[[], Flow[None]] | None = None,
        after_sending: Callable[[], Flow[None]] | None = None,
    ) -> None:
        self._session = session
        self._deadline = deadline
        self._keep, self._before_sending, self._after_sending = keep, before_sending, after_sending
        self.parcels = list(parcels)
        #: Whether any append may have reached the board.
        self.may_have_landed = False
        self._outcomes: dict[int, Outcome] = {}
        self._first_unsettled = 0
        self._acknowledged: set[bytes] = set()
        self._patience_seconds = _FIRST_PATIENCE_SECONDS

    def run(self) -> Flow[list[Outcome]]:
        """Raises `BoardUnreachable` when time is up, and `Refused` if the board takes no append."""
        self._deadline.restart()  # Signing and saving were our own work.
        yield from self._look_for_an_ending()
        appends_per_read = 1
        while unsettled := self._settle():
            if self._before_sending:
                yield from self._before_sending()
            yield from self._sign_anew_if_needed(unsettled)
            board = self._session.board
            began = self._session.host.monotonic()
            sent: list[Frame] = []
            try:
                for frames in self._appends(unsettled, appends_per_read):
                    yield from self._append(board, frames)
                    sent += frames
            except AppendTooLarge as refusal:
                self._lower_cap(board, refusal.cap)
            except (Refused, BoardMissing):
                # A place is often closed once the board has left it.
                with suppress(BoardUnreachable):
                    yield from catch_up(self._session, self._deadline)
                if self._session.board is board:
                    raise
            if sent and self._after_sending:
                yield from self._after_sending()
            yield from self._read_back(board, sent)
            if appends_per_read == 1:
                self._time_round_trip(self._session.host.monotonic() - began)
            if not self._is_missing(sent):
                appends_per_read = _APPENDS_PER_READ
        return [self._outcomes[at] for at in range(len(self.parcels))]

    def try_once(self) -> Flow[list[Outcome] | None]:
        """One append and one read, with no retry. None unless that settles every entry."""
        session, board = self._session, self._session.board
        with suppress(BoardkitError, AppendTooLarge):
            yield from self._look_for_an_ending()
            for frames in self._appends(self._settle(), 1):
                text = "".join(f"{frame.text}\n" for frame in frames)
                with suppress(Transient):  # It may have landed all the same.
                    yield from board.append(text, append_key(text))
                yield from catch_up(session, self._deadline)
            if not self._settle():
                return [self._outcomes[at] for at in range(len(self.parcels))]
        return None

    def _look_for_an_ending(self) -> Flow[None]:
        """An ending is signed with no read first, and another process may have ended the claim.

        Only a worker that goes straight from one short task to the next trusts its last read.
        """
        session, writing = self._session, self._session.writing
        age = writing.round_trip_seconds if writing.riders and not session.board.is_local else 0
        if self.parcels[0].draft.kind in ENDING_KINDS and not was_read_within(session, age):
            yield from catch_up(session, self._deadline)

    def _settle(self) -> list[int]:
        """The positions of the first parcels that still have no outcome."""
        unsettled: list[int] = []
        for at in range(self._first_unsettled, len(self.parcels)):
            if at not in self._outcomes and (settled := outcome(self._session, self.parcels[at])):
                self._outcomes[at] = settled
            elif at not in self._outcomes:
                unsettled.append(at)
                if len(unsettled) == _ENTRIES_PER_READ:
                    break
        self._first_unsettled = unsettled[0] if unsettled else len(self.parcels)
        return unsettled

    def _is_missing(self, frames: list[Frame]) -> bool:
        return not all(map(self._session.replica.has_frame, frames))

    def _is_mangled(self, frames: list[Frame]) -> bool:
        replica = self._session.replica
        return any(replica.shows_spoiled(each) and self._is_missing([each]) for each in frames)

    def _appends(self, unsettled: list[int], most: int) -> list[list[Frame]]:
        session, missing = self._session, dict[str, Frame]()
        riders, session.writing.riders = session.writing.riders, []
        riders = [] if session.board.settle else riders  # There a claimant has to look first.

        def texts() -> Iterator[str]:
            for parcel in chain(
                (self.parcels[at] for at in unsettled), riders if unsettled else ()
            ):
                for frame in parcel.frames:
                    if self._is_missing([frame]) and (text := frame.text) not in missing:
                        missing[text] = frame
                        yield text

        packed = list(islice(pack_appends(texts(), session.board.cap), most))
        return [[missing[text] for text in append] for append in packed]

    def _sign_anew_if_needed(self, unsettled: list[int]) -> Flow[None]:
        session = self._session
        mangled = [
            self.parcels[at] for at in unsettled if self._is_mangled(self.parcels[at].frames)
        ]
        if any(parcel.in_base64 for parcel in mangled):
            raise Refused(
                f"{session.board.shown} changes frames even when their bodies are in base64",
                "Run `boardkit doctor --write` on it to see how.",
            )
        if mangled:
            session.notes.mangles = True
            yield from session.save_notes()
            logger.warning(
                "%s changes text, so entries go there in base64 from now on. The mangled copy stays"
                " on the board as noise: verify it with --allow-noise.",
                session.board.shown,
            )
        if not mangled and all(self.parcels[at].fits(session.board.cap) for at in unsettled):
            return
        outdated = [
            at
            for at, parcel in enumerate(self.parcels)
            if at not in self._outcomes
            if not parcel.fits(session.board.cap) or (mangled and not parcel.in_base64)
        ]
        for at in outdated:
            self.parcels[at] = sign_anew(session, self.parcels[at])
        if outdated and self._keep:
            yield from self._keep(self.parcels)

    def _lower_cap(self, board: Board, stated: int | None) -> None:
        guess = max(board.cap // 2, SMALLEST_CAP_BYTES) if board.cap > SMALLEST_CAP_BYTES else 0
        cap = stated if stated is not None and stated < board.cap else guess
        if cap < SMALLEST_CAP_BYTES:
            raise Refused(
                f"{board.shown} has room for under {SMALLEST_CAP_BYTES:,} characters in an append,"
                " which is too small for a frame"
            )
        board.cap = cap

    def _append(self, board: Board, frames: list[Frame]) -> Flow[None]:
        """Return once the board has acknowledged the frames, or shows them."""
        session = self._session
        text = "".join(f"{frame.text}\n" for frame in frames)
        # The board took these once and lost them, so it would drop them again under the old key.
        swallowed = any(frame.hash in self._acknowledged for frame in frames)
        key = session.host.uuid() if swallowed else append_key(text)
        backoff = Backoff(self._deadline)
        while session.board is board:
            landed_before, self.may_have_landed = self.may_have_landed, True
            try:
                yield from bounded(board, board.append(text, key), self._deadline)
                break
            except (Refused, AppendTooLarge, BoardMissing):
                self.may_have_landed = landed_before
                raise
            except Transient as trouble:
                self.may_have_landed = landed_before or not trouble.turned_away
                if not (yield from backoff.pause(trouble.retry_after)):
                    raise BoardUnreachable(f"cannot reach {board.shown}: {trouble}") from None
                if not trouble.turned_away and (yield from self._has_landed(frames, backoff)):
                    break
        self._acknowledged.update(frame.hash for frame in frames)
        if not swallowed:
            self._deadline.restart()

    def _has_landed(self, frames: list[Frame], backoff: Backoff) -> Flow[bool]:
        session = self._session
        if not session.board.deduplicates:
            yield from catch_up(session, self._deadline)
        elif backoff.pauses > 1:
            # Sending again is safe here, so a read that fails is no reason to stop.
            with suppress(BoardUnreachable):
                yield from catch_up(session, Deadline(session.host, self._deadline.left / 3))
        return not self._is_missing(frames) or self._is_mangled(frames)

    def _read_back(self, board: Board, sent: list[Frame]) -> Flow[None]:
        session = self._session

        def is_decided() -> bool:
            is_there = not self._is_missing(sent) or self._is_mangled(sent)
            return is_there or session.board is not board or not self._settle()

        if not is_decided():
            yield from catch_up(session, self._deadline)
        patience = min(self._patience_seconds, self._deadline.left)
        if (yield from wait_until(session, is_decided, patience)):
            return
        self._patience_seconds *= 2
        if not self._deadline.left:
            raise BoardUnreachable(f"{session.board.shown} took the append, but does not show it")

    def _time_round_trip(self, seconds: float) -> None:
        session = self._session
        known = session.writing.round_trip_seconds or seconds
        # One outage must not pass for the board's usual pace.
        session.writing.round_trip_seconds = known + (min(seconds, known * 4) - known) / 4


def possibly_committed(
    kind: str, trouble: BoardUnreachable, advice: str = _FLUSH_ADVICE
) -> PossiblyCommitted:
    return PossiblyCommitted(
        f"the {kind} may or may not be on the board ({trouble.message})", advice
    )


def send_unsaved(delivery: Delivery) -> Flow[list[Outcome]]:
    """Deliver entries that only this process may resend: claims, renewals, steals, an opening."""
    try:
        return (yield from delivery.run())
    except BoardUnreachable as trouble:
        kind = delivery.parcels[0].draft.kind
        advice = "Do not act on it; look at the board when it is back."
        raise possibly_committed(kind, trouble, advice) from None

"""The probes of `doctor --write`. None of them leaves an error on a board that keeps text as sent.

The cap and deduplication are tried with signed `x-doctor` entries in base64. Mangling is tried with
a line of unsigned text, which has no effect however it comes back.
"""

import re
from dataclasses import dataclass, field
from functools import partial

from boardkit.core.writer import Stamp, draft, sign_frames
from boardkit.errors import BoardUnreachable, NotPermitted
from boardkit.flows.board import AppendTooLarge, CursorLost
from boardkit.flows.delivery import append_key
from boardkit.flows.effects import Flow, Sleep
from boardkit.flows.opening import ready_to_read
from boardkit.flows.retries import persistently
from boardkit.flows.sealing import missing_scope, seal
from boardkit.flows.session import Session
from boardkit.limits import FRAME_BYTES, MIB, SMALLEST_CAP_BYTES

_KIND = "x-doctor"
PROBE_LINE = re.compile(r"\(bk1 doctor [0-9a-f]{8}: .{1,200} end\)")
_SAMPLES = {
    "quotes": "\"a\"'b'",
    "backslashes": r"a\\b\_c\n",
    "dashes and dots": "a--b...",
    "Markdown marks": "*a*_b_`c`",
    "emoticons": ":-):smile:",
    "other scripts": "é日😀",
}
# Room for a frame's part numbers at their longest.
_PART_DIGITS = 8
_TRIES_AT_THE_CAP = 6


@dataclass(slots=True)
class Probes:
    #: The largest append that came back whole, and the smallest that did not, in bytes.
    largest_kept: int | None = None
    smallest_lost: int | None = None
    #: Whether an append that was sent twice is there once. None if that could not be told.
    deduplicates: bool | None = None
    #: What came back changed, such as "quotes".
    mangles: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def probe(session: Session) -> Flow[Probes]:
    yield from ready_to_read(session, session.deadline())
    if missing_scope(session, draft(_KIND, session.host.uuid(), {})):
        raise NotPermitted("this key has no scope on the board, so nothing was written")
    found = Probes()
    yield from _probe_mangling(session, found)
    yield from _probe_deduplication(session, found)
    yield from _probe_cap(session, found)
    return found


def _probe_mangling(session: Session, found: Probes) -> Flow[None]:
    mark = f"(bk1 doctor {session.host.uuid()[:8]}: "
    shown = yield from _send(session, f"{mark}{' '.join(_SAMPLES.values())} end)\n", mark)
    if mark not in shown:
        raise BoardUnreachable(f"{session.board.shown} took an append, but does not show it")
    line = shown.partition(mark)[2].partition("end)")[0]
    found.mangles = [name for name, sample in _SAMPLES.items() if sample not in line]
    if found.mangles and not (session.base64 or session.notes.mangles):
        found.problems.append(f"the board changes {', '.join(found.mangles)}. Use --base64.")


def _probe_deduplication(session: Session, found: Probes) -> Flow[None]:
    text = _entry(session, 0)
    copies = (yield from _send(session, text, text.strip(), times=2)).count(text.strip())
    found.deduplicates = copies == 1 if copies else None
    if not copies:
        found.problems.append(
            "the board spoils even a small frame in base64, so it cannot be used."
        )
    elif session.board.deduplicates and copies > 1:
        found.problems.append("the board keeps both copies of a retry, though it should not.")


def _probe_cap(session: Session, found: Probes) -> Flow[None]:
    """Try the cap that writers go by. If that is too much, close in on the real one."""
    size = min(session.board.cap, FRAME_BYTES - _PART_DIGITS)
    low = SMALLEST_CAP_BYTES
    for _ in range(_TRIES_AT_THE_CAP if found.deduplicates is not None else 0):
        text = _entry(session, size)
        try:
            kept = text.strip() in (yield from _send(session, text, text.strip()))
        except AppendTooLarge as refusal:
            if refusal.cap is not None and low <= refusal.cap < size:
                # Writers take a board at its word, so this needs nothing from the user.
                session.board.cap = size = refusal.cap
                continue
            kept = False
        if kept:
            low = found.largest_kept = len(text)
        else:
            found.smallest_lost = len(text)
        if found.smallest_lost is None:
            return
        size = (low + found.smallest_lost) // 2
    if found.smallest_lost:
        found.problems.append(
            f"the board does not keep an append of {found.smallest_lost:,} bytes. Use --cap {low}."
        )


def _entry(session: Session, size: int) -> str:
    """One frame with its newline: the smallest, or within four bytes of `size`."""
    uuid = session.host.uuid()
    usual = seal(session, draft(_KIND, uuid, {}))
    stamp = Stamp(usual.frames[0].name, str(session.board_id), usual.seen, session.host.now_ms())

    def signed(padding: int) -> str:
        entry = draft(_KIND, uuid, {"pad": "x" * (padding + 2)})
        return sign_frames(entry, session.signer(), stamp, FRAME_BYTES, in_base64=True)[0] + "\n"

    return signed(max(0, size - len(signed(0))) // 4 * 3)


def _send(session: Session, text: str, awaited: str, times: int = 1) -> Flow[str]:
    """Append, and return the text that follows what had been read before."""
    board, cursor = session.board, session.replica.cursor
    for _ in range(times):
        append = partial(board.append, text, append_key(text))
        yield from persistently(board, append, session.deadline(), known_to_answer=True)
    shown = yield from _text_after(session, cursor)
    if awaited not in shown and board.may_lag:
        yield Sleep(min(board.poll_seconds[0], 5.0))
        shown = yield from _text_after(session, cursor)
    return shown


def _text_after(session: Session, cursor: str | None) -> Flow[str]:
    board, deadline, text = session.board, session.deadline(), b""
    while True:
        try:
            read = partial(board.read, cursor)
            page = yield from persistently(board, read, deadline, known_to_answer=True)
        except CursorLost:
            raise BoardUnreachable(f"{board.shown} changed meanwhile", "Try again.") from None
        for chunk in page.chunks:
            text = (text + chunk)[-MIB:]
        if page.at_tail:
            return text.decode(errors="replace")
        cursor = page.cursor

"""Name what spoiled a text on its way here. Nothing in this file changes how a text is read."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from unicodedata import normalize

from boardkit.errors import BoardUnreachable
from boardkit.format.frames import NO_BOARD, START, Frame, parse_frame
from boardkit.format.signatures import is_signed
from boardkit.state.findings import Finding

ADVICE = "Get the board's raw text, or a copy that nothing has reformatted."
_BROKEN = "lines were broken inside a signature or another field"
_ENCODING = "the text was saved or read in the wrong encoding"
_FINDINGS_TRIED = 50
_OPENINGS_TRIED = 1_000
_OPENING_BYTES = 65_536

_STRAIGHT = str.maketrans("\u201c\u201d\u201e\u2033\u2018\u2019", '""""\'\'')
_FIELDS = re.compile(
    r"\|bk1id=.{36}part=.{3,11}at=.{24}board=.{32}seen=.{66,80}key=.{64}sig=.{128}\]"
)
_OPENING = re.compile(rb"\[bk1(?:\s|\xc2\xa0){1,64}open(?=\s|\xc2\xa0)")
_PLACE = re.compile(rb"board=([0-9a-f]{32})(?:\s|\xc2\xa0){1,64}seen=([0-9]{1,15}):")
_LOGIN = re.compile(rb"(?i)\b(?:(?:log|sign)[ -]?(?:in|on)|password|captcha)\b")


def _unescaped(text: str) -> str:
    from html import unescape

    return unescape(text)


def _recoded(encoding: str, text: str) -> str:
    return text.encode(encoding).decode()


# A cause is named only if undoing it makes the signature valid.
_REPAIRS: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("quotes were curled", lambda text: text.translate(_STRAIGHT)),
    ("quotes were escaped for HTML", _unescaped),
    ("quotes were escaped with backslashes", partial(re.compile(r'\\(["\\/])').sub, r"\1")),
    ("quotes were doubled, as in a CSV file", lambda text: text.replace('""', '"')),
    (_BROKEN, partial(re.compile(r"[\r\n]").sub, "")),
    ("accents were decomposed (Unicode NFD)", partial(normalize, "NFC")),
    ("accents were composed (Unicode NFC)", partial(normalize, "NFD")),
    *(
        (_ENCODING, partial(_recoded, encoding))
        for encoding in ("cp1252", "latin-1", "cp437", "cp850", "mac-roman")
    ),
)


def signed_frame(candidate: str) -> Frame | None:
    """The frame that a candidate begins with, if its signature is valid."""
    frame = parse_frame(candidate[len(START) :].partition(START)[0])
    return frame if frame and is_signed(frame) else None


def cause_of(candidate: str) -> str | None:
    """What spoiled a candidate that is no validly signed frame, where that can be told."""
    candidate = START + candidate[len(START) :].partition(START)[0]
    for cause, repair in _REPAIRS:
        with suppress(ValueError):
            if (repaired := repair(candidate)) != candidate and signed_frame(repaired):
                return cause
    if parse_frame(candidate[len(START) :]):
        return _ENCODING if "\ufffd" in candidate.rpartition("|bk1")[0] else None
    return _BROKEN if "\n" in candidate.strip() and _is_whole(candidate) else None


def _is_whole(candidate: str) -> bool:
    return _FIELDS.search("".join(candidate.split())) is not None


def explain(findings: Iterable[Finding], *, opened: bool) -> list[str]:
    """Remarks on the spoiled frames among a report's findings.

    If the opening itself was spoiled, there is no verdict to give, and this raises.
    """
    spoiled = (each for each in findings if each.code in ("bad-signature", "damaged-frame"))
    remarks: dict[str, str] = {}
    for finding in islice(spoiled, _FINDINGS_TRIED):
        text = (finding.evidence[0].text if finding.evidence else None) or ""
        if (cause := cause_of(text)) is None:
            continue
        if not opened and _OPENING.match(text.encode()):
            raise BoardUnreachable(f"this copy cannot be verified: {cause}", ADVICE)
        remarks.setdefault(
            cause, f"The frame on line {finding.line} looks spoiled, not forged: {cause}. {ADVICE}"
        )
    return list(remarks.values())


class Inspection:
    """Watches a text go by until a frame opens a board, which is usually the first."""

    def __init__(self, remarks: list[str], reverse: bool) -> None:
        self._remarks, self._reverse = remarks, reverse
        self._start = b""
        self._has_candidates = False
        self._cause: str | None = None
        self._tries = 0
        self._board: bytes | None = None
        #: For the first and the last frame before the opening: its board, and the size it saw.
        self._first: tuple[bytes, int] | None = None
        self._last: tuple[bytes, int] | None = None

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        held = b""
        for chunk in chunks:
            yield chunk
            if self._tries < _OPENINGS_TRIED and (self._board is None or self._is_backwards()):
                held += chunk
                if len(held) > 2 * _OPENING_BYTES:
                    self._look(held, len(held) - _OPENING_BYTES)
                    held = held[-_OPENING_BYTES:]
        self._look(held, len(held))
        if self._is_backwards():
            if self._reverse:
                raise BoardUnreachable("the text lists its frames oldest first", "Omit --reverse.")
            raise BoardUnreachable("the text lists its frames newest first", "Add --reverse.")
        if self._board is None and self._tries < _OPENINGS_TRIED and (why := self._why_unopened()):
            self._remarks.append(why)

    def _is_backwards(self) -> bool:
        # No stranger can bring this about: a frame names its board only once that is open.
        first, last = self._first, self._last
        return bool(first and last and last[0] == self._board and first[1] >= last[1])

    def _look(self, text: bytes, end: int) -> None:
        """At what starts before `end`."""
        self._start = self._start or text[:_OPENING_BYTES]
        self._has_candidates = self._has_candidates or START.encode() in text
        after = 0
        if self._board is None:
            after = self._find_opening(text, end)
            self._note_places(text, after)
        if self._board and text.find(b"board=" + self._board, after) >= 0:
            self._first = None

    def _find_opening(self, text: bytes, end: int) -> int:
        for match in _OPENING.finditer(text):
            if match.start() >= end or self._tries >= _OPENINGS_TRIED:
                break
            self._tries += 1
            rest = text[match.end() : match.start() + _OPENING_BYTES].partition(START.encode())[0]
            candidate = (match[0] + rest).decode(errors="replace")
            frame = signed_frame(candidate)
            if frame and frame.board == NO_BOARD:
                self._board = frame.hash.hex()[:32].encode()
                return match.start()
            if self._cause is None and self._tries <= _FINDINGS_TRIED:
                self._cause = cause_of(candidate)
        return end

    def _note_places(self, text: bytes, end: int) -> None:
        for match in _PLACE.finditer(text, 0, end):
            self._last = match[1], int(match[2])
            self._first = self._first or self._last

    def _why_unopened(self) -> str | None:
        if self._cause:
            return f"The board's opening is spoiled: {self._cause}. {ADVICE}"
        if self._has_candidates:
            return "The text has frames, but no opening. Is its start missing, or spoiled?"
        if b"\0" in self._start:
            return "The text has no frames, and is binary or in an unknown encoding. Use UTF-8."
        if _LOGIN.search(self._start):
            return "The text has no frames, and looks like a login page. Give a token, or a copy."
        return None

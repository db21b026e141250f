"""One board as the reader has read it so far, with what the page shows of it."""

import time
from dataclasses import dataclass, field, replace

from boardkit.client.driver import Driver, SystemHost
from boardkit.format.frames import Frame
from boardkit.format.payloads import Sealed
from boardkit.limits import HISTORY_MEMORY_BYTES, SHOWN_POST_CHARS
from boardkit.server.model import Page as StoredPage
from boardkit.server.offsets import START
from boardkit.server.wall.posts import Posts
from boardkit.server.wall.unsigned import UnsignedText
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding
from boardkit.storage.spool import Spool, SpooledStore
from boardkit.sync.adapter import Page
from boardkit.sync.read.replica import Replica
from boardkit.views.signed import signed_body

_FINDINGS_PER_CODE = 20
# About a millisecond of parsing, which is the longest that the event loop then waits for the GIL.
_SLICE_BYTES = 16_384
_SEVERITIES = ("error", "warning", "note")


@dataclass(slots=True)
class Group:
    """The findings of one code: the first few, and how many there are."""

    first: list[Finding] = field(default_factory=list)
    total: int = 0

    def add(self, finding: Finding) -> None:
        self.total += finding.count
        if len(self.first) < _FINDINGS_PER_CODE:
            for evidence in finding.evidence:
                if evidence.text and len(evidence.text) > SHOWN_POST_CHARS:
                    evidence.text = evidence.text[:SHOWN_POST_CHARS] + "…"
            self.first.append(finding)


class Wall(Replica):
    """It never leaves its place, whatever the board's text says. Its methods are for one thread."""

    def __init__(self) -> None:
        super().__init__(
            None,
            SpooledStore(),
            on_finding=self._on_finding,
            on_entry=self._show,
            on_frame=self._keep_piece,
        )
        self.is_copy = False  # Anyone may paste a marker here.
        self.offset = START
        self.unsigned = UnsignedText()
        self.posts = Posts(self)
        self._groups: dict[str, Group] = {}
        self._pieces = Spool(HISTORY_MEMORY_BYTES)

    def add(self, stored: StoredPage) -> None:
        # Two requests may have fetched the same page.
        if stored.start == self.offset:
            starts = range(0, len(stored.body), _SLICE_BYTES)
            Driver().run(
                self.take(Page((stored.body[at : at + _SLICE_BYTES] for at in starts), None))
            )
            self.offset = stored.end

    def heed_text(self, piece: bytes) -> None:
        self.unsigned.feed(piece, self.scanner)
        time.sleep(0)  # Lets go of the GIL, even in text with no signature to check.

    def findings(self, as_it_ends: bool) -> list[Group]:
        """Errors first. The findings about the text's end mean nothing in the middle of it."""
        groups = {code: replace(each, first=each.first[:]) for code, each in self._groups.items()}
        if as_it_ends:
            for finding in self.standing_findings(SystemHost().now_ms()):
                groups.setdefault(finding.code, Group()).add(finding)
        self.locate(each for group in groups.values() for each in group.first)
        return sorted(groups.values(), key=lambda each: _SEVERITIES.index(each.first[0].severity))

    def as_signed(self, index: int) -> Entry:
        """For showing: with its numbers as written, and a word for each value in its box."""
        entry = self.named(self.history[index])
        body = signed_body(self._pieces[at] for at in entry.part_indexes or [index])
        if word := entry.stand_in:
            del body["sealed"]
            boxed = [n for n, value in entry.payload._asdict().items() if isinstance(value, Sealed)]
            is_lost = entry.kind == "done" and "result_error" in body
            body |= dict.fromkeys(["result_error"] if is_lost else boxed, word)
        return replace(entry, body=body)

    def lack_of_scope(self, key: str) -> str:
        return "revoked" if key in self.members.grants else "no scope"

    def _keep_piece(self, frame: Frame, _index: int) -> None:
        self._pieces.append(frame.piece)

    def _on_finding(self, finding: Finding) -> None:
        self._groups.setdefault(finding.code, Group()).add(finding)

    def _show(self, entry: Entry) -> None:
        if entry.kind == "post":
            self.posts.add(entry)
        elif entry.kind in ("renew", "release") and entry.effective:
            # No rule reads a checkpoint, and parsed JSON can be many times the size of its text.
            self.tasks[entry.body["task"]].checkpoint = None

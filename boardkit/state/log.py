"""The frames that count, in order, and whether their writers saw the same ones (section 2)."""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field
from hashlib import sha256

from boardkit.format.frames import Frame
from boardkit.format.merkle import HASH_BYTES, Tree
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.state.findings import Evidence, Finding, cite, finding, fingerprint
from boardkit.state.store import Store

INDEX_BYTES = 4
_MISMATCHES_KEPT = 5
_KEYS_NAMED = 20


@dataclass(slots=True)
class Author:
    """A key that has a frame in the log."""

    key: str
    #: The name in its latest frame.
    name: str
    #: Counts the authors before it.
    number: int
    frames: int = 0
    #: The largest SIZE that agreed, among its frames.
    witnessed: int = 0
    disagrees: bool = False
    #: Its frame with the latest TIME.
    latest_ms: int = -1
    latest_line: int = 0
    latest_hash: bytes = b""


@dataclass(slots=True)
class Witnessing:
    witnessed: int = 0
    authors: int = 0
    mismatches: int = 0
    #: A hash chain over the frames that disagree, so that one more changes the fingerprint.
    mismatch_chain: bytes = b""
    evidence: list[Evidence] = field(default_factory=list)


class Log:
    def __init__(self, store: Store) -> None:
        self.tree = Tree(store.packed_series("peaks", HASH_BYTES))
        #: The index of each frame, by its hash.
        self.hashes = store.packed_table("hashes", HASH_BYTES, INDEX_BYTES)
        self.authors: MutableMapping[str, Author] = store.table("authors", Author)
        self.witnessing = store.record("witnessing", Witnessing)
        self._last = store.record("last-frame", dict[str, int])

    def join(self, frame: Frame) -> tuple[Author, bool]:
        """Add the frame. Returns its author, and whether its `seen` agrees."""
        author = self.authors.get(frame.key)
        if author is None:
            author = self.authors[frame.key] = Author(
                frame.key, frame.name, self.witnessing.authors
            )
            self.witnessing.authors += 1
        author.name, self._last["line"] = frame.name, frame.line
        author.frames += 1
        if frame.at_ms > author.latest_ms:
            author.latest_ms = frame.at_ms
            author.latest_line = frame.line
            author.latest_hash = frame.hash

        size = frame.seen_size
        agrees = size <= self.tree.size and self.tree.root(size).hex() == frame.seen_root
        if not agrees:
            self._note_mismatch(frame, author)
        elif size > author.witnessed:
            author.witnessed = size
            if size > self.witnessing.witnessed:
                self.witnessing.witnessed = size

        self.hashes[frame.hash] = self.tree.size.to_bytes(INDEX_BYTES)
        self.tree.append(frame.hash)
        return author, agrees

    def index_of(self, frame_hash: bytes) -> int | None:
        index = self.hashes.get(frame_hash)
        return None if index is None else int.from_bytes(index)

    def leaves(self) -> list[bytes]:
        """The hash of each frame, in order."""
        return sorted(self.hashes, key=lambda leaf: self.index_of(leaf) or 0)

    def _note_mismatch(self, frame: Frame, author: Author) -> None:
        record = self.witnessing
        record.mismatches += 1
        record.mismatch_chain = sha256(record.mismatch_chain + frame.hash).digest()
        if not author.disagrees and len(record.evidence) < _MISMATCHES_KEPT:
            size = frame.seen_size
            here = (
                f"the root here is {self.tree.root(size).hex()[:16]}…"
                if size <= self.tree.size
                else f"only {self.tree.size} come before it here"
            )
            record.evidence.append(
                cite(frame, f"saw {size} frames with root {frame.seen_root[:16]}…; {here}")
            )
        author.disagrees = True

    def standing_findings(self, now_ms: int, who: Callable[[str], str]) -> Iterator[Finding]:
        if self.witnessing.mismatches:
            yield self._history_mismatch(who)
        for author in self.authors.values():
            lead_seconds = (author.latest_ms - now_ms) / 1000
            if lead_seconds > CLOCK_LEAD_SECONDS:
                yield finding(
                    "future-time",
                    f"{who(author.key)} dated a frame {lead_seconds:,.0f} seconds"
                    " ahead of the reader's clock",
                    Evidence(
                        "latest frame",
                        author.latest_line,
                        author.latest_hash.hex(),
                        name=author.name,
                        key=author.key,
                    ),
                )

    def _history_mismatch(self, who: Callable[[str], str]) -> Finding:
        record = self.witnessing
        names = [who(each.key) for each in self.authors.values() if each.disagrees]
        others = f" and {len(names) - _KEYS_NAMED} more" if len(names) > _KEYS_NAMED else ""
        found = finding(
            "history-mismatch",
            f"this text does not hold the history that {', '.join(names[:_KEYS_NAMED])}{others}"
            f" signed, in {record.mismatches} of its frames: either the board or they lied",
            *record.evidence,
        )
        found.line = record.evidence[0].line
        found.key = None
        found.fingerprint = fingerprint(found.code, record.mismatch_chain.hex())
        return found

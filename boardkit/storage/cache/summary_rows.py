"""The cache's rows as a summary holds them, and the way back.

Three things are left out. An entry is fetched from the board. A hash or an id is kept as five bytes
that lead to its frame, which settles whether it is the one. And what only findings need is blank.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from boardkit.format.bodies import MalformedBody, parse_body
from boardkit.format.frames import Frame
from boardkit.format.merkle import Tree
from boardkit.state.entries import ACCEPTED, NO_KEY, Entry, entry_tag
from boardkit.state.log import INDEX_BYTES, Author, Witnessing
from boardkit.state.receipts import NO_EVIDENCE
from boardkit.state.sendings import Sending, indexes_in
from boardkit.state.store import FIRST_DONE
from boardkit.state.tasks import Task
from boardkit.storage.cache.codec import Codec
from boardkit.storage.cache.rows import LazyStore, from_column
from boardkit.storage.cache.summary_file import Key, SummaryFile, Table
from boardkit.sync.read.old_text import Outline
from boardkit.sync.stores import CacheLost, Mark

#: Gets a frame and its neighbours from the board. It blocks, as a read of the disk does.
Fetch = Callable[[Outline, int], dict[int, Frame]]
#: These depend on how the text was read, so two true summaries may differ in them.
HINTS = ("marks", "record last-frame")

_FRAME_BYTES_AT_HAND = 24 * 2**20
_INDEX_BITS = 32
_INDEX_IN: dict[str, Callable[[bytes], int]] = {
    "hashes": int.from_bytes,
    "ids": lambda value: ACCEPTED.unpack(value)[0],
    "posts": int,
}


def _places(kind: Any) -> dict[str, int]:
    return {each.name: at for at, each in enumerate(fields(kind))}


_TASK, _ENTRY = _places(Task), _places(Entry)
_BLANK: dict[str, dict[int, Any]] = {
    name: {_places(kind)[field]: value for field, value in blanks.items()}
    for name, kind, blanks in (
        (
            "tasks",
            Task,
            {"checkpoint": None, "changed_line": 0, "changed_hash": "", "after_done": 0},
        ),
        ("authors", Author, {"latest_line": 0, "latest_hash": ""}),
        ("record witnessing", Witnessing, {"evidence": []}),
    )
}
_ENTRY_FIELDS = itemgetter(
    *map(_ENTRY.get, ("name", "agrees", "effective", "claimed", "part_indexes"))
)
_NO_ENTRY = [0, False, "", False, False, False, []]
_GONE = object()


def _short(column: Any) -> int:
    return int.from_bytes(
        blake2b(column if isinstance(column, bytes) else column.encode(), digest_size=5).digest()
    )


def _key(column: Any) -> Key:
    """In the same order as SQLite's."""
    if isinstance(column, int):
        return column
    return f"b{column.hex()}" if isinstance(column, bytes) else f"a{column}"


def _column(key: Key) -> Any:
    if isinstance(key, int):
        return key
    return bytes.fromhex(key[1:]) if key.startswith("b") else key[1:]


def tables_of(
    size: int,
    kinds: dict[str, Any],
    names: Iterable[str],
    scan: Callable[[str], Iterable[tuple[Any, bytes | None]]],
    base: "SummaryRows | None",
) -> Iterator[tuple[str, Table]]:
    """`scan` gives the rows that came after those of `base`: by key, and then oldest first."""

    def table(name: str) -> Table:
        old, new = base.rows(name) if base else iter(()), scan(name)
        if name in _INDEX_IN:
            return _shortened(old, ((key, _INDEX_IN[name](data)) for key, data in new if data))
        rows: Table
        if name in kinds or name.startswith("record "):
            rows = ((_key(k), _value(name, kinds.get(name), data, size)) for k, data in new)
        else:
            rows = _items(name, new)
        merged = groupby(heapq.merge(old, rows, key=itemgetter(0)), itemgetter(0))
        latest = ([*each][-1] for _, each in merged)
        return (row for row in latest if row[1] is not _GONE)

    for name in sorted({*names, *(base.names if base else ())} - {"task-digests"}):
        yield name, table(name)


def _value(name: str, kind: Any, data: bytes | None, size: int) -> Any:
    if data is None:
        return _GONE
    if name == FIRST_DONE:
        return ""
    if kind is bytes:
        return data.hex()
    if name == "sendings":
        return indexes_in(msgspec.json.decode(data, type=Sending | bytes))
    value = msgspec.json.decode(data)
    for at, blank in _BLANK.get(name, {}).items():
        value[at] = blank
    if name == "tasks":
        value[_TASK["label"]], value[_TASK["is_saved_apart"]] = "", bool(value[_TASK["save_index"]])
    elif name == "grants":  # A set has another order in each process.
        return [each | {"scopes": sorted(each["scopes"])} for each in value]
    elif name == "other-sendings":  # Those after the last frame are read again.
        return [each for each in value if each[-1] < size] or _GONE
    return _GONE if name.startswith("record length") and value == [0] else value


def _items(name: str, runs: Iterable[tuple[Any, bytes | None]]) -> Iterator[tuple[Key, Any]]:
    for _, block in groupby(runs, itemgetter(0)):
        items: dict[int, Any] = {}
        for _, run in block:
            first, values = msgspec.json.decode(run or b"")
            items.update(enumerate(values, first))
        for at in sorted(items):
            yield at, _outline_of(at, items[at]) if name == "entries" else items[at]


def _outline_of(index: int, entry: list[Any] | None) -> list[Any]:
    """What its frames do not tell."""
    if entry is None:
        return _NO_ENTRY
    previous, is_sealed = entry[_ENTRY["previous"]], entry[_ENTRY["sealed"]] is not None
    return [0 if previous is None else index - previous, is_sealed, *_ENTRY_FIELDS(entry)]


def _shortened(old: Table, new: Iterable[tuple[Any, int]]) -> Table:
    pairs = sorted(_short(key) << _INDEX_BITS | index for key, index in new)
    rows = ((short, [index]) for short, index in (divmod(each, 1 << _INDEX_BITS) for each in pairs))
    for short, group in groupby(heapq.merge(old, rows, key=itemgetter(0)), itemgetter(0)):
        yield short, sorted({index for _, indexes in group for index in indexes})


class SummaryRows:
    """One board of a summary, as the rows of a `LazyStore`."""

    def __init__(self, file: SummaryFile, board: str, fetch: Fetch) -> None:
        self.file, self.board, self._fetch = file, board, fetch
        self.head, self.names = file.boards[board].head, list(file.boards[board].tables)
        #: Called when the file turns out to be damaged.
        self.on_damage: Callable[[], object] = int
        self._frames: OrderedDict[int, Frame] = OrderedDict()
        self._frame_bytes = 0
        own = LazyStore(self, self.head)
        marks, self._authors = own.table("marks", Mark), own.table("authors", Author)
        last_line = own.record("last-frame", dict[str, int]).get("line", 0)
        self.outline = Outline(
            Tree(own.series("peaks", bytes)), file.boards[board].moves, marks.get, last_line
        )

    def rows(self, name: str) -> Iterator[tuple[Key, Any]]:
        with self._reading():
            yield from self.file.rows(self.board, name)

    def keys(self, name: str, size: int) -> list[Any]:
        return [_column(key) for key, _ in self.rows(name)]

    def value(self, name: str, key: Any, size: int, codec: Codec) -> tuple[Any, bytes] | None:
        with self._reading():
            if name in _INDEX_IN:
                found = self._confirmed(name, key)
            else:
                found = [self._decoded(name, key, e, codec) for e in self._get(name, _key(key))]
        return (found[0], codec.encode(found[0])) if found else None

    def items(self, name: str, position: int, size: int, codec: Codec) -> dict[int, Any]:
        with self._reading():
            if name == "entries":
                return {position: self._entry(position)}
            [item] = self._get(name, position)
            return {position: codec.from_json(item)}

    def _get(self, name: str, key: Key) -> list[Any]:
        return self.file.get(self.board, name, key)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, MalformedBody):
            self.on_damage()
            raise CacheLost("the summary is damaged", "Try again.") from None

    def _decoded(self, name: str, key: Any, value: Any, codec: Codec) -> Any:
        if name == FIRST_DONE:
            return NO_EVIDENCE
        if name == "sendings":
            return Sending.of({index: self._frame(index) for index in value})
        if codec.is_raw:
            return bytes.fromhex(value)
        decoded = codec.from_json(value)
        if name == "tasks":
            decoded.label = from_column(key)
        return decoded

    def _confirmed(self, name: str, column: Any) -> list[Any]:
        key, indexes = from_column(column), [e for f in self._get(name, _short(column)) for e in f]
        if name == "hashes":
            return [e.to_bytes(INDEX_BYTES) for e in indexes if self.outline.tree.has_leaf(e, key)]
        frames = {index: self._frame(index) for index in indexes}
        if name == "posts":
            return [index for index, frame in frames.items() if frame.id == key]
        tags = {entry_tag(self._authors[e.key], e.id): index for index, e in frames.items()}
        return [ACCEPTED.pack(tags[key], 0, b"")] if key in tags else []

    def _entry(self, index: int) -> Entry | None:
        [[back, is_sealed, name, agrees, effective, claimed, parts]] = self._get("entries", index)
        if not name:
            return None
        pieces = {each: self._frame(each).piece for each in sorted(parts or [index])}
        last, text = self._frame(index), "".join(pieces[each] for each in parts or [index])
        return Entry(
            index,
            last.kind,
            last.id,
            last.key,
            name,
            last.at,
            parse_body(last.kind, text)[0],
            last.at_ms,
            last.seen_size,
            agrees,
            last.line,
            last.parts,
            effective,
            claimed,
            index - back if back else None,
            NO_KEY if is_sealed else None,
            tuple(parts),
        )

    def _frame(self, index: int) -> Frame:
        if (frame := self._frames.get(index)) is None:
            fetched = self._fetch(self.outline, index)
            frame = fetched[index]
            while self._frames and self._frame_bytes > _FRAME_BYTES_AT_HAND:
                self._frame_bytes -= self._frames.popitem(last=False)[1].size_bytes
            self._frame_bytes += sum(
                e.size_bytes for at, e in fetched.items() if at not in self._frames
            )
            self._frames.update(fetched)
        return frame

"""The durable outbox. A batch is in its sender's journal, and once left over, in a file of its own.

Whoever sends a batch holds a lock that ends with its process, even after `kill -9`, and that is how
the next client knows an orphan. It only saves duplicate sends: two would send the same bytes.
"""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple

import msgspec

from boardkit.errors import BoardkitError
from boardkit.format.merkle import Head
from boardkit.format.writer import draft
from boardkit.storage.files import explained, make_private_folder, write_whole
from boardkit.storage.home import parse_versioned
from boardkit.storage.journal import SUFFIX, Journal, fresh_name, open_locked
from boardkit.sync.outgoing import Outgoing, Seal
from boardkit.sync.stores import Batch, Outbox

logger = logging.getLogger("boardkit")

#: Version 2 may hold an entry that is not signed yet, and version 3 one that is sealed. A batch is
#: written in the lowest that can hold it.
VERSION = 3
_NAME = re.compile(rb"[0-9a-f-]+\.json")


class _StoredEntry(msgspec.Struct, omit_defaults=True):
    kind: str
    id: str
    body: dict[str, Any]
    frames: list[str]
    #: Only if it has no frames.
    seen: Head | None = None
    #: Only if it is sealed.
    own_box: str | None = None
    blob: bytes | None = None


class _StoredBatch(msgspec.Struct):
    version: int
    board: str
    entries: Annotated[list[_StoredEntry], msgspec.Meta(min_length=1)]


class _Line(NamedTuple):
    journal: Journal
    offset: int
    #: What its own file would be called: that gives the order, and its first entry's id.
    name: str


class DiskOutbox(Outbox):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._journal: Journal | None = None
        self._lines: dict[Batch, _Line] = {}
        self._files: dict[Batch, tuple[Path, IO[bytes]]] = {}
        #: Let go of, but still in the journal, since their own files could not be written.
        self._stranded: list[Batch] = []
        self._has_gathered = False

    def put(self, board: str, entries: list[Outgoing]) -> Batch:
        batch, name = Batch(board, list(entries)), f"{fresh_name()}-{entries[0].draft.id}.json"
        with explained(f"save to the outbox in {self.folder}", "Nothing was sent."):
            if not (self._journal and self._journal.is_there):
                self._journal = Journal(self.folder)
            offset = self._journal.write(f"{name} ".encode() + _encode(batch))
        self._lines[batch] = _Line(self._journal, offset, name)
        return batch

    def sync(self) -> None:
        with explained(f"save to the outbox in {self.folder}", "Nothing was sent."):
            if journal := self._journal:
                journal.sync()

    def adopt(self) -> list[Batch]:
        adopted, self._stranded = self._stranded, []
        with explained(f"read the outbox in {self.folder}"):
            for journal in self._paths(SUFFIX):
                self._split_if_dead(journal)
            for path in self._paths(".json"):
                file = open_locked(path)
                if file and (batch := _read(path)):
                    self._files[batch] = (path, file)
                    adopted.append(batch)
                elif file:
                    file.close()
        return adopted

    def gather(self, board: str) -> None:
        if self._has_gathered:
            return
        self._has_gathered = True
        own = self.folder
        for other in map(DiskOutbox, set(own.parents[2].glob(f"*/outbox/{own.name}")) - {own}):
            # Trouble there must not stop the writes here, and its entries stay where they are.
            with suppress(BoardkitError, OSError):
                is_ours = any(each.board == board for each in other.contents())
                for batch in other.adopt() if is_ours else ():
                    if batch.board == board:
                        make_private_folder(own)
                        write_whole(own / other._files[batch][0].name, _encode(batch))
                        other.remove(batch)
                    other.let_go(batch)

    def contents(self) -> list[Batch]:
        with explained(f"read the outbox in {self.folder}"):
            batches = list(map(_read, self._paths(".json")))
            for path in self._paths(SUFFIX):
                for _, content in _lines_of(path):
                    with suppress(ValueError):  # It is being written, or blanked.
                        batches.append(_decode(content, path))
        return [*filter(None, batches), *list(self._lines)]

    def holds(self, uuid: str) -> bool:
        # Only endings are asked about, and each is a batch of its own.
        with explained(f"read the outbox in {self.folder}"):
            names = [line.name for line in self._lines.values()]
            for path in self._paths(""):
                names += (
                    (name for name, _ in _lines_of(path)) if path.suffix == SUFFIX else [path.name]
                )
        return any(name.endswith(f"{uuid}.json") for name in names)

    def let_go(self, batch: Batch) -> None:
        if batch in self._files:
            self._files.pop(batch)[1].close()
        elif batch in self._lines and batch not in self._stranded:
            try:
                self._give_own_file(batch)
            except OSError:
                self._stranded.append(batch)

    def remove(self, batch: Batch) -> None:
        if line := self._lines.pop(batch, None):
            line.journal.blank(line.offset)
        elif batch in self._files:
            _delete(*self._files.pop(batch))

    def set_aside(self, batch: Batch) -> str:
        with explained(f"set a batch aside in {self.folder}"):
            path = self._files[batch][0] if batch in self._files else self._give_own_file(batch)
            self.let_go(batch)
            return str(_set_aside(path))

    def close(self) -> None:
        for batch in list(self._lines):
            self.let_go(batch)
        if self._journal:
            self._journal.close()
        self._journal = None

    def _give_own_file(self, batch: Batch) -> Path:
        path = self.folder / self._lines[batch].name
        make_private_folder(self.folder)
        write_whole(path, _encode(batch))
        self.remove(batch)
        return path

    def _split_if_dead(self, journal: Path) -> None:
        if file := open_locked(journal):
            with file:
                for name, content in _lines_of(journal):
                    write_whole(self.folder / name, content)
                _delete(journal, file)

    def _paths(self, suffix: str) -> list[Path]:
        """All but our own journal."""
        try:
            names = sorted(each for each in os.listdir(self.folder) if each.endswith(suffix))
        except (FileNotFoundError, NotADirectoryError):
            return []
        own = self._journal and self._journal.name
        return [self.folder / name for name in names if name != own]


def _lines_of(journal: Path) -> list[tuple[str, bytes]]:
    """Each line's name and content. A damaged one gets a name too, so that it is kept."""
    try:
        lines = filter(None, map(bytes.strip, journal.read_bytes().split(b"\n")))
    except FileNotFoundError:
        return []
    return [
        (name.decode(), content)
        if _NAME.fullmatch(name)
        else (f"{fresh_name()}.json", name + content)
        for name, _, content in (line.partition(b" ") for line in lines)
    ]


def _encode(batch: Batch) -> bytes:
    entries = [
        _StoredEntry(
            *(each.draft.kind, each.draft.id, each.as_sent.body),
            [frame.text for frame in each.frames],
            None if each.frames else each.seen,
            *((each.seal.own_box, each.seal.blob) if each.seal else (None, None)),
        )
        for each in batch.entries
    ]
    version = max(3 if each.own_box else 1 if each.frames else 2 for each in entries)
    return msgspec.json.encode(_StoredBatch(version, batch.board, entries))


def _decode(content: bytes, path: Path) -> Batch:
    """Raises ValueError if it is damaged."""
    try:
        stored = msgspec.convert(parse_versioned(content, path, VERSION), _StoredBatch)
    except msgspec.ValidationError as fault:
        raise ValueError(fault) from None
    entries = []
    for each in stored.entries:
        entry = draft(each.kind, each.id, each.body)
        seal = Seal(entry, each.own_box, each.blob) if each.own_box else None
        entries.append(
            Outgoing(entry, each.seen, [], seal)
            if each.seen
            else Outgoing.signed(entry, each.frames, seal)
        )
    return Batch(stored.board, entries)


def _read(path: Path) -> Batch | None:
    try:
        return _decode(path.read_bytes(), path)
    except FileNotFoundError:
        return None
    except ValueError as fault:
        logger.warning("an outbox file is damaged (%s). It is kept: %s", fault, _set_aside(path))
        return None


def _delete(path: Path, locked: IO[bytes]) -> None:
    """Windows deletes no open file. One that stays is found in the log, and not sent again."""
    with suppress(OSError):
        path.unlink()
    locked.close()
    with suppress(OSError):
        path.unlink()


def _set_aside(path: Path) -> Path:
    aside = path.with_suffix(".set-aside")
    with suppress(FileNotFoundError):
        path.rename(aside)
    return aside

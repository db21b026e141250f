"""Notes on one address, in a JSON file, and the `once` tasks that this machine took there."""

import json
import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from boardkit.format.merkle import EMPTY_HEAD, Head
from boardkit.storage.files import explained, make_private_folder, sync_folder, write_whole
from boardkit.storage.home import folder_name, parse_versioned
from boardkit.sync.stores import DamagedNotes, Notebook, Notes, Start

logger = logging.getLogger("boardkit")

VERSION = 1
# Processes append their starts in nearly the order of their heads, so the largest is near the end.
_RECENT_BYTES = 16_384
_STARTS = "starts.jsonl"


class DiskNotebook(Notebook):
    def __init__(self, path: Path) -> None:
        self._path, self._starts_path = path, path.with_name(_STARTS)
        self._owes_secret = path.with_name("owes-secret")
        self._folder, self._has_warned = path.parent, False
        #: For each board, an empty file for each address at which this machine has started a task.
        self._addresses = path.parents[2] / "addresses"
        self._listed_under: str | None = None

    def load(self) -> Notes:
        notes = self._read()
        notes.owes_secret = os.path.exists(self._owes_secret)
        for start in self._starts_in(_RECENT_BYTES):
            if start.board == notes.board and start.size > notes.head.size:
                notes.head = Head(start.size, start.root)
        return notes

    def save(self, notes: Notes) -> None:
        try:
            stored = self._read()
        except DamagedNotes:
            stored = Notes()
        # Another process may have read further than we have.
        further = stored.board == notes.board and stored.head.size > notes.head.size
        merged = Notes(
            notes.board,
            stored.head if further else notes.head,
            notes.held or stored.held,
            notes.mangles or stored.mangles,
        )
        try:
            if merged != stored:
                self._write(merged)
            if notes.board and self._starts_path.exists():
                self._list_under(notes.board)
        except OSError as error:
            # Reading works without it, and a write will fail at the outbox, with its own message.
            logger.info("cannot write %s: %s", self._path, error.strerror)

    def note_start(self, start: Start) -> None:
        # The line begins with its break, so one that a crash has torn spoils no other.
        line = b"\n" + json.dumps({"version": VERSION} | start._asdict()).encode()
        with self._warning_once():
            if self._listed_under != start.board or not os.path.exists(self._starts_path):
                make_private_folder(self._folder)
                self._list_under(start.board)
            with open(self._starts_path, "ab", buffering=0) as file:
                file.write(line)
                if file.tell() == len(line):
                    sync_folder(self._folder)

    def sync(self) -> None:
        with self._warning_once(), open(self._starts_path, "ab", buffering=0) as file:
            os.fsync(file.fileno())

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                logger.warning(
                    "cannot write %s: %s. A board that lost its tasks would go unnoticed",
                    *(self._starts_path, error.strerror),
                )
            self._has_warned = True

    def starts(self) -> list[Start]:
        return list(self._starts_in(None))

    def other_copies(self, board: str) -> set[str]:
        try:
            return set(os.listdir(os.path.join(self._addresses, board))) - {self._folder.name}
        except OSError:
            return set()

    def starts_elsewhere(self, board: str, label: str) -> list[Start]:
        folders = map(self._folder.with_name, self.other_copies(board))
        return _starts_of(board, label, (each / _STARTS for each in folders))

    def forgotten_starts(self, board: str, label: str) -> list[Start]:
        return _starts_of(board, label, self._folder.glob("starts-before-*.jsonl"))

    def note_contest(self, claim: str) -> None:
        with explained(f"write to {self._folder}"):
            make_private_folder(folder := self._path.with_name("contested"))
            (folder / claim).touch()

    def is_contested(self, claim: str) -> bool:
        return (self._path.with_name("contested") / claim).exists()

    def shown(self, board: str, key: str) -> Head:
        path = self._inbox(board, key)
        with suppress(OSError, ValueError, KeyError, TypeError):  # Then all is shown again.
            stored = parse_versioned(path.read_bytes(), path, VERSION)
            return Head(int(stored["size"]), str(stored["root"]))
        return EMPTY_HEAD

    def note_shown(self, board: str, key: str, head: Head) -> None:
        path, fields = self._inbox(board, key), {"size": head.size, "root": head.root}
        with explained(f"write to {path.parent}"):
            make_private_folder(path.parent)
            write_whole(path, json.dumps({"version": VERSION} | fields).encode())

    def _inbox(self, board: str, key: str) -> Path:
        return self._addresses.with_name("inboxes") / board / f"{folder_name(key)}.json"

    def forget(self, notes: Notes, lost: dict[str, str]) -> str | None:
        stamp = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(2).hex()}"
        record = self._path.with_name(f"lost-{stamp}.json")
        with explained(f"keep a record in {record.parent}", "Nothing was forgotten."):
            if notes.head.size or lost:
                fields = {"board": notes.board, "head": str(notes.head), "tasks": lost}
                make_private_folder(record.parent)
                write_whole(record, json.dumps({"version": VERSION} | fields, indent=1).encode())
                write_whole(self._owes_secret, b"")
            with suppress(FileNotFoundError, NotADirectoryError):
                self._starts_path.rename(self._path.with_name(f"starts-before-{stamp}.jsonl"))
            if self._path.exists():
                self._write(replace(notes, board=None, head=EMPTY_HEAD))
        return str(record) if record.exists() else None

    def note_new_secret(self) -> None:
        with suppress(OSError):  # Then the next process makes one too.
            self._owes_secret.unlink()

    def _read(self) -> Notes:
        try:
            stored = parse_versioned(self._path.read_bytes(), self._path, VERSION)
            head = Head(int(stored["head"]["size"]), stored["head"]["root"])
            return Notes(stored["board"], head, stored["held"], stored["mangles"])
        except (FileNotFoundError, NotADirectoryError):
            return Notes()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DamagedNotes(
                f"cannot read {self._path}: {error}",
                "It holds the last head verified on this board; `boardkit forget` does without.",
            ) from None

    def _write(self, notes: Notes) -> None:
        head = {"size": notes.head.size, "root": notes.head.root}
        fields = {"board": notes.board, "head": head, "held": notes.held, "mangles": notes.mangles}
        make_private_folder(self._folder)
        write_whole(self._path, json.dumps({"version": VERSION} | fields).encode())

    def _starts_in(self, last_bytes: int | None) -> Iterator[Start]:
        with suppress(OSError), open(self._starts_path, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - last_bytes) if last_bytes else 0)
            yield from _parsed(file, self._starts_path)

    def _list_under(self, board: str) -> None:
        path = self._addresses / board / self._folder.name
        if not path.exists():
            make_private_folder(path.parent)
            path.touch()
            sync_folder(path.parent)
        self._listed_under = board


def _starts_of(board: str, label: str, paths: Iterable[Path]) -> list[Start]:
    mark, latest = json.dumps(label).encode(), dict[str, Start]()
    for path in paths:
        with suppress(OSError), open(path, "rb") as file:
            lines = (line for line in file if mark in line)
            latest |= {each.claim: each for each in _parsed(lines, path)}
    wanted = (board, label, False)
    return [each for each in latest.values() if (each.board, each.task, each.withdrawn) == wanted]


def _parsed(lines: Iterable[bytes], path: Path) -> Iterator[Start]:
    for line in lines:
        with suppress(ValueError, KeyError):
            stored = Start._field_defaults | parse_versioned(line, path, VERSION)
            yield Start(*(stored[name] for name in Start._fields))

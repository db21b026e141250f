"""The durable outbox: one JSON file for each batch, locked by whoever is sending it.

The lock ends with its process, even after `kill -9`, and that is how the next client knows an
orphan. It only saves duplicate sends: if two do send one batch, they send the same bytes.
"""

import json
import logging
import os
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO

from boardkit.errors import InvalidInput
from boardkit.format.writer import draft
from boardkit.storage.files import explained, make_private_folder, write_whole
from boardkit.storage.home import parse_versioned
from boardkit.storage.locks import try_lock
from boardkit.sync.signed import SignedEntry
from boardkit.sync.stores import Batch, Outbox

logger = logging.getLogger("boardkit")

VERSION = 1
_DAMAGED = (ValueError, KeyError, TypeError, AttributeError, InvalidInput)
_lock_files: "weakref.WeakSet[IO[bytes]]" = weakref.WeakSet()


def _drop_inherited_locks() -> None:
    """A forked child's copies would keep the locks alive after its parent has died."""
    for file in list(_lock_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_locks)


class DiskOutbox(Outbox):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[Batch, tuple[Path, IO[bytes] | None]] = {}

    def put(self, board: str, parcels: list[SignedEntry]) -> Batch:
        entries = [
            {
                "kind": each.draft.kind,
                "id": each.draft.id,
                "body": each.draft.body,
                "frames": [frame.text for frame in each.frames],
            }
            for each in parcels
        ]
        # The name gives the order, and says what a small batch holds without being opened.
        path = self.folder / f"{time.time_ns():020}-{os.urandom(4).hex()}-{entries[0]['id']}.json"
        content = json.dumps({"version": VERSION, "board": board, "entries": entries})
        batch = Batch(board, list(parcels))
        with explained(f"save to the outbox in {self.folder}", "Nothing was sent."):
            make_private_folder(self.folder)
            self._files[batch] = (path, _write_locked(path, content.encode()))
        return batch

    def adopt(self) -> list[Batch]:
        adopted = []
        with explained(f"read the outbox in {self.folder}"):
            for path in self._paths():
                file = _open_locked(path)
                if file and (batch := self._read(path)):
                    self._files[batch] = (path, file)
                    adopted.append(batch)
                elif file:
                    file.close()
        return adopted

    def contents(self) -> list[Batch]:
        with explained(f"read the outbox in {self.folder}"):
            return list(filter(None, map(self._read, self._paths())))

    def holds(self, uuid: str) -> bool:
        # Only endings are asked about, and each is a batch of its own.
        with explained(f"read the outbox in {self.folder}"):
            return any(path.stem.endswith(uuid) for path in self._paths())

    def let_go(self, batch: Batch) -> None:
        _, file = self._files.pop(batch, (None, None))
        if file:
            file.close()

    def remove(self, batch: Batch) -> None:
        path, _ = self._files[batch]
        try:
            path.unlink(missing_ok=True)
        except OSError:
            # Windows deletes no open file. One that stays is found in the log, and not sent again.
            self.let_go(batch)
            with suppress(OSError):
                path.unlink()
        self.let_go(batch)

    def set_aside(self, batch: Batch) -> str:
        path, _ = self._files[batch]
        self.let_go(batch)
        with explained(f"set {path} aside"):
            return str(_set_aside(path))

    def _paths(self) -> list[Path]:
        try:
            names = os.listdir(self.folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [self.folder / name for name in sorted(names) if name.endswith(".json")]

    def _read(self, path: Path) -> Batch | None:
        try:
            stored = parse_versioned(path.read_bytes(), path, VERSION)
            parcels = [
                SignedEntry.of(draft(each["kind"], each["id"], each["body"]), each["frames"])
                for each in stored["entries"]
            ]
            if not parcels:
                raise ValueError("it has no entries")
            return Batch(stored["board"], parcels)
        except FileNotFoundError:
            return None
        except _DAMAGED as fault:
            logger.warning(
                "an outbox file is damaged (%s). It is kept: %s", fault, _set_aside(path)
            )
            return None


def _set_aside(path: Path) -> Path:
    aside = path.with_suffix(".set-aside")
    with suppress(FileNotFoundError):
        path.rename(aside)
    return aside


def _write_locked(path: Path, data: bytes) -> IO[bytes] | None:
    """Locked before it appears, so that nobody takes it for an orphan."""
    if sys.platform == "win32":
        # Windows renames no open file.
        write_whole(path, data)
        return _open_locked(path)
    opened = []
    write_whole(path, data, prepare=lambda hidden: opened.append(_open_locked(hidden)))
    return opened[0]


def _open_locked(path: Path) -> IO[bytes] | None:
    """None if somebody else has the file, or has just finished with it."""
    try:
        file = path.open("rb", buffering=0)
    except FileNotFoundError:
        return None
    _lock_files.add(file)
    if try_lock(file.fileno()):
        return file
    file.close()
    return None

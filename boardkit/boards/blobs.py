"""Where a private board's store is, and the store in a folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from boardkit.errors import BoardUnreachable, InvalidInput
from boardkit.format.inert import one_line, quoted
from boardkit.format.sealing import Blob
from boardkit.storage.files import appearing, explained, sync_folder
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.blobs import Blobs

_MARKER = "boardkit-store"
_FORMS = "A store is a folder, or s3://BUCKET/PREFIX."


def store_address(given: str | os.PathLike[str]) -> str:
    """As an `open` names it."""
    address = os.fspath(given)
    if address.startswith("s3://"):
        return address.rstrip("/")
    if "://" in address or not address or "\0" in address:
        raise InvalidInput(f"{quoted(address)} cannot be a store", _FORMS)
    return os.path.abspath(os.path.expanduser(address))


def open_store(named: str, is_from_a_file: bool) -> Blobs:
    """Whoever opened a board at a URL must not choose a folder on this machine."""
    override = os.environ.get("BOARDKIT_STORE")
    address = store_address(override or named)
    if address.startswith("s3://"):
        from boardkit.boards.s3.blobs import S3Blobs

        return S3Blobs(address)
    if not (override or (is_from_a_file and os.path.isabs(named))):
        raise InvalidInput(
            f"the board's store is the folder {quoted(named)}, and a board at a URL cannot lead to"
            " a folder",
            "Set BOARDKIT_STORE to where that folder is on this machine.",
        )
    return FolderBlobs(Path(address))


class FolderBlobs(Blobs):
    """A folder without its marker is an outage: it may be where a disk is not mounted."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.shown = folder, one_line(str(folder))

    def create(self) -> Flow[None]:
        with explained(f"make the store {self.shown}"):
            yield from call(partial(self._folder.mkdir, parents=True, exist_ok=True))
            yield from call((self._folder / _MARKER).touch)

    def get(self, blobs: Sequence[Blob]) -> Flow[list[bytes | None]]:
        return call(lambda: list(map(self._get, blobs)))

    def put(self, blobs: Mapping[str, bytes]) -> Flow[None]:
        return call(partial(self._put, blobs))

    def delete(self, names: Sequence[str]) -> Flow[None]:
        return call(partial(self._delete, set(names)))

    def _get(self, blob: Blob) -> bytes | None:
        with (
            self._explained("read"),
            suppress(FileNotFoundError),
            open(self._folder / blob.name, "rb") as file,
        ):
            return file.read(blob.size_bytes + 1)
        return None

    def _put(self, blobs: Mapping[str, bytes]) -> None:
        with self._explained("write to"):
            for name, data in blobs.items():
                with appearing(self._folder / name, 0o666) as file:
                    file.write(data)
            sync_folder(self._folder)

    def _delete(self, names: set[str]) -> None:
        with self._explained("delete from"):
            for each in os.listdir(self._folder):
                # A writer that was killed leaves `.NAME.….tmp`.
                if each.lstrip(".").partition(".")[0] in names:
                    (self._folder / each).unlink(missing_ok=True)
            sync_folder(self._folder)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        cause = f"it is missing, or lacks the file {_MARKER} that `init` made there"
        try:
            if (self._folder / _MARKER).exists():
                yield
                return
        except OSError as error:
            cause = str(error.strerror)
        raise BoardUnreachable(
            f"cannot {verb} the store {self.shown}: {cause}",
            "If it is elsewhere on this machine, set BOARDKIT_STORE.",
        )

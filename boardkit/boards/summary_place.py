"""What a summary's keepers have in common."""

from abc import ABC, abstractmethod
from tempfile import TemporaryFile
from typing import IO

from boardkit.limits import MIB
from boardkit.sync.adapter import Service
from boardkit.sync.effects import Flow


class SummaryPlace(Service, ABC):
    is_writable = True

    @abstractmethod
    def get(self, most: int) -> Flow[IO[bytes] | None]:
        """A copy of at least its first so many bytes, or None if nothing is there."""

    def put(self, file: IO[bytes]) -> Flow[None]:
        """As a whole, or not at all."""
        raise NotImplementedError


def copied(source: IO[bytes], most: int) -> IO[bytes]:
    copy = TemporaryFile()  # noqa: SIM115
    try:
        while piece := source.read(min(MIB, most - copy.tell())):
            copy.write(piece)
    except BaseException:
        copy.close()
        raise
    copy.seek(0)
    return copy

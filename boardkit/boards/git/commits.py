"""How a board lies on its branch: each append is one commit, numbered, with one file."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from boardkit.errors import LimitExceeded
from boardkit.limits import GIT_APPEND_BYTES

_FILE = "boardkit.txt"
# No board text goes in the message, where a forge would act on it.
_MESSAGE = "boardkit append {}\n\n[skip ci]\n"
_COMMIT = re.compile(
    rb"tree \w+\n(?:parent (\w+)\n)?author .*\ncommitter .* ([0-9]{1,12}) \S+\n(?:.+\n)*"
    rb"\nboardkit append ([1-9][0-9]{0,11})\n"
)


class Commit(NamedTuple):
    id: str
    parent: str | None
    number: int
    time: int
    text: bytes


class NotABoard(Exception):
    pass


def for_fast_import(new: Commit) -> bytes:
    """That then prints the commit's id."""
    message = _MESSAGE.format(new.number)
    commands = [
        f"commit refs/ours\nmark :1\ncommitter boardkit <boardkit@invalid> {new.time} +0000\n",
        f"data {len(message)}\n{message}",
        f"from {new.parent}\n" if new.parent else "",
        f"M 100644 inline {_FILE}\ndata {len(new.text)}\n",
    ]
    return "".join(commands).encode() + new.text + b"\n\nget-mark :1\n"


def for_cat_file(ids: list[str]) -> bytes:
    return "".join(f"{each}\n{each}^{{tree}}\n{each}:{_FILE}\n" for each in ids).encode()


def from_cat_file(count: int, output: bytes) -> Iterator[Commit]:
    stream = BytesIO(output)

    def take(kind: bytes) -> tuple[str, bytes]:
        match stream.readline().split():
            case [name, found, size] if found == kind:
                return name.decode(), stream.read(int(size) + 1)[:-1]
        raise NotABoard

    for _number in range(count):
        (each, heading), (_, tree), (_, text) = take(b"commit"), take(b"tree"), take(b"blob")
        commit = _COMMIT.match(heading)
        if not commit or tree[: -len(each) // 2] != f"100644 {_FILE}\0".encode():
            raise NotABoard
        if len(text) > GIT_APPEND_BYTES:
            raise LimitExceeded(f"commit {each} is over the limit of {GIT_APPEND_BYTES:,} bytes")
        parent = commit[1].decode() if commit[1] else None
        yield Commit(each, parent, int(commit[3]), int(commit[2]), text)

"""Turn a text that lists the newest first into the board's own order."""

import os
from collections.abc import Iterator
from typing import IO

from boardkit.format.frames import START, Frame, parse_frame
from boardkit.limits import CANDIDATE_CHARS, MIB

_START = START.encode()
_CANDIDATE_BYTES = 4 * CANDIDATE_CHARS
_FRAMES_IN_A_POST = 256


def oldest_first(file: IO[bytes], *, in_posts: bool) -> Iterator[bytes]:
    """The candidates from last to first. The frames of one append keep their order.

    in_posts: the text has a blank line between posts, as it does from HTML and JSON.
    """
    post: list[bytes] = []
    below: Frame | None = None
    with file:
        for rest in _backwards(file):
            frame = parse_frame(rest.decode(errors="replace"))
            together = frame and below and _in_one_append(frame, below, in_posts and _runs_on(rest))
            if post and (not together or len(post) == _FRAMES_IN_A_POST):
                yield b"".join(reversed(post))
                post = []
            post.append(_START + rest.rstrip(b"\r\n") + b"\n")
            below = frame
    yield b"".join(reversed(post))


def _runs_on(rest: bytes) -> bool:
    return rest.rpartition(b"]")[2] in (b"", b" ", b"\n", b"\r\n")


def _in_one_append(upper: Frame, lower: Frame, same_post: bool) -> bool:
    if (upper.key, upper.seen_root) != (lower.key, lower.seen_root):
        return False
    if (upper.id, upper.at) == (lower.id, lower.at):
        return same_post and upper.part < lower.part
    return same_post and upper.at_ms <= lower.at_ms


def _backwards(file: IO[bytes]) -> Iterator[bytes]:
    """What follows each START, from the last one up."""
    end, carried = file.seek(0, os.SEEK_END), b""
    while end:
        start = file.seek(max(0, end - MIB))
        carried, *candidates = (file.read(end - start) + carried).split(_START)
        carried, end = carried[:_CANDIDATE_BYTES], start
        yield from reversed(candidates)

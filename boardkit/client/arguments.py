"""What callers give, as the flows want it."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.writer import several
from boardkit.limits import STORED_BYTES
from boardkit.storage.public_keys import KeyLike, key_or_name
from boardkit.storage.textfiles import read_bytes
from boardkit.sync.write.posts import Post
from boardkit.work.manage import NewTask

FileLike = str | os.PathLike[str] | tuple[str, bytes]
_HEAD = re.compile(r"(0|[1-9][0-9]{0,14}):([0-9a-f]{64})")


def who(key: KeyLike | None) -> str | None:
    return None if key is None else key_or_name(key)


def keys(given: KeyLike | Iterable[KeyLike]) -> list[str]:
    each = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return list(map(key_or_name, each))


def own_claim(task: str, claim: str | None) -> str | None:
    """The claim that was named; or else BOARDKIT_CLAIM, unless that is for another task."""
    is_this_task = os.environ.get("BOARDKIT_TASK", task) == task
    return claim or (is_this_task and os.environ.get("BOARDKIT_CLAIM")) or None


def with_keys(tasks: Iterable[NewTask | str]) -> list[NewTask]:
    wanted = (NewTask(each) if isinstance(each, str) else each for each in several(tasks))
    return [
        replace(each, assignee=who(each.assignee), approvers=keys(each.approvers))
        for each in wanted
    ]


def addressed(post: Post | str) -> Post | str:
    return replace(post, to=keys(post.to)) if isinstance(post, Post) and post.to else post


def labels(given: str | Iterable[str]) -> frozenset[str]:
    return frozenset(several(given))


def attachment(file: FileLike | None) -> tuple[str, bytes] | None:
    if isinstance(file, str | os.PathLike):
        return os.path.basename(file), read_bytes(file, "the file", STORED_BYTES)
    if not isinstance(file, tuple | None):
        raise InvalidInput("a file is given as its path, or as (name, bytes)")
    return file


def blind_head(blind: bool | str) -> bool | Head:
    if isinstance(blind, bool):
        return blind
    match = _HEAD.fullmatch(blind.strip())
    if match is None:
        raise InvalidInput(f"{quoted(blind)} is not a head, which is written SIZE:ROOT")
    return Head(int(match[1]), match[2])

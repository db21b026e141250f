"""A place among posts that a service lists by their times, as forges and ntfy do.

A post can land ahead of one that was seen. So each read asks again for the last half minute, and
checks it against the cursor.
"""

import re
from dataclasses import dataclass
from hashlib import sha256
from itertools import takewhile
from typing import NamedTuple

from boardkit.sync.adapter import SETTLED_AGE_FACTOR, CursorLost, Page

_OVERLAP_SECONDS = 30
_CURSOR = re.compile(r"([0-9]{1,11}):([0-9]{1,9}):([0-9]{1,12}):([0-9a-f]{16})")


class Post(NamedTuple):
    #: In whole seconds since 1970, by the board's clock.
    created: int
    text: bytes


def _digest(posts: list[Post]) -> str:
    return sha256(b"".join(each.text for each in posts)).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Place:
    #: The time to list from, and how many of the posts from then on have been read.
    since: int = 0
    known: int = 0
    #: How many have been read in all.
    total: int = 0
    digest: str = _digest([])

    @classmethod
    def of(cls, cursor: str | None) -> "Place":
        if cursor is None:
            return cls()
        if (parts := _CURSOR.fullmatch(cursor)) is None:
            raise CursorLost
        return cls(int(parts[1]), int(parts[2]), int(parts[3]), parts[4])

    def page(self, posts: list[Post], at_tail: bool, now: float | None, settle: float) -> Page:
        """What is new among the posts from `since` on. `now` is by the board's clock."""
        if len(posts) < self.known or _digest(posts[: self.known]) != self.digest:
            raise CursorLost
        page = self._through(posts, at_tail)
        if settle and now is not None:
            latest = now - SETTLED_AGE_FACTOR * settle - 1
            if old := list(takewhile(lambda post: post.created < latest, posts[self.known :])):
                page.settled = self._through(posts[: self.known] + old, False)
        return page

    def _through(self, posts: list[Post], at_tail: bool) -> Page:
        since = max([self.since, *(each.created - _OVERLAP_SECONDS for each in posts)])
        recent, new = [each for each in posts if each.created >= since], posts[self.known :]
        cursor = f"{since}:{len(recent)}:{self.total + len(new)}:{_digest(recent)}"
        return Page([each.text for each in new], cursor, at_tail)

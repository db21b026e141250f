"""Finds the rows of a list by anything that their pages show."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from boardkit.format.payloads import Payload
from boardkit.server.wall.posts import Post
from boardkit.server.wall.state import Wall
from boardkit.server.wall.tasks import Tasks
from boardkit.state.entries import Entry
from boardkit.state.members import in_order
from boardkit.state.terms import addressees
from boardkit.state.why import need_in_words
from boardkit.views.html.markup import as_written
from boardkit.views.signed import json_text

# A shorter search, such as 404, would be found by chance in many keys and times.
_DISTINCT_CHARS = 5
_SPACE = re.compile("[ \t\r\n\xa0]+")
_UNSEEN = re.compile("[\\\\\xad\u061c\u200b-\u200f\u202a-\u202c\u2060\u2066-\u2069]")
_LINE_END = re.compile(r"\\[nr]|(\\\\)")


def _folded(text: str) -> str:
    """Without case, layout and escapes, in which what is typed may differ from what is shown."""
    return unicodedata.normalize(
        "NFC", _UNSEEN.sub("", as_written(_SPACE.sub("", text))).casefold()
    )


class Search:
    def __init__(self, wall: Wall, tasks: Tasks, wanted: str) -> None:
        self._wall, self._tasks, self._wanted = wall, tasks, _folded(wanted)
        self._is_distinct = len(self._wanted) >= _DISTINCT_CHARS

    def finds(self, texts: Iterable[str]) -> bool:
        return any(self._wanted in _folded(each) for each in texts)

    def post(self, post: Post) -> Iterator[str]:
        entry = self._wall.as_signed(post.index)
        yield from (post.thread, (entry.body.get("file") or {}).get("name", ""))
        yield from [f"#{post.index}"] * self._wanted.startswith("#")
        yield from self._entry(entry, ("text", "data"))
        for key in addressees(entry.body):
            yield from self._key(key, "to ")

    def task(self, label: str) -> Iterator[str]:
        why, task = self._tasks.why(label), self._wall.tasks.get(label)
        yield from (label, why.status, why.text, *self._tasks.denials(label))
        if task:
            yield from (*task.after, *map(need_in_words, task.needs))
            for key in filter(None, (*task.approvers, task.assignee)):
                yield from self._key(key)
        for entry in self._wall.history.of_task(label):
            yield from self._entry(self._wall.as_signed(entry.index), Payload._fields)

    def lock(self, label: str) -> Iterator[str]:
        is_held = self._wall.running_locks.get(label)
        yield self._tasks.locks[label] + (self._tasks.lock(label) if is_held else ", free")

    def member(self, key: str) -> Iterator[str]:
        yield from self._key(key)
        yield ", ".join(in_order(self._wall.members.scopes(key))) or self._wall.lack_of_scope(key)

    def _entry(self, entry: Entry, fields: Iterable[str]) -> Iterator[str]:
        for value in (entry.body[name] for name in fields if name in entry.body):
            yield _LINE_END.sub(r"\1", json_text(value))
        yield from self._key(entry.key)
        yield from (entry.at, entry.id) if self._is_distinct else ()

    def _key(self, key: str, lead: str = "") -> Iterator[str]:
        name = self._wall.name(key) or ""
        yield lead + name
        yield from (f"{lead}{name} {key}", self._wall.who(key)) if self._is_distinct else ()

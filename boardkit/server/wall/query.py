"""Which part of a wall was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

from boardkit.server.refusal import Refusal
from boardkit.state.status import TONES

TABS = {
    "latest": "Posts",
    "threads": "Threads",
    "tasks": "Tasks",
    "authors": "Members",
    "findings": "Findings",
    "unsigned": "Unsigned text",
}


@dataclass(frozen=True, slots=True)
class View:
    #: None leaves the choice to the wall.
    tab: str | None
    #: A thread's number, a post's index, and that of a post whose file is wanted; or 0.
    thread: int
    post: int
    file: int
    task: str | None
    status: str | None
    search: str
    page: int

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        thread, post, file, page = (_number(query, n) for n in ("thread", "post", "file", "page"))
        tab, task, status = (query.get(name) for name in ("view", "task", "status"))
        if tab not in (None, *TABS):
            raise Refusal(400, f"view must be one of {', '.join(TABS)}, check or raw.")
        if status not in (None, *TONES):
            raise Refusal(400, f"status must be one of {', '.join(TONES)}.")
        if thread or post:
            tab, task = "threads", None
        elif status or task is not None:
            tab = "tasks"
        return cls(tab, thread, post, file, task, status, query.get("q", "").strip(), page or 1)

    def fields(self) -> dict[str, object]:
        """What a search or a turn of the page keeps."""
        if self.thread or self.task is not None:
            return {"thread": self.thread} if self.thread else {"task": self.task}
        return {"status": self.status} if self.status else {"view": self.tab}

    def link(self, page: int) -> str:
        search = {"q": self.search} if self.search else {}
        return "?" + urlencode({**self.fields(), **search, "page": page})


def _number(query: Mapping[str, str], name: str) -> int:
    text = query.get(name)
    if text is None:
        return 0
    if not (text.isascii() and text.isdecimal() and len(text) < 16 and int(text)):
        raise Refusal(400, f"{name} must be a whole number, 1 or more.")
    return int(text)

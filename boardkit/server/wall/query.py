"""Which part of a wall was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

from boardkit.format.frames import KEY
from boardkit.server.refusal import Refusal
from boardkit.state.status import TONES

TABS = {
    "latest": "Posts",
    "threads": "Threads",
    "tasks": "Tasks",
    "locks": "Locks",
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
    #: Only the tasks that wait for this key's answer.
    approver: str | None
    search: str
    page: int

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        thread, post, file, page = (_number(query, n) for n in ("thread", "post", "file", "page"))
        tab, task, status, approver = map(query.get, ("view", "task", "status", "approver"))
        if tab not in (None, *TABS):
            raise Refusal(400, f"view must be one of {', '.join(TABS)}, check or raw.")
        if status not in (None, *TONES):
            raise Refusal(400, f"status must be one of {', '.join(TONES)}.")
        if approver is not None and not KEY.fullmatch(approver):
            raise Refusal(400, "approver must be a key, in 64 hex digits.")
        if thread or post:
            tab, task = "threads", None
        elif status or approver or task is not None:
            tab = "tasks"
        search = query.get("q", "").strip()
        return cls(tab, thread, post, file, task, status, approver, search, page or 1)

    def fields(self) -> dict[str, object]:
        """What a search or a turn of the page keeps."""
        if self.thread or self.task is not None:
            return {"thread": self.thread} if self.thread else {"task": self.task}
        filters: dict[str, object] = {"status": self.status, "approver": self.approver}
        return {name: each for name, each in filters.items() if each} or {"view": self.tab}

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

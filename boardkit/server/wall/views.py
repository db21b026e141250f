"""A wall's HTML, and the files in its posts."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from boardkit.client.driver import SystemHost
from boardkit.format.calls import DIGESTS
from boardkit.format.inert import gist, one_line
from boardkit.format.kinds import EVERYONE
from boardkit.format.payloads import Sealed
from boardkit.format.times import format_time
from boardkit.limits import MIB, WALL_BYTES
from boardkit.server.refusal import Refusal
from boardkit.server.wall import values
from boardkit.server.wall.query import TABS, View
from boardkit.server.wall.search import Search
from boardkit.server.wall.state import Wall
from boardkit.server.wall.tasks import Tasks
from boardkit.state.members import in_order
from boardkit.state.status import TONES
from boardkit.state.terms import addressees
from boardkit.state.why import closing_entry, need_in_words, next_try
from boardkit.views.html import markup
from boardkit.views.signed import json_text

_STYLE = markup.style("page.css", "wall.css")
POLICY = markup.security_policy(_STYLE, forms="'self'") + "; frame-ancestors 'none'"
_PAGE_ROWS = 50
_FOR_TEMPLATES = {
    "addressees": addressees,
    "closing_entry": closing_entry,
    "digests": DIGESTS,
    "format_time": format_time,
    "gist": gist,
    "in_order": in_order,
    "is_sealed": lambda value: isinstance(value, Sealed),
    "json_text": json_text,
    "need_in_words": need_in_words,
    "next_try": next_try,
    "style": _STYLE,
    "tones": TONES,
    "values": values,
}


class Place(NamedTuple):
    """Where the board is, and how many bytes it has."""

    name: str
    url: str
    size_bytes: int


def render(wall: Wall, view: View, place: Place) -> str:
    whole = wall.offset.position >= place.size_bytes
    move = wall.route.moves[-1] if wall.route.moves else None
    # This place cannot know how things went on, so its clock stops at the move.
    tasks = Tasks(wall, wall.history[move.index].at_ms if move else SystemHost().now_ms())
    is_all = whole and not wall.route.is_skipping
    groups = wall.findings(as_it_ends=is_all)
    counts: Counter[str] = Counter()
    for group in groups:
        counts[group.first[0].severity] += group.total
    if missing := _missing(wall, tasks, view):
        if is_all:
            raise Refusal(404, f"This board has no such {missing}.")
        view = replace(view, thread=0, post=0, task=None)
    view = _with_tab(wall, tasks, view)
    rows = _rows(wall, tasks, view)
    pages = max(1, -(-len(rows) // _PAGE_ROWS))
    post = wall.posts.by_index.get(view.post)
    page = rows.index(post) // _PAGE_ROWS + 1 if post else min(view.page, pages)
    pin = f"#board={wall.opening.board}" if wall.opening.board else ""
    totals = {
        "latest": len(wall.posts.by_index),
        "threads": len(wall.posts.by_thread),
        "tasks": len(tasks.statuses),
        "locks": len(tasks.locks),
        "authors": len(_keys(wall)),
        "findings": counts.total(),
        "unsigned": len(wall.unsigned.passages()),
    }
    template = markup.templates("boardkit.server.wall").get_template("wall.html")
    return template.render(
        _FOR_TEMPLATES,
        name=place.name,
        command=f"boardkit verify '{place.url}{pin}'",
        url=place.url + pin,
        reader=wall,
        missing=missing,
        whole=whole,
        is_all=is_all,
        move=move,
        too_large=wall.offset.position >= WALL_BYTES,
        limit_mib=WALL_BYTES // MIB,
        percent=100 * wall.offset.position // max(1, place.size_bytes),
        counts=counts,
        groups=groups,
        tasks=tasks,
        troubles=tasks.troubles if is_all else {},
        view=view,
        post=post,
        tabs=[
            (tab, words, totals[tab])
            for tab, words in TABS.items()
            if tab != "locks" or tasks.locks
        ],
        total=len(rows),
        rows=rows[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS],
        page=page,
        pages=pages,
    )


def attachment(wall: Wall, index: int) -> tuple[str, bytes]:
    """The name under which to save a post's file, and its content."""
    file = wall.history[index].payload.file if index in wall.posts.by_index else None
    content = values.file_bytes(file) if file else None
    if not file or content is None:
        raise Refusal(404, "This wall has no post with that number and a file that can be read.")
    return re.sub(r"[/\\]", "_", one_line(file["name"], 200)) or "file", content


def _missing(wall: Wall, tasks: Tasks, view: View) -> str | None:
    """What the view names may be in text that is still to be read, or in another place."""
    lacks = {
        "thread": view.thread > len(wall.posts.by_thread),
        "post": view.post and view.post not in wall.posts.by_index,
        "task": view.task is not None and view.task not in tasks,
    }
    return next(filter(lacks.get, lacks), None)


def _with_tab(wall: Wall, tasks: Tasks, view: View) -> View:
    posts = wall.posts.by_index
    if view.post:
        thread = wall.threads.by_label[posts[view.post].thread]
        return replace(view, thread=thread.number, search="")
    if view.task in tasks.locks:
        return replace(view, tab="locks")
    tab = "latest" if posts else "tasks" if tasks.statuses else "locks" if tasks.locks else "latest"
    return replace(view, tab=view.tab or tab)


def _rows(wall: Wall, tasks: Tasks, view: View) -> Sequence[Any]:
    search = Search(wall, tasks, view.search)

    def found(rows: Iterable[Any], texts_of: Callable[[Any], Iterable[str]]) -> list[Any]:
        return [row for row in rows if not view.search or search.finds(texts_of(row))]

    if view.task is not None:
        return [each.index for each in wall.history.of_task(view.task)][::-1]
    if view.thread:
        return found(wall.posts.tree(list(wall.posts.by_thread)[view.thread - 1]), search.post)
    match view.tab:
        case "latest":
            return found(reversed(wall.posts.by_index.values()), search.post)
        case "threads":
            return found(wall.threads.by_label.values(), lambda each: [each.label])[::-1]
        case "tasks":
            return found(tasks.listed(view.status, view.approver), search.task)
        case "locks":
            return found(tasks.locks, search.lock)
        case "authors":
            return found(_keys(wall), search.member)
        case "unsigned":
            return found(reversed(wall.unsigned.passages()), lambda each: [each.text])
    return []


def _keys(wall: Wall) -> list[str]:
    """Each key that has written, or that a grant names."""
    keys = dict.fromkeys([*wall.authors, *wall.members.grants])
    return [key for key in keys if key != EVERYONE]

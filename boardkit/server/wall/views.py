"""A wall's HTML, and the files in its posts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from boardkit.client.driver import SystemHost
from boardkit.format.inert import one_line
from boardkit.format.kinds import EVERYONE
from boardkit.format.times import format_time
from boardkit.limits import MIB, SHOWN_POST_CHARS, WALL_BYTES
from boardkit.server.refusal import Refusal
from boardkit.server.wall import values
from boardkit.server.wall.posts import Post
from boardkit.server.wall.query import TABS, View
from boardkit.server.wall.state import Wall
from boardkit.server.wall.tasks import Tasks
from boardkit.state.members import in_order
from boardkit.state.status import TONES
from boardkit.views.html import markup

_STYLE = markup.style("page.css", "wall.css")
POLICY = markup.security_policy(_STYLE, forms="'self'") + "; frame-ancestors 'none'"
_PAGE_ROWS = 50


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
    view = _with_tab(wall, tasks.statuses, view, whole)
    rows = _rows(wall, tasks, view)
    pages = max(1, -(-len(rows) // _PAGE_ROWS))
    post = wall.posts.by_index.get(view.post)
    page = rows.index(post) // _PAGE_ROWS + 1 if post else min(view.page, pages)
    pin = f"#board={wall.opening.board}" if wall.opening.board else ""
    totals = {
        "latest": len(wall.posts.by_index),
        "threads": len(wall.posts.by_thread),
        "tasks": len(tasks.statuses),
        "authors": len(_keys(wall)),
        "findings": counts.total(),
        "unsigned": len(wall.unsigned.passages()),
    }
    template = markup.templates("boardkit.server.wall").get_template("wall.html")
    return template.render(
        style=_STYLE,
        name=place.name,
        command=f"boardkit verify '{place.url}{pin}'",
        url=place.url + pin,
        reader=wall,
        entry_at=lambda index: wall.named(wall.history[index]),
        format_time=format_time,
        values=values,
        scopes_of=lambda key: in_order(wall.members.scopes(key)),
        tones=TONES,
        shown_chars=SHOWN_POST_CHARS,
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
        tabs=[(tab, words, totals[tab]) for tab, words in TABS.items()],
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


def _with_tab(wall: Wall, tasks: Mapping[str, str], view: View, whole: bool) -> View:
    """The view with its tab chosen. What it names may be in text that is still to be read."""
    posts = wall.posts
    missing = {
        "thread": view.thread > len(posts.by_thread),
        "post": view.post and view.post not in posts.by_index,
        "task": view.task is not None and view.task not in tasks,
    }
    for noun, is_missing in missing.items():
        if is_missing and whole:
            raise Refusal(404, f"This board has no such {noun}.")
        if is_missing:
            return replace(view, thread=0, post=0, task=None)
    if view.post:
        thread = wall.threads.by_label[posts.by_index[view.post].thread]
        return replace(view, thread=thread.number, search="")
    return replace(view, tab=view.tab or ("tasks" if tasks and not posts.by_index else "latest"))


def _rows(wall: Wall, tasks: Tasks, view: View) -> Sequence[Any]:
    wanted = view.search.lower()
    if view.task is not None:
        return [each.index for each in wall.history.of_task(view.task)][::-1]
    if view.tab == "tasks":
        return tasks.listed(view.status, wanted)
    if view.tab == "authors":
        return _keys(wall)
    if view.thread or view.tab == "latest":
        posts = (
            wall.posts.tree(list(wall.posts.by_thread)[view.thread - 1])
            if view.thread
            else reversed(wall.posts.by_index.values())
        )
        return [post for post in posts if not wanted or wanted in _search_text(wall, post)]
    oldest_first: Mapping[str | None, Any] = {
        "threads": wall.threads.by_label.values(),
        "unsigned": wall.unsigned.passages(),
    }
    return list(reversed(oldest_first.get(view.tab, ())))


def _keys(wall: Wall) -> list[str]:
    """Each key that has written, or that a grant names."""
    keys = dict.fromkeys([*wall.authors, *wall.members.grants])
    return [key for key in keys if key != EVERYONE]


def _search_text(wall: Wall, post: Post) -> str:
    entry = wall.named(wall.history[post.index])
    said = entry.payload
    parts = (
        post.thread,
        entry.name,
        entry.key[:8],
        said.text,
        said.data,
        said.file and said.file["name"],
    )
    return " ".join(values.compact(each) for each in parts if each is not None).lower()

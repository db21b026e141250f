"""Which part of a wall was asked for, and its HTML."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from boardkit.audit.formats.html.markup import asset, security_policy, templates
from boardkit.limits import MIB, WALL_BYTES
from boardkit.server.refusal import Refusal
from boardkit.server.wall.state import Wall

_STYLE = asset("page.css", "wall.css")
POLICY = f"{security_policy(_STYLE)}; frame-ancestors 'none'"
_TABS = ("latest", "threads", "tasks", "authors", "findings", "unsigned")
_PAGE_ROWS = 50


@dataclass(frozen=True, slots=True)
class View:
    tab: str
    #: A thread's number, or 0.
    thread: int
    page: int

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        thread = _number(query, "thread")
        tab = "threads" if thread else query.get("view", "latest")
        if tab not in _TABS:
            raise Refusal(400, f"view must be one of {', '.join(_TABS)} or raw.")
        return cls(tab, thread, _number(query, "page") or 1)


class Place(NamedTuple):
    """Where the board is, and how many bytes it has."""

    name: str
    url: str
    size_bytes: int


def render(wall: Wall, view: View, place: Place) -> str:
    reader = wall.reader
    whole = wall.offset.position >= place.size_bytes
    groups = wall.findings(as_it_ends=whole)
    counts: Counter[str] = Counter()
    for group in groups:
        counts[group.first[0].severity] += group.total
    rows = _rows(wall, view)
    pages = max(1, -(-len(rows) // _PAGE_ROWS))
    page = min(view.page, pages)
    pin = f"#board={reader.opening.board}" if reader.opening.board else ""
    template = templates("boardkit.server.wall").get_template("wall.html")
    return template.render(
        style=_STYLE,
        name=place.name,
        command=f"boardkit verify '{place.url}{pin}'",
        reader=reader,
        whole=whole,
        too_large=wall.offset.position >= WALL_BYTES,
        limit_mib=WALL_BYTES // MIB,
        percent=100 * wall.offset.position // max(1, place.size_bytes),
        counts=counts,
        groups=groups,
        view=view,
        tabs={
            "latest": len(wall.posts.in_order),
            "threads": len(wall.posts.by_thread),
            "tasks": len(reader.ledger.tasks),
            "authors": len(reader.log.authors),
            "findings": counts.total(),
            "unsigned": len(wall.unsigned.passages()),
        },
        rows=rows[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS],
        page=page,
        pages=pages,
    )


def _rows(wall: Wall, view: View) -> Sequence[Any]:
    reader = wall.reader
    if view.thread:
        labels = list(wall.posts.by_thread)
        if view.thread > len(labels):
            raise Refusal(404, "This board has no thread with that number.")
        return list(wall.posts.tree(labels[view.thread - 1]))
    if view.tab == "authors":
        return list(reader.log.authors.values())
    oldest_first: Mapping[str, Any] = {
        "latest": wall.posts.in_order,
        "threads": reader.threads.by_label.values(),
        "tasks": reader.ledger.tasks.values(),
        "unsigned": wall.unsigned.passages(),
    }
    return list(reversed(oldest_first.get(view.tab, ())))


def _number(query: Mapping[str, str], name: str) -> int:
    text = query.get(name)
    if text is None:
        return 0
    if not (text.isascii() and text.isdecimal() and len(text) < 16 and int(text)):
        raise Refusal(400, f"{name} must be a whole number, 1 or more.")
    return int(text)

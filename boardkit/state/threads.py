"""Posts, in threads (format, section 4)."""

from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass
from typing import TypeVar

from boardkit.format.frames import Frame
from boardkit.format.inert import quoted
from boardkit.state.entries import AcceptedIds, Entry
from boardkit.state.findings import OnFinding, cite, finding, who
from boardkit.state.store import Store

T = TypeVar("T")


@dataclass(slots=True)
class Thread:
    label: str
    #: From 1, in the order of first posts.
    number: int
    posts: int = 0


class Threads:
    def __init__(self, store: Store, accepted: AcceptedIds, report: OnFinding) -> None:
        self.by_label: MutableMapping[str, Thread] = store.table("threads", Thread)
        self._labels = store.series("thread-labels", str)
        self._accepted = accepted
        self._report = report

    def post(self, entry: Entry, frame: Frame) -> Thread:
        label = entry.body["thread"]
        thread = self.by_label.get(label)
        if thread is None:
            self._labels.append(label)
            thread = self.by_label[label] = Thread(label, len(self._labels))
        thread.posts += 1
        if reply_to := entry.body.get("reply_to"):
            parent = self._accepted.find(reply_to["key"], reply_to["id"])
            if parent is None or parent.thread != thread.number:
                message = (
                    f"{who(entry.name, entry.key)} replied to {reply_to['id']},"
                    f" which is no earlier post in {quoted(label)}"
                )
                self._report(finding("orphan-reply", message, cite(frame)))
        return thread


def as_trees(
    items: Iterable[T], name_of: Callable[[T], Hashable], parent_of: Callable[[T], Hashable]
) -> Iterator[tuple[int, T]]:
    """Each item with its depth, followed by its children. A chain can be too deep for recursion.

    An item whose parent is not among the earlier ones stands at the top level.
    """
    roots: list[T] = []
    children: dict[Hashable, list[T]] = {}
    for item in items:
        children.get(parent_of(item), roots).append(item)
        children[name_of(item)] = []
    stack = [(0, item) for item in reversed(roots)]
    while stack:
        depth, item = stack.pop()
        yield depth, item
        stack.extend((depth + 1, child) for child in reversed(children[name_of(item)]))


def reply_trees(posts: Iterable[Entry]) -> Iterator[tuple[int, Entry]]:
    """One thread's posts, given in log order, each with its depth and followed by its replies."""
    return as_trees(posts, lambda post: (post.key, post.id), _answered)


def _answered(post: Entry) -> tuple[str, str] | None:
    reply_to = post.body.get("reply_to")
    return (reply_to["key"], reply_to["id"]) if reply_to else None

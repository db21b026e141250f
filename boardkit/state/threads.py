"""Posts, in threads (format, section 4)."""

from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass

from boardkit.format.frames import Frame
from boardkit.format.inert import quoted
from boardkit.state.entries import AcceptedIds, Entry
from boardkit.state.findings import OnFinding, cite, finding, who
from boardkit.state.store import Store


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


def reply_trees(posts: Iterable[Entry]) -> Iterator[tuple[int, Entry]]:
    """One thread's posts, given in log order, each with its depth and followed by its replies.

    A post whose parent is not among them stands at the top level.
    """
    roots: list[Entry] = []
    replies: dict[tuple[str, str], list[Entry]] = {}
    for post in posts:
        reply_to = post.body.get("reply_to")
        siblings = replies.get((reply_to["key"], reply_to["id"]), roots) if reply_to else roots
        siblings.append(post)
        replies[post.key, post.id] = []
    stack = [(0, post) for post in reversed(roots)]
    while stack:
        depth, post = stack.pop()
        yield depth, post
        stack.extend((depth + 1, reply) for reply in reversed(replies[post.key, post.id]))

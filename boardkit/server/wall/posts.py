"""Where each post hangs, and the order in which a thread is read."""

from collections.abc import Iterator
from dataclasses import dataclass
from sys import intern

from boardkit.state.entries import Entry
from boardkit.state.state import State
from boardkit.state.threads import as_trees


@dataclass(slots=True)
class Post:
    index: int
    thread: str
    #: The index of the post that it hangs under.
    parent: int | None
    depth: int


class Posts:
    def __init__(self, state: State) -> None:
        self.by_index: dict[int, Post] = {}
        self.by_thread: dict[str, list[Post]] = {}
        self._state = state

    def add(self, entry: Entry) -> None:
        thread, reply_to = intern(entry.body["thread"]), entry.body.get("reply_to")
        named = self._state.find(reply_to["key"], reply_to["id"]) if reply_to else None
        parent = self.by_index.get(named.index) if named else None
        if parent and parent.thread == thread:
            post = Post(entry.index, thread, parent.index, parent.depth + 1)
        else:
            post = Post(entry.index, thread, None, 0)
        self.by_index[entry.index] = post
        self.by_thread.setdefault(thread, []).append(post)

    def tree(self, thread: str) -> Iterator[Post]:
        """Each post, followed by its replies."""
        trees = as_trees(self.by_thread[thread], lambda post: post.index, lambda post: post.parent)
        return (post for _, post in trees)

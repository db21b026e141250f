"""Runs the real reader, and holds what it concludes against the model."""

from collections import Counter

from boardkit.state.state import State
from boardkit.state.threads import reply_trees
from core.model import Model
from support.walls import key_of

ABOUT_THE_BOARD = {"no-board", "history-mismatch"}
ABOUT_A_KEY = {"future-time", "incomplete-entry"}
ABOUT_A_TASK = {"blocked", "in-doubt"}


class Reading:
    """A reader that has been fed `pieces`, with all that it reported."""

    def __init__(self, pieces, now_ms, pinned=None, **options):
        self.findings, self.entries, self.frames = [], [], []
        self.reader = State(
            pinned,
            on_finding=self.findings.append,
            on_entry=self.entries.append,
            on_frame=lambda frame, index: self.frames.append((index, frame.hash)),
            **options,
        )
        self.reader.feed_all(pieces)
        self.findings += self.reader.standing_findings(now_ms)
        self.tasks = self.reader.tasks

    @property
    def codes(self):
        return [each.code for each in self.findings for _ in range(each.count)]

    def only(self, code):
        (found,) = [each for each in self.findings if each.code == code]
        return found

    def scopes(self, author):
        return set(self.reader.members.scopes(key_of(author)))

    def verdict(self):
        """In the shape of the conformance boards' expected.json."""
        reader = self.reader
        return {
            "ok": all(each.severity != "error" for each in self.findings),
            "board": reader.opening.board,
            "head": {"size": reader.head.size, "root": reader.head.root},
            "witnessed": reader.witnessing.witnessed,
            "findings": dict(Counter(self.codes)),
            "tasks": {
                label: {
                    name: getattr(task, name)
                    for name in ("state", "attempt", "assignee", "checkpoint")
                }
                for label, task in self.tasks.items()
            },
            "threads": {label: each.posts for label, each in reader.threads.by_label.items()},
        }


def read(wall, pinned=None):
    """Read a wall at its own clock. The model has to agree, so each scenario tests it too."""
    reading = Reading([wall.data], wall.now_ms, pinned)
    assert_agrees(reading, Model(wall.data, wall.now_ms, pinned))
    return reading


def read_alone(wall, pinned=None):
    """For sections 7 to 10, which the model does not know."""
    return Reading([wall.data], wall.now_ms, pinned)


def is_due(wall, label="t"):
    """Whether an honest agent may claim the task, at the wall's own clock."""
    state = read_alone(wall).reader
    return state.is_due(state.tasks[label], wall.now_ms)


def disagreeing(wall):
    """A `seen` of the log's present size, from another history."""
    return f"{wall.size}:{'0' * 64}"


def in_random_pieces(data, random, largest):
    start = 0
    while start < len(data):
        size = random.randint(1, largest)
        yield data[start : start + size]
        start += size


def assert_agrees(reading, model):
    ours, models = _conclusions(reading), _model_conclusions(model)
    for topic in models:
        assert ours[topic] == models[topic], (topic, ours[topic], models[topic])


def _subject(finding):
    if finding.code in ABOUT_THE_BOARD:
        return None
    if finding.code in ABOUT_A_KEY:
        return finding.key
    return finding.task if finding.code in ABOUT_A_TASK else finding.line


def _conclusions(reading):
    reader = reading.reader
    posts = [entry for entry in reading.entries if entry.kind == "post"]
    threads = [[p for p in posts if p.body["thread"] == label] for label in reader.threads.by_label]
    keys = reader.authors
    return {
        "board": reader.opening.board,
        "log": reading.frames,
        "head": (reader.head.size, reader.head.root),
        "witnessed": reader.witnessing.witnessed,
        "disagreeing": {key for key in keys if keys[key].disagrees},
        "entries": [
            (e.index, e.kind, e.id, e.key, e.at_ms, e.seen, e.agrees, repr(e.body), e.effective)
            for e in reading.entries
        ],
        "findings": Counter(
            (each.code, _subject(each)) for each in reading.findings for _ in range(each.count)
        ),
        "noise": {(each.code, each.line) for each in reading.findings if each.noise},
        "scopes": {key: set(reader.members.scopes(key)) for key in keys},
        "threads": {label: thread.posts for label, thread in reader.threads.by_label.items()},
        "depths": {post.index: depth for each in threads for depth, post in reply_trees(each)},
        "tasks": {
            label: (t.state, t.attempt, t.tries, t.assignee, repr(t.checkpoint), t.until_ms)
            for label, t in reading.tasks.items()
        },
    }


def _model_conclusions(model):
    size = len(model.log)
    depths = {}
    for post, parent in model.posts:
        depths[post.index] = depths[parent.index] + 1 if parent else 0
    return {
        "board": model.board,
        "log": [(frame.index, frame.hash) for frame in model.log],
        "head": (size, model.root(size)),
        "witnessed": model.witnessed,
        "disagreeing": {frame.key for frame in model.log if not frame.agrees},
        "entries": [
            (e.index, e.kind, e.id, e.key, e.at, e.size, e.agrees, repr(e.body), e.effective)
            for e in model.accepted
        ],
        "findings": Counter(model.findings),
        "noise": model.noise,
        "scopes": {frame.key: model.scopes_at(frame.key, size) for frame in model.log},
        "threads": dict(Counter(post.body["thread"] for post, _ in model.posts)),
        "depths": depths,
        "tasks": {
            label: (t.state, t.attempt, t.tries, t.assignee, repr(t.checkpoint), t.until or 0)
            for label, t in model.tasks.items()
        },
    }

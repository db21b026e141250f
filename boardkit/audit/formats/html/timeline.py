"""Turns entries into the marks and the lease bars that assets/timeline.js draws."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from boardkit.core.entries import Entry
from boardkit.core.ledger import TASK_KINDS

NONE = -1
_PLAIN = {"task": "added", "renew": "renew", "release": "release", "resolve": "resolve"}


class Mark(NamedTuple):
    """One entry. Agents, tasks and other marks are given by their numbers."""

    position: int
    line: int
    at_ms: int
    agent: int
    shape: str
    task: int
    #: For a steal, the agent that was robbed; for a second `done`, the mark of the first.
    other: int
    #: A receipt with no claim of its own. The other half of a double may well be honest.
    at_fault: bool


@dataclass(slots=True)
class Bar:
    """A claim that won. Its ends, and its holder's last sign of life, are marks."""

    task: int
    start: int
    renewed: int
    lease_ms: int
    until_ms: int
    end: int = NONE
    #: "held", or what ended it: "done", "fail", "release", "resolve" or "takeover".
    outcome: str = "held"
    has_done: bool = False


class Timeline:
    def __init__(self) -> None:
        self.marks: list[Mark] = []
        self.bars: list[Bar] = []
        #: Numbers for keys and for labels, in the order in which they appear.
        self.agents: defaultdict[str, int] = defaultdict(count().__next__)
        self.tasks: defaultdict[str, int] = defaultdict(count().__next__)
        self._won: dict[tuple[int, int, str | None], Bar] = {}
        self._running: dict[int, Bar] = {}
        self._first_done: dict[int, int] = {}
        self._tainted: set[int] = set()

    def add(self, entry: Entry) -> None:
        agent, task, other, at_fault = self.agents[entry.key], NONE, NONE, False
        shape = "post" if entry.kind == "post" else "other"
        if entry.kind in TASK_KINDS:
            task = self.tasks[entry.body["task"]]
            shape, other, at_fault = self._describe(entry, agent, task)
            if entry.effective:
                self._follow_lease(entry, agent, task)
        where = (entry.index, entry.line, entry.at_ms, agent)
        self.marks.append(Mark(*where, shape, task, other, at_fault))

    def _describe(self, entry: Entry, agent: int, task: int) -> tuple[str, int, bool]:
        if entry.kind in ("done", "fail"):
            return self._describe_receipt(entry, agent, task)
        if not entry.effective:
            return "lost" if entry.kind == "claim" else "void", NONE, False
        if entry.kind == "steal":
            return "steal", self.agents[entry.body["from"]], False
        return _PLAIN.get(entry.kind, "claim"), NONE, False

    def _describe_receipt(self, entry: Entry, agent: int, task: int) -> tuple[str, int, bool]:
        # A report lists only so many findings, and every double execution must be drawn.
        bar = self._won.get((agent, task, entry.body.get("claim")))
        at_fault = bar is None
        if entry.kind == "done":
            if bar is None or bar.has_done:
                at_fault = True
                self._tainted.add(task)
            else:
                bar.has_done = True
            first = self._first_done.setdefault(task, len(self.marks))
            if first != len(self.marks):
                return "double" if task in self._tainted else "repeat", first, at_fault
        return entry.kind if bar else "unclaimed", NONE, at_fault

    def _follow_lease(self, entry: Entry, agent: int, task: int) -> None:
        mark, kind = len(self.marks), entry.kind
        if kind == "renew":
            bar = self._running[task]
            bar.renewed, bar.until_ms = mark, max(bar.until_ms, entry.at_ms + bar.lease_ms)
        elif ended := self._running.pop(task, None):
            ended.end, ended.outcome = mark, "takeover" if kind == "claim" else kind
        if kind == "release":
            del self._won[agent, task, entry.body["claim"]]
        elif kind == "claim":
            lease_ms = entry.body["lease"] * 1000
            bar = Bar(task, mark, mark, lease_ms, entry.at_ms + lease_ms)
            self._won[agent, task, entry.id] = self._running[task] = bar
            self.bars.append(bar)

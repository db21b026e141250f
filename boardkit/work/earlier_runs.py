"""What the earlier runs of a handler have left on the board for this one to keep to."""

import math
from functools import cached_property
from typing import Any

from boardkit.errors import FinalFailure
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.state.outcomes import Setback
from boardkit.state.remedies import CHANGED_CODE
from boardkit.state.tasks import Task
from boardkit.sync.retries import Deadline
from boardkit.work.agent import Agent
from boardkit.work.lease import LeaseState

#: How long a branch that is busy with something of its own has to reach an earlier run's step.
REACHING_SECONDS = 60.0


class EarlierRuns:
    def __init__(self, agent: Agent, held: LeaseState) -> None:
        self._agent, self._held = agent, held
        #: The waits of this run that ended with no result, since it last added a step.
        self._unrecorded: Body = {}
        self._patience: Deadline | None = None

    def _steps(self) -> list[Task]:
        return self._agent.replica.steps(self._held.latest(self._agent))

    def _is_behind(self, step: Task) -> bool:
        """Whether an earlier run added it, and this one has yet to reach it."""
        held = self._held
        is_unreached = step.index < held.task.won_index and step.label not in held.steps.reached
        return is_unreached and not self._is_waived(step) and not self._is_inner(step)

    def _is_waived(self, step: Task) -> bool:
        if self._held.steps.has_resumed and step.changed_index < self._saved_at:
            return True
        return any(since <= step.index and step.won_index < at for since, at in self._waivers)

    @cached_property
    def _saved_at(self) -> int:
        task = self._held.task
        entries = (
            each for each in self._agent.replica.history.of_task(task.label) if each.effective
        )
        saves = (each.index for each in entries if each.payload.checkpoint is not None)
        return max((index for index in saves if index < task.won_index), default=0)

    @cached_property
    def _waivers(self) -> list[tuple[int, int]]:
        """From where, and in which entry, somebody forced the handler to go another way."""
        tasks = (*(each.task for each in self._held.lineage()), *self._steps())
        entries = (e for task in tasks for e in self._agent.replica.history.of_task(task.label))
        forced = ((each.body.get("diverges"), each.index) for each in entries if each.effective)
        return [(since, at) for since, at in forced if type(since) is int]

    def _is_inner(self, step: Task) -> bool:
        """Whether another step's function made it, so that no replay comes to it."""
        if self._agent.replica.history[step.index].body.get("by_handler"):
            return False
        return any(
            each.won_index < step.index and step.changed_index < each.changed_index
            for each in self._steps()
            if each.attempt and each.label in self._held.steps.reached
        )

    # Changed code.

    @cached_property
    def _unreached(self) -> list[str]:
        return [each.label for each in self._steps()]

    def skipped_step(self) -> Task | None:
        """One that this run has not reached, and in or under which `once` work has started."""
        state, reached = self._agent.replica, self._held.steps.reached
        self._unreached[:] = (label for label in self._unreached if label not in reached)
        for step in map(state.tasks.__getitem__, self._unreached):
            family = (step, *state.family(step))
            if any(e.has_started and not e.movable for e in family) and self._is_behind(step):
                return step
        return None

    def refuse(self, label: str, skipped: Task) -> None:
        held = self._recall_to_the_outermost()
        new = quoted(label.removeprefix(f"{held.task.label}/"))
        old = quoted(skipped.label.removeprefix(f"{skipped.step_of}/"))
        held.steps.cut_by = refusal = FinalFailure(
            f"{CHANGED_CODE}: it would start the new `once` step {new}, and has not reached {old},"
            f" which an earlier run started. Nothing was started. If it was renamed, give it"
            f" was={old}. If it was added, give it new=True. If the handler loops over a set, sort"
            f" that. If {old} was removed, use `task retry --force`"
        )
        held.steps.held_to.append((refusal, skipped.index))
        held.wake()

    def refuse_old_name(self, label: str, renamed: str) -> None:
        """A `new=True` step may be that one in older code, or other work under a freed name."""
        held = self._recall_to_the_outermost()
        held.steps.cut_by = FinalFailure(
            f"{CHANGED_CODE}: the step {quoted(label)} says new=True, but an earlier run renamed it"
            f" to {quoted(renamed)}. If this is older code, retry the task once the deploy is over."
            " If it is other work, give it a name that no step has had"
        )
        held.wake()

    def _recall_to_the_outermost(self) -> LeaseState:
        """A refusal ends the outermost task that replays, so no handler takes it for an outcome."""
        held = self._held
        while held.work.parent and held.task.movable:
            held.recall(CHANGED_CODE)
            held = held.work.parent
        return held

    def went_on_from(self, step: Task) -> bool:
        """Version 0.1.0 raised a step's first error, which its handler may have caught."""
        last = self._agent.replica.history[step.changed_index]
        if last.kind != "fail" or last.sealed or last.payload.error_types is not None:
            return False
        return any(each.index > last.index and self._is_behind(each) for each in self._steps())

    # The log's order.

    @cached_property
    def _finished(self) -> list[Task]:
        ended = (each for each in self._steps() if each.state in ("done", "failed"))
        return sorted(ended, key=lambda each: -each.changed_index)

    def next_outcome(self) -> float:
        """The index of the first that this run has yet to ask for."""
        while self._finished and not self._is_behind(self._finished[-1]):
            self._finished.pop()
            self._patience = None
        return self._finished[-1].changed_index if self._finished else math.inf

    def has_outcome_before(self, index: int) -> bool:
        """One that a busy branch may yet ask for."""
        if self.next_outcome() >= index:
            return False
        self._patience = self._patience or Deadline(self._agent.host, REACHING_SECONDS)
        return bool(self._patience.left)

    # The task that a wait failed on may be tried again, and a replay must not see that.

    def note(self, wait: str, setback: Setback) -> None:
        self._unrecorded[wait] = list(setback)

    def marks(self, by_handler: bool) -> Body:
        """For the entry of a new step."""
        marks = {"by_handler": by_handler, "saw": dict(self._unrecorded)}
        return {name: each for name, each in marks.items() if each}

    def added(self, marks: Body) -> None:
        for wait in marks.get("saw", ()):
            self._unrecorded.pop(wait, None)

    def setback_of(self, wait: str) -> Setback | None:
        """How that wait ended, if it had no result and an earlier run went on from there."""
        match self._seen.get(wait):
            case [str(condition), int(at)] if self._agent.replica.history.get(at):
                return Setback(condition, at)
        return None

    @cached_property
    def _seen(self) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for step in self._steps():
            saw = self._agent.replica.history[step.index].body.get("saw")
            if isinstance(saw, dict) and not any(a <= step.index < b for a, b in self._waivers):
                seen |= saw
        return seen

"""What the earlier runs of a handler have left on the board for this one to keep to."""

from functools import cached_property
from typing import Any

from boardkit.errors import FinalFailure
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.state.outcomes import Setback
from boardkit.state.remedies import CHANGED_CODE
from boardkit.state.tasks import Task
from boardkit.work.agent import Agent
from boardkit.work.lease import LeaseState


class EarlierRuns:
    def __init__(self, agent: Agent, held: LeaseState) -> None:
        self._agent, self._held = agent, held
        #: The waits of this run that ended with no result, since it last added a step.
        self._unrecorded: Body = {}

    def _steps(self) -> list[Task]:
        return self._agent.replica.steps(self._held.latest(self._agent))

    @cached_property
    def _unreached(self) -> list[str]:
        return [each.label for each in self._steps() if not each.movable]

    @cached_property
    def _waived_until(self) -> int:
        """The latest entry in which somebody forced the handler to go another way."""
        history, tasks = self._agent.replica.history, (self._held.task, *self._steps())
        entries = (entry for task in tasks for entry in history.of_task(task.label))
        return max((e.index for e in entries if e.effective and e.body.get("diverges")), default=0)

    def skipped_step(self) -> Task | None:
        """A `once` step that an earlier run started, and that this run has not reached."""
        reached = self._held.steps.reached
        self._unreached[:] = (label for label in self._unreached if label not in reached)
        for step in map(self._agent.replica.tasks.__getitem__, self._unreached):
            is_earlier = step.has_started and step.index < self._held.task.won_index
            if is_earlier and step.won_index > self._waived_until and not self._is_inner(step):
                return step
        return None

    def _is_inner(self, step: Task) -> bool:
        """Whether another step's function made it, so that no replay comes to it."""
        if self._agent.replica.history[step.index].body.get("by_handler"):
            return False
        return any(
            each.won_index < step.index and step.changed_index < each.changed_index
            for each in self._steps()
            if each.attempt and each.label in self._held.steps.reached
        )

    def refusal(self, label: str, skipped: Task) -> FinalFailure:
        new, old = (
            quoted(e.removeprefix(f"{self._held.task.label}/")) for e in (label, skipped.label)
        )
        return FinalFailure(
            f"{CHANGED_CODE}: it would start the new `once` step {new}, and has not reached {old},"
            f" which an earlier run started. Nothing was started. If the step was renamed, give it"
            f" was={old}. If it was added, give it new=True. If the handler loops over a set, sort"
            " that. To start it all the same, run `boardkit task retry --force`"
        )

    # The task that a wait failed on may be tried again, and a replay must not see that.

    def note(self, wait: str, setback: Setback) -> None:
        self._unrecorded[wait] = list(setback)

    def marks(self) -> Body:
        """For the entry of a new step."""
        return {"by_handler": True} | ({"saw": dict(self._unrecorded)} if self._unrecorded else {})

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
            if isinstance(saw, dict) and step.index > self._waived_until:
                seen |= saw
        return seen

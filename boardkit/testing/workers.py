"""A simulated worker: the real `WorkerLoop`, with a handler that only takes time and is counted."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from boardkit.errors import LeaseLost
from boardkit.sync.effects import Flow, Sleep
from boardkit.testing.machines import EXPECTED, Machine, World
from boardkit.work import claim, finish, holding
from boardkit.work.agent import Agent
from boardkit.work.handler import execute
from boardkit.work.lease import LeaseState
from boardkit.work.start import start
from boardkit.work.worker.loop import Settings, WorkerLoop


@dataclass(slots=True)
class Execution:
    """One start of a handler. It is counted here, outside the log."""

    task: str
    worker: str
    key: str
    claim: str
    attempt: int
    started: float
    ended: float | None = None
    #: "done", "failed", "released", "interrupted" by a lost lease, or "killed" with its process.
    outcome: str | None = None


class SimulatedWorker(Machine):
    def __init__(
        self,
        world: World,
        name: str,
        clock_ahead: float,
        twin_of: Machine | None,
        *,
        settings: Settings,
        speed: float,
        until_idle: bool,
        executions: list[Execution],
    ) -> None:
        self._settings, self._until_idle, self._executions = settings, until_idle, executions
        self._speed = speed
        super().__init__(world, name, clock_ahead, twin_of)

    def stop(self) -> None:
        """As SIGTERM."""
        self._world.injected["stops"] += self.alive
        self._shift.stop()

    def restart(self) -> None:
        super().restart()
        self.start()

    def revive(self) -> None:
        """Restart it if it has ended, as a supervisor would."""
        if not self.alive:
            self.restart()

    def start(self) -> None:
        self._shift = WorkerLoop(self.session, self._perform, self._settings)
        self.process.spawn(self._as_main(self._shift.run(self._until_idle)))

    def run_one(self, label: str) -> None:
        """In place of `start`: claim one task by its label, run it if the claim wins, and exit."""

        def flow(session: Agent) -> Flow[None]:
            if held := (yield from claim.claim(session, label, self._settings.lease)):
                with suppress(LeaseLost):
                    yield from start(session, held)
                    yield from execute(session, held, self._perform)

        self.process.spawn(self._as_main(flow(self.session)))

    def _as_main(self, flow: Flow[Any]) -> Flow[None]:
        process = self.process
        with suppress(*EXPECTED):
            yield from flow

        def leave() -> None:
            if process is self.process:
                self._exit()

        # Not from inside this flow, which the exit closes.
        self._world.timeline.after(0, leave)

    def _perform(self, held: LeaseState) -> Flow[str]:
        timeline, task = self._world.timeline, held.task
        run = Execution(task.label, self.name, self.key, held.claim, task.attempt, timeline.now)
        self._executions.append(run)
        try:
            yield from self._follow(held, held.input if isinstance(held.input, dict) else {})
            run.outcome = "released" if held.ending else "done"
        except GeneratorExit:
            run.outcome = "killed"
            raise
        except Exception as error:
            run.outcome = "interrupted" if isinstance(error, LeaseLost) else "failed"
            if not isinstance(error, (LeaseLost, _ScriptedFailure, *EXPECTED)):
                self._world.errors.append(f"{self.name}: a lease raised {error!r}")
            raise
        finally:
            run.ended = timeline.now
        return self.name

    def _follow(self, held: LeaseState, script: Mapping[str, Any]) -> Flow[None]:
        """Do what the task's input says. docs/guides/testing.md lists the fields."""
        session, task = self.session, held.task
        made = session.replica.history.get(task.index)
        if made and made.body.get("for") not in (None, self.key) and self._settings.cold_start:
            yield Sleep(self._settings.cold_start)
        if task.attempt <= script.get("kills", 0):
            self.process.trap(1, self.crash)
        steps = 2 if task.safety == "checkpointed" else 1
        seconds = script.get("seconds", 0) / self._speed / steps
        for step in range(held.checkpoint or 0, steps):
            if script.get("heeds_lease"):
                yield from holding.sleep(session, held, seconds)
            else:
                yield Sleep(seconds)
            if step + 1 < steps:
                yield from holding.save_checkpoint(session, held, step + 1)
        if task.attempt <= script.get("fails", 0):
            raise _ScriptedFailure
        if task.attempt == 1 and task.movable and "hand_to" in script:
            yield from finish.end(session, held, "release", to=script["hand_to"])


class _ScriptedFailure(Exception):
    pass

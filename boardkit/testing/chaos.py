"""`simulate`: one seed makes a fleet, its tasks and a storm of faults, and then a calm."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from itertools import count
from random import Random
from typing import Any

from boardkit.errors import Refused
from boardkit.state.tasks import Safety
from boardkit.sync.effects import Flow, Sleep
from boardkit.sync.outgoing import Receipt
from boardkit.sync.write import grants, outbox
from boardkit.testing.machines import Machine
from boardkit.testing.memory import Faults
from boardkit.testing.simulation import Simulation
from boardkit.testing.workers import SimulatedWorker
from boardkit.work import manage
from boardkit.work.agent import Agent
from boardkit.work.manage import NewTask
from boardkit.work.resolve import resolve
from boardkit.work.worker.loop import Settings

_SAFETIES: tuple[Safety, ...] = ("once", "once", "idempotent", "checkpointed")
_CLOCKS_AHEAD_SECONDS = (0, 0, 0, 3, -3, 40, -40, 600, -600)
_LATE_SECONDS = (0.5, 5, 45)
# Longer than any append can be late, and than a request can be retried.
_LULL_SECONDS = 60
_CALM_SECONDS = 3600


def simulate(seed: int) -> tuple[Simulation, list[str]]:
    """Returns the finished run, and the invariants that it broke. A seed always runs alike."""
    storm = _Storm(seed)
    storm.rage()
    return storm.simulation, storm.calm()


class _Storm:
    def __init__(self, seed: int) -> None:
        random = self._random = Random(f"{seed} storm")
        self._read_seconds = random.choice((0.005, 0.05, 0.78))
        self._members = random.random() < 0.4
        simulation = self.simulation = Simulation(
            seed,
            read_seconds=self._read_seconds,
            members=self._members,
            waits=random.random() < 0.8,
            deduplicates=random.random() < 0.7,
        )
        simulation._world.answers_with_text = seed % 3 == 0
        self._workers: list[SimulatedWorker] = []
        for number in range(random.randint(2, 4)):
            self._add_worker(f"w{number}")
        deputy = Machine(simulation._world, "deputy", random.choice(_CLOCKS_AHEAD_SECONDS))
        self._admins = [simulation._operator, deputy]
        simulation._finish(self._grant(simulation._operator.session, deputy.key, ["admin", "task"]))
        self._labels: list[str] = []
        self._shells = count()
        self._faults = self._draw_faults()

    def rage(self) -> None:
        random, simulation = self._random, self.simulation
        mishaps: list[Callable[[], None]] = [
            self._crash,
            self._crash,
            self._pause,
            self._stop,
            self._step_a_clock,
            self._cut_the_board_off,
            self._race_resolves,
            self._race_grants,
            self._claim_by_name,
        ]
        # Leaving some kinds out of each run lets the rest go deeper.
        mishaps = random.sample(mishaps, random.randint(1, len(mishaps)))
        simulation.board.faults = self._faults
        for _ in range(random.randint(2, 4)):
            self._add_tasks()
            for _ in range(random.randint(1, 4)):
                random.choice(mishaps)()
                simulation.run(random.choice((self._read_seconds, 1, 8)) * random.random() * 2)
            for worker in self._workers:
                if not worker.alive and random.random() < 0.7:
                    worker.restart()

    def calm(self) -> list[str]:
        """The faults stop, and operators do only what the manual asks of them."""
        simulation, operator = self.simulation, self.simulation._operator
        self._faults = simulation.board.faults = Faults()
        for worker in self._workers:
            worker.process.disarm()
        simulation.run(_LULL_SECONDS)
        for admin in self._admins:
            admin.attempt(lambda session: outbox.empty_outbox(session, discard=False))
        simulation.run(_LULL_SECONDS / 4)

        # One key may be gone for good. Its movable tasks must drain with no help.
        staying = {self._workers[0].key} | {each.key for each in self._workers if each.alive}
        gone = next((each.key for each in self._workers if each.key not in staying), None)
        for worker in self._workers:
            if worker.key != gone:
                if "work" not in simulation.board.auditor.members.scopes(worker.key):
                    simulation._finish(self._grant(operator.session, worker.key, ["work"]))
                self._supervise(worker)
        for task in list(simulation.tasks.values()):
            if gone and task.assignee == gone and task.state == "queued" and not task.movable:
                with suppress(Refused):
                    simulation.resolve(task.label, "requeue")
        return simulation.settle(_CALM_SECONDS)

    def _supervise(self, worker: SimulatedWorker) -> None:
        worker.revive()
        self.simulation._timeline.after(5, lambda: self._supervise(worker))

    def _add_worker(self, name: str) -> None:
        random = self._random
        twin = random.choice(self._workers) if self._workers and random.random() < 0.3 else None
        worker = self.simulation.add_worker(
            name,
            speed=random.choice((0.5, 1, 2)),
            clock_ahead=random.choice(_CLOCKS_AHEAD_SECONDS),
            twin_of=twin,
            concurrency=random.choice((1, 1, 3)),
            lease=random.choice((6, 15, 60)),
            grace=random.choice((0, 10)),
            time_limit=random.choice((None, None, 10)),
        )
        self._workers.append(worker)
        self.simulation._world.injected.update(
            twins=twin is not None, skewed_clocks=worker.clock_ahead != 0
        )

    def _draw_faults(self) -> Faults:
        random = self._random
        shares = {each.name: random.choice((0, 0, 0.05, 0.25)) for each in fields(Faults)}
        return Faults(**shares | {"late_seconds": random.choice(_LATE_SECONDS)})

    def _add_tasks(self) -> None:
        random, tasks = self._random, []
        admin = random.choice(self._admins)
        known = list(admin.session.replica.tasks)
        for _ in range(random.randint(1, 3)):
            self._labels.append(f"t{len(self._labels)}")
            script: dict[str, Any] = {
                "seconds": random.choice((0, 0.5, 4, 20)),
                "heeds_lease": random.random() < 0.5,
                "fails": random.choice((0, 0, 0, 1, 3)),
            }
            if random.random() < 0.15:
                script["hand_to"] = self._any_worker().key
            task = NewTask(
                self._labels[-1],
                script,
                random.choice(_SAFETIES),
                assignee=self._any_worker().key if random.random() < 0.4 else None,
                after=[random.choice(known)] if known and random.random() < 0.2 else [],
                priority=random.choice((0, 0, 1)),
                cooldown=random.choice((0, 5, 30)),
            )
            tasks.append(task)
        self._write(admin, lambda session: manage.add_tasks(session, tasks))

    def _crash(self) -> None:
        worker, delay = self._any_worker(), self._random.choice((0.1, 5, None))

        def crash() -> None:
            worker.crash()
            if delay:
                self.simulation._timeline.after(delay, worker.revive)

        self._soon(worker, crash)

    def _pause(self) -> None:
        worker, seconds = self._any_worker(), self._random.choice((2, 20, 50))
        self._soon(worker, lambda: worker.pause(seconds))

    def _stop(self) -> None:
        worker = self._any_worker()
        self._soon(worker, worker.stop)

    def _step_a_clock(self) -> None:
        self._any_worker().clock_ahead = self._random.choice(_CLOCKS_AHEAD_SECONDS[3:])
        self.simulation._world.injected["clock_steps"] += 1

    def _cut_the_board_off(self) -> None:
        board = self.simulation.board
        board.faults = Faults(drop_requests=1)
        self.simulation._world.injected["outages"] += 1
        self.simulation.run(self._random.choice((3, 20, 45)))
        board.faults = self._faults

    def _race_resolves(self) -> None:
        random, label = self._random, self._random.choice(self._labels)
        self.simulation._world.injected["racing_resolves"] += 1
        for admin in self._admins:
            outcome = random.choice(("requeue", "requeue", "cancel", "done"))
            force = random.random() < 0.7
            self._write(
                admin,
                partial(
                    resolve,
                    label=label,
                    outcome=outcome,
                    to=None,
                    reason=None,
                    force=force,
                ),
            )

    def _race_grants(self) -> None:
        key = self._any_worker().key
        self.simulation._world.injected["racing_grants"] += 1
        for admin in self._admins:
            scopes = self._random.choice(([], ["post"], ["work"], ["work", "post"]))
            self._write(admin, partial(self._grant, key=key, scopes=scopes))

    def _claim_by_name(self) -> None:
        """As `boardkit run` does, on several machines at once."""
        label = self._random.choice(self._labels)
        for worker in self._workers:
            shell = SimulatedWorker(
                self.simulation._world,
                f"{worker.name}-shell-{next(self._shells)}",
                worker.clock_ahead,
                worker,
                settings=Settings(lease=15),
                speed=1,
                until_idle=True,
                executions=self.simulation.executions,
            )
            shell.run_one(label)

    def _any_worker(self) -> SimulatedWorker:
        return self._random.choice(self._workers)

    def _soon(self, machine: Machine, action: Callable[[], None]) -> None:
        machine.process.trap(self._random.randint(1, 40), action)

    def _grant(self, session: Agent, key: str, scopes: list[str]) -> Flow[Receipt]:
        return grants.grant(session, key, scopes, True, None)

    def _write(
        self, admin: Machine, write: Callable[[Agent], Flow[Receipt | list[Receipt]]]
    ) -> None:
        delay = self._random.random() * self._read_seconds * 2

        def flow(session: Agent) -> Flow[None]:
            yield Sleep(delay)
            written = yield from write(session)
            self.simulation._receipts += written if isinstance(written, list) else [written]

        admin.attempt(flow)

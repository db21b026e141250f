"""The scene in which a board's operator shows each machine whatever it likes."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from boardkit.format.bodies import Body
from boardkit.sync.effects import Flow
from boardkit.sync.write.open import init
from boardkit.testing.machines import Machine
from boardkit.testing.memory import Faults
from boardkit.work.agent import Agent
from simulation.scenes.scene import TASK, Scene
from simulation.scenes.shifting import ShiftingBoard


class Forks(Scene):
    """An operator keeps every frame, and shows each machine any arrangement of them."""

    #: How many guards there are, and their quorum.
    choices: tuple[tuple[int, int], ...] = ((1, 1), (3, 2), (3, 2), (3, 3), (4, 3))

    def play(self) -> Iterator[str]:
        random, world = self.random, self.world
        count, quorum = random.choice(self.choices)
        world.timeout, self.lease = 8, 2
        guards = [self._open_guard(number) for number in range(count)]
        self.open(self._guarding(quorum) if count else None)
        self._rearrange(self.board, lambda view: setattr(world, "board", view), may_splice=True)
        liars = random.sample(range(count), max(0, 2 * quorum - count - 1))
        for number, (address, guard) in enumerate(zip(list(world.guards), guards, strict=True)):
            if number in liars:
                world.injected["lying_guards"] += 1
                self._rearrange(guard, partial(world.guards.__setitem__, address), may_splice=False)
        for number in range(random.randint(2, 5)):
            for guard in guards:
                guard.faults = Faults(drop_requests=random.random() < 0.05)
            machine = Machine(world, f"m{number}")
            flow = self.try_task(machine, random.uniform(0, 4 * self.trip))
            if is_stopped := random.random() < (0.2 if number else 0.7):
                # Before its guards have its start, or between that and its work.
                step = random.randint(*random.choice(((5, 16), (16, 16 + 8 * count))))
                stop = random.choice((machine.crash, machine.crash, partial(machine.cancel, flow)))
                machine.process.trap(step, stop)
            if random.random() < 0.7:
                self.finish()
                if not machine.alive:
                    self._send_the_admin(number, world.board(machine.name).appends)
                is_calm = not (number or is_stopped or any(g.faults.drop_requests for g in guards))
                if is_calm and not self.executions:
                    yield "guards_let_a_lone_worker_run: it did not"
        self.finish()
        yield from self.double_runs()

    def _send_the_admin(self, number: int, shown: list[bytes]) -> None:
        def none_of_its_claims_ran(session: Agent) -> bool:
            history = session.replica.history.of_task(TASK)
            claims = {entry.id for entry in history if entry.kind == "claim" and entry.effective}
            return claims <= self.world.orphaned - {run.claim for run in self.executions}

        name = f"admin-{number}"
        admin = Machine(self.world, name, identity_of="admin")
        for data in shown:
            self.world.board(name).add(data, 0)
        self.begin(admin, partial(self.requeue_if_safe, is_safe=none_of_its_claims_ran), self.lease)
        self.finish()

    def _open_guard(self, number: int) -> ShiftingBoard:
        guard, main = ShiftingBoard(self.timeline, self.seed + number), self.world.board
        self.world.board = lambda _: guard
        opener = Machine(self.world, f"opener-{number}")
        self.do(opener, lambda session: init(session, "public"))
        self.world.board = main
        address = f"https://guard-{number}.invalid#board={opener.session.board_id}"
        self.world.guards[address] = lambda _: guard
        return guard

    def _guarding(self, quorum: int) -> Flow[Body]:
        yield from ()
        return {"guards": list(self.world.guards), "quorum": quorum}

    def _rearrange(
        self,
        board: ShiftingBoard,
        install: Callable[[Callable[[str], ShiftingBoard]], object],
        *,
        may_splice: bool,
    ) -> None:
        """From now on each machine has a view of its own. A lying guard's shows it no rival."""
        random, kept = self.random, list[bytes]()

        def splice_now_and_then(view: ShiftingBoard) -> None:
            if kept and random.random() < 0.1:
                view.add(random.choice(kept), self.timeline.now)

        @cache
        def view_of(name: str) -> ShiftingBoard:
            self.world.injected["forks"] += 1
            view = ShiftingBoard(self.timeline, self.seed, board.appends)
            view.on_append = kept.append
            if may_splice and not name.startswith("admin"):
                share = random.choice((0, 0.5, 0.5, 1))
                spliced = [each for each in kept if random.random() < share]
                if random.random() < 0.7:
                    random.shuffle(spliced)
                for data in spliced:
                    view.add(data, 0)
                view.on_read = partial(splice_now_and_then, view)
            return view

        install(view_of)

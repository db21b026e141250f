"""The tasks of one async handler, and whether they have come to rest.

asyncio has no public way to ask what a task awaits, so this reads `_fut_waiter` and its kin.
Whatever it does not recognise counts as busy, which only keeps a task from parking.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from boardkit.sync.effects import Call, Flow
from boardkit.work.scheduler import Ask

#: The coroutines in which a task waits only for other tasks.
_JOINS = {"_wait", "_wait_for_one", "_cancel_and_wait", "__aexit__"}
# News passes from a task to its parent through a few callbacks, one in each turn of the loop.
_CALM_TURNS = 6
_QUICK_TURNS = 24
# A branch that awaits something of its own holds the others up for about half a second, once.
_NAP_SECONDS = 0.001
_PATIENT_TURNS = 400

#: Those to which a task that is made here belongs.
owners: "ContextVar[tuple[Branches, ...]]" = ContextVar("boardkit branches", default=())


class Branches:
    """Only its event loop calls these methods, `rest` aside."""

    def __init__(self, abandon: Callable[[Ask], object]) -> None:
        self._abandon = abandon
        self.root: asyncio.Task[Any] | None = None
        self.has_cancelled_root = self._has_stopped = self.contains_exits = False
        self._asking: dict[asyncio.Task[Any], Ask] = {}
        #: Each of the others, with the turns for which it has been seen busy.
        self._loose: dict[asyncio.Task[Any], int] = {}
        #: Those that gather only branches. One may gather thousands.
        self._gatherings: WeakSet[Any] = WeakSet()

    @contextmanager
    def watching(self, *, alone: bool) -> Iterator[None]:
        """The present task and those that it makes. If `alone`, they are no outer lease's."""
        self.root, self.contains_exits = asyncio.current_task(), alone
        self.add(self.root)
        owners.set((self,) if alone else (*owners.get(), self))
        try:
            with _making_tasks():
                yield
        finally:
            owners.set(tuple(each for each in owners.get() if each is not self))
            self.root = None
            # As the end of a program does, so that no step starts for a handler that has gone.
            for task, ask in list(self._asking.items()):
                self._abandon(ask)
                task.cancel()

    def add(self, task: Any) -> None:
        if not (task in self._loose or task in self._asking or task.done()):
            self._loose[task] = 0
            task.add_done_callback(lambda _: self._loose.pop(task, None))

    @contextmanager
    def asking(self, ask: Ask) -> Iterator[None]:
        self.add(task := asyncio.current_task())
        assert task
        del self._loose[task]
        self._asking[task] = ask
        try:
            yield
        finally:
            del self._asking[task]
            self._loose[task] = 0

    def stop(self) -> None:
        """Its task is parked, so cancel every other branch before one can act on that."""
        if not self._has_stopped:
            self._has_stopped = True
            for task in {*self._loose, *self._asking} - {asyncio.current_task()}:
                task.cancel()
                self.has_cancelled_root |= task is self.root

    def rest(self) -> Flow[bool]:
        """Wait until each branch has taken what it was given. Returns whether all are idle."""
        asks = list(self._asking.values())
        if len(asks) == 1 and asks[0].is_pending and not self._loose:
            return not self._has_a_timer()
        is_idle: bool = yield Call(self._rest)
        return is_idle

    async def _rest(self) -> bool:
        turns = calm = 0
        while True:
            for task, busy_for in self._loose.items():
                self._loose[task] = 0 if self._awaits_branches(task) else busy_for + 1
            is_moving = any(0 < each <= _PATIENT_TURNS for each in self._loose.values())
            is_moving |= not all(ask.is_pending for ask in self._asking.values())
            turns, calm = turns + 1, 0 if is_moving else calm + 1
            if calm == _CALM_TURNS:
                return not (any(self._loose.values()) or self._has_a_timer())
            await asyncio.sleep(_NAP_SECONDS if is_moving and turns > _QUICK_TURNS else 0)

    def _has_a_timer(self) -> bool:
        """Such as that of `asyncio.timeout`, which would never fire once the task was parked."""
        timers = list(getattr(self.root and self.root.get_loop(), "_scheduled", ()))
        contexts = (each._context for each in timers if not each.cancelled())
        return any(self in each.get(owners, ()) for each in contexts)

    def _awaits_branches(self, task: Any) -> bool:
        waiter = getattr(task, "_fut_waiter", None)
        if waiter is None or waiter.done():
            return False
        coroutine = task.get_coro()
        while frame := getattr(coroutine, "cr_frame", None):
            name, coroutine = frame.f_code.co_name, coroutine.cr_await
            # Before Python 3.12, `wait_for` makes a task of what it is given.
            is_join = name in _JOINS or (name == "wait_for" and not hasattr(coroutine, "cr_frame"))
            if is_join and frame.f_globals["__name__"].startswith(
                ("asyncio.task", "anyio._backends")
            ):
                known = frame.f_locals
                return all(
                    map(self._is_branch, known.get("fs") or filter(None, [known.get("fut")]))
                )
        return self._is_branch(waiter)

    def _is_branch(self, future: Any) -> bool:
        if future.done() or future in self._loose or future in self._asking:
            return True
        if gathered := getattr(future, "_children", None):
            if future not in self._gatherings and all(map(self._is_branch, gathered)):
                self._gatherings.add(future)
            return future in self._gatherings
        callbacks = (each for each, _ in getattr(future, "_callbacks", None) or ())
        shields = (
            each for each in callbacks if getattr(each, "__qualname__", "").startswith("shield.")
        )
        shielded = (cell.cell_contents for each in shields for cell in each.__closure__)
        return any(
            each is not future and asyncio.isfuture(each) and self._is_branch(each)
            for each in shielded
        )


@contextmanager
def _making_tasks() -> Iterator[None]:
    loop = asyncio.get_running_loop()
    found = loop.get_task_factory()
    factory = found if isinstance(found, _Factory) else _Factory(found)
    loop.set_task_factory(factory)
    factory.users += 1
    try:
        yield
    finally:
        factory.users -= 1
        if not factory.users and loop.get_task_factory() is factory:
            loop.set_task_factory(factory.earlier)


class _Factory:
    def __init__(self, earlier: Any) -> None:
        self.earlier, self.users = earlier, 0

    def __call__(self, loop: Any, work: Any, /, **options: Any) -> Any:
        context = options.get("context")
        mine = owners.get() if context is None else context.get(owners, ())
        is_ours = mine and asyncio.iscoroutine(work)
        given = _as_a_child(work, mine[0].contains_exits) if is_ours else work
        if self.earlier:
            task = self.earlier(loop, given, **options)
        else:
            task = asyncio.Task(given, loop=loop, **options)
        if is_ours:
            task.add_done_callback(lambda _: work.close())  # It may never have been started.
        for each in mine:
            each.add(task)
        return task


async def _as_a_child(work: Coroutine[Any, Any, Any], contains_exits: bool) -> Any:
    """Its frame in a traceback also shows that the error has come out of a child."""
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as exiting:
        if contains_exits:  # asyncio stops the whole loop if any task exits.
            raise RuntimeError(f"a child task raised {exiting!r}") from exiting
        raise

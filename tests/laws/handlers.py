"""Seeded handlers, as trees, and the code that runs one on a lease. It uses only the public API."""

import asyncio
import inspect
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import count
from random import Random
from zoneinfo import ZoneInfo

import boardkit

SECRET = "sk_live_0123"
SOON, LATE = 2, 200
PARIS = ZoneInfo("Europe/Paris")
#: Version 0.1.0 has neither, and is given handlers that need neither.
Retry, TryAgain = (getattr(boardkit, name, None) for name in ("Retry", "TryAgain"))


class Declined(Exception):
    pass


class Flaky(Exception):
    pass


@dataclass
class Value:
    name: str


@dataclass
class Dated(Value):
    at: datetime


def value_of(name):
    return Dated(name, datetime(2026, 7, 1, tzinfo=PARIS))


@dataclass
class Node:
    kind: str
    name: str
    #: The blocks of a `try`, the branches of a `gather`, or the body of a loop or a step.
    blocks: list = field(default_factory=list)
    safety: str = "once"
    #: How a step or an awaited task ends: "done", "declined", "exhausted" or "denied".
    fate: str = "done"
    #: How often a step first says that it did nothing, or fails in passing.
    hiccups: int = 0
    #: How long a step works or a pause lasts, and how long a person or another task takes.
    seconds: float = 0
    awaited: float | None = None


class Maker:
    def __init__(self, seed, is_async=True):
        self.random, self._numbers, self._is_async = Random(f"handler {seed}"), count(1), is_async
        self.nodes = {}
        self.block = self._block(2, self.random.randint(1, 3))

    def _node(self, kind, **fields):
        node = Node(kind, f"{kind[0]}{next(self._numbers)}", **fields)
        self.nodes[node.name] = node
        return node

    def _block(self, depth, length=None):
        return [self._any(depth) for _ in range(length or self.random.randint(1, 2))]

    def _any(self, depth):
        kinds = {"step": 6, "pause": 2, "wait": 1, "approval": 1}
        if depth and len(self.nodes) < 12:
            kinds |= {"try": 4, "loop": 1, "nested": 1}
            kinds |= {"gather": 2, "group": 2, "race": 3, "nap": 1} if self._is_async else {}
        [kind] = self.random.choices(list(kinds), list(kinds.values()))
        pick = self.random.choice
        if kind == "try":
            body = [
                *self._block(depth - 1),
                self._step(fate=pick(["done", "declined", "declined"])),
            ]
            self.random.shuffle(body)
            rest = [self._block(depth - 1) if pick([True, last]) else [] for last in (True, False)]
            return self._node(kind, blocks=[body, *rest])
        if kind in ("gather", "group"):
            return self._node(kind, blocks=[self._block(depth - 1) for _ in range(pick([2, 3]))])
        if kind == "race":
            arms = [self._arm(pick(["approval", "approval", "wait", "step"])), self._arm("pause")]
            arms += [self._arm("approval")] * (self.random.random() < 0.2)
            self.random.shuffle(arms)
            return self._node(kind, blocks=[[arm, self._step()] for arm in arms])
        if kind == "nested":
            return self._step(blocks=[self._block(depth - 1)])
        if kind == "loop":
            return self._node(kind, blocks=[[self._step(), self._node("pause", seconds=1)]])
        if kind == "nap":
            return self._node(kind, seconds=pick([0, 0.01, 0.1]))
        return self._arm(kind, may_fail=self.random.random() < 0.2)

    def _arm(self, kind, may_fail=False):
        pick = self.random.choice
        when = pick([SOON, SOON, LATE])
        if kind == "pause":
            return self._node(kind, seconds=when)
        if kind == "wait":
            return self._node(kind, awaited=when, fate="declined" if may_fail else "done")
        if kind == "approval":
            return self._step(awaited=when, fate="denied" if may_fail else "done")
        return self._step(fate=pick(["declined", "exhausted"]) if may_fail else "done")

    def _step(self, **fields):
        pick = self.random.choice
        drawn = {"safety": pick(["once", "idempotent"]), "hiccups": pick([0, 0, 0, 1, 2])}
        node = self._node("step", **drawn | {"seconds": pick([0, 0.05, 0.5, 3])} | fields)
        if node.fate == "exhausted":
            node.safety = "idempotent"
        if node.safety == "once" and not TryAgain:
            node.hiccups = 0
        return node


class Outside:
    """What happens beyond the board, and so outlives every worker."""

    def __init__(self, approver, scale=1):
        self.approver, self.scale = approver, scale
        self.calls, self.effects, self.begun = Counter(), Counter(), Counter()
        #: For each race: its winner in each run that got so far.
        self.winners = {}
        #: The tasks that a handler has waited for, and the steps whose function is running.
        self.awaited, self.at_work = set(), set()
        self.cut_short, self.values = [], {}
        self.runs = 0


async def got(value):
    return await value if inspect.isawaitable(value) else value


def blocking(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("a blocking handler awaited something")


class Handler:
    """Its result lists all that it was told, in the order of the tree."""

    def __init__(self, maker, outside):
        self._block, self._outside = maker.block, outside

    async def __call__(self, lease):
        self._outside.runs += 1
        return await self._all(lease, self._block, "")

    async def _all(self, lease, block, turn):
        return [await getattr(self, f"_{node.kind}")(lease, node, turn) for node in block]

    async def _nap(self, lease, node, turn):
        await asyncio.sleep(node.seconds * self._outside.scale)

    async def _pause(self, lease, node, turn):
        await got(lease.pause(node.name + turn, node.seconds * self._outside.scale))

    async def _wait(self, lease, node, turn):
        self._outside.awaited.add(node.name)
        return await got(lease.wait_for(node.name, missing_ok=True))

    async def _step(self, lease, node, turn):
        name, outside, is_async = node.name + turn, self._outside, hasattr(lease, "__aenter__")

        async def work() -> Value:
            own = boardkit.current_lease()
            outside.calls[name] += 1
            if node.fate == "exhausted" or outside.calls[name] <= node.hiccups:
                raise TryAgain(outside.scale) if node.safety == "once" else Flaky(name)
            told = await self._all(own, node.blocks[0], turn) if node.blocks else []
            outside.begun[name] += 1
            outside.at_work.add(name)
            try:
                await (asyncio.sleep if is_async else got)(node.seconds * outside.scale)
            except asyncio.CancelledError:
                outside.cut_short += [name] * (node.safety == "once")
                raise
            finally:
                outside.at_work.discard(name)
            if node.fate == "declined":
                raise Declined(f"{name} at https://bank.example/pay?key={SECRET}")
            outside.effects[name] += 1
            outside.values[name] = value_of(f"{name}{told}")
            return outside.values[name]

        def plain() -> Value:
            return blocking(work())

        # Each run writes the same amount in another way.
        options = {"safety": node.safety, "input": Decimal("9.5" + "0" * (outside.runs % 3))}
        if not Retry:
            options["input"] = 9.5
        elif node.safety != "once":
            attempts = 2 if node.fate == "exhausted" else 50
            options["retry"] = Retry(attempts, 2 * outside.scale, on=[Flaky])
        if node.awaited:
            options["approvers"] = [outside.approver]
        value = await got(lease.step(name, work if is_async else plain, **options))
        is_whole = not Retry or (value == value_of(value.name) and value.at.tzinfo is PARIS)
        return value.name if is_whole else f"a changed {value!r}"

    async def _try(self, lease, node, turn):
        body, fallback, last = node.blocks
        try:
            try:
                told = await self._all(lease, body, turn)
            except Declined as declined:
                told = [str(declined).split()[0], await self._all(lease, fallback, turn)]
            except (Flaky, boardkit.TaskFailed):
                told = ["failed", await self._all(lease, fallback, turn)]
        except GeneratorExit:  # Its process was killed, so no `finally` would have run.
            raise
        except BaseException:
            await self._all(lease, last, turn)
            raise
        return [told, await self._all(lease, last, turn)]

    async def _loop(self, lease, node, turn):
        return [await self._all(lease, node.blocks[0], f"{turn}-{number}") for number in range(2)]

    async def _gather(self, lease, node, turn):
        branches = (self._all(lease, block, turn) for block in node.blocks)
        told = await asyncio.gather(*branches, return_exceptions=True)
        return ["failed" if isinstance(each, BaseException) else each for each in told]

    async def _group(self, lease, node, turn):
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._all(lease, block, turn)) for block in node.blocks]
        except ExceptionGroup:
            return "failed"
        return [each.result() for each in tasks]

    async def _race(self, lease, node, turn):
        arms = [asyncio.ensure_future(self._all(lease, each[:1], turn)) for each in node.blocks]
        try:
            done, _ = await asyncio.wait(arms, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for arm in arms:
                arm.cancel()
        await asyncio.gather(*arms, return_exceptions=True)
        winner = min(map(arms.index, done))
        told = arms[winner].result()
        self._outside.winners.setdefault(node.name, []).append(winner)
        return [told, await self._all(lease, node.blocks[winner][1:], turn)]

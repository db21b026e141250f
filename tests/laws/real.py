"""Runs a handler on real workers and a real event loop, with every length of time scaled down."""

import asyncio
import logging
import time
from contextlib import suppress
from random import Random

from boardkit import AsyncClient, AsyncWorker, Client, Identity, Refused, Worker, verify
from boardkit.testing import MemoryBoard
from laws.handlers import Handler, Maker, Outside, blocking
from laws.reference import faults, what_people_do

TASK = "order"
_SCALE = 0.003
_ENOUGH_SECONDS = 20


def run_for_real(seed, is_async=True):
    """The laws that it broke."""
    logging.getLogger("boardkit").setLevel(logging.ERROR)
    try:
        return asyncio.run(_run(seed, is_async))
    finally:
        logging.getLogger("boardkit").setLevel(logging.NOTSET)


async def _run(seed, is_async):
    board, maker, random = MemoryBoard(), Maker(seed, is_async), Random(seed)
    async with AsyncClient(board, Identity.generate("admin")) as admin:
        outside = Outside(admin.identity, _SCALE)
        handler, since, end = Handler(maker, outside), {}, time.monotonic() + _ENOUGH_SECONDS
        await admin.add_task(TASK, safety="idempotent", max_attempts=5)
        task = await admin.task(TASK)
        while task.state in ("queued", "running") and time.monotonic() < end:
            # Each worker is stopped at a random moment, and another takes its place.
            client = (AsyncClient if is_async else Client)(board, Identity.generate())
            options = {"backoff": _SCALE, "grace": 0}
            if is_async:
                worker = AsyncWorker(client, {TASK: handler}, **options)
                working = asyncio.create_task(worker.run())
            else:
                worker = Worker(client, {TASK: lambda lease: blocking(handler(lease))}, **options)
                working = asyncio.create_task(asyncio.to_thread(worker.run))
            stop_at = time.monotonic() + random.uniform(0.02, 1)
            while not working.done() and time.monotonic() < end:
                tasks = {each.label: each for each in await admin.tasks()}
                if (task := tasks[TASK]).state in ("done", "failed") or time.monotonic() > stop_at:
                    worker.stop()
                for verb, label in list(
                    what_people_do(maker, outside, tasks, time.monotonic(), since)
                ):
                    await _do(admin, verb, label)
                await asyncio.wait([working], timeout=0.01)
            worker.stop()
            task = await admin.task(TASK)
        if task.state in ("queued", "running"):
            return [f"never finished: {[(e.label, e.state) for e in await admin.tasks()]}"]
    found = list(faults(maker, outside, task.result or task.state, may_repeat=outside.begun))
    return found + [f"accused: {each.message}" for each in verify(board).findings]


async def _do(admin, verb, label):
    if verb in ("approve", "deny"):
        with suppress(Refused):  # It is not needed any more.
            await getattr(admin, verb)(label)
    else:
        await admin.add_task(label)
        lease = await admin.claim(label)
        await (lease.done(label) if verb == "finish" else lease.fail("no"))

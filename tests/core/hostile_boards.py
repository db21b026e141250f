"""Boards made to cost a reader more than their length. benchmarks/hostile.py has them full size.

Each function writes about `n` frames, yielding as it goes so that they can be saved and dropped.
"""

import random
import uuid
from collections.abc import Callable
from typing import NamedTuple


class Hostile(NamedTuple):
    write: Callable
    full_size: int
    #: Given n, how many findings of each code the board has.
    findings: Callable


HOSTILE = {}


def hostile(full_size, findings):
    def register(write):
        HOSTILE[write.__name__] = Hostile(write, full_size, findings)
        return write

    return register


@hostile(1_000_000, lambda n: {"incomplete-entry": n})
def unfinished_sendings(wall, n):
    for _ in range(n):
        yield wall.add("eve", "post", "{", part="1/99999", seen=1)


@hostile(99_999, lambda n: {})
def one_entry_in_many_parts_backwards(wall, n):
    id = wall.new_id()
    for part in range(n, 0, -1):
        piece = {1: '{"a":"', n: '"}'}.get(part, "x" * 100)
        yield wall.add("eve", "x-note", piece, id=id, part=f"{part}/{n}", seen=1)


@hostile(100_000, lambda n: {})
def reply_chain(wall, n):
    post = None
    for _ in range(n):
        post = wall.post("eve", reply_to=post)
        yield


@hostile(100_000, lambda n: {"blocked": 1})
def dependency_chain(wall, n):
    for number in range(n):
        yield wall.task("eve", f"t{number}", after=[f"t{number + 1}"])


@hostile(100_000, lambda n: {"blocked": 1, "illegal-move": n // 4})
def claims_on_a_task_with_a_huge_after(wall, n):
    labels = [f"t{number}" for number in range(n // 4)]
    body = {"task": "last", "after": [*labels * 8, "missing"]}
    wall.append(*wall.sign_parts("eve", "task", body, 1 + n // 2000))
    for label in labels:
        wall.task("eve", label)
        yield wall.done("eve", label, wall.claim("eve", label))
    for _ in labels:
        yield wall.claim("eve", "last")


@hostile(100_000, lambda n: {"name-clash": n, "history-mismatch": 1, "future-time": n})
def many_keys_that_all_misbehave(wall, n):
    for number in range(n):
        at = "9999-01-01T00:00:00.000Z"
        yield wall.witness(f"eve{number}", name="olga", seen=f"1:{'0' * 64}", at=at)


@hostile(100_000, lambda n: {"unclaimed-execution": n, "duplicate-execution": n - 1})
def one_task_with_many_receipts(wall, n):
    wall.task("eve", "t")
    for _ in range(n):
        yield wall.done("eve", "t")


@hostile(
    100_000, lambda n: {"resolved": n // 3, "repeated-execution": n // 3 - 1, "late-receipt": 1}
)
def one_task_with_many_winners(wall, n):
    wall.task("eve", "t")
    claims = []
    for attempt in range(1, n // 3 + 1):
        claims.append(wall.claim("eve", "t", attempt))
        yield wall.resolve("eve", "t", attempt, "requeue")
    for claim in claims:
        yield wall.done("eve", "t", claim)


@hostile(100_000, lambda n: {})
def seen_scattered_over_all_sizes(wall, n):
    draw = random.Random(1)
    for _ in range(n):
        yield wall.witness("eve", seen=draw.randint(0, wall.size))


@hostile(100_000, lambda n: {"lost-scope": n // 3})
def old_frames_among_many_grants(wall, n):
    for _ in range(n // 3):
        wall.grant("olga", "eve", "work")
        wall.grant("olga", "eve", "work", "post")
        yield wall.post("eve", seen=1)


@hostile(100_000, lambda n: {})
def ids_that_python_hashes_alike(wall, n):
    for number in range(n):
        yield wall.witness("eve", id=str(uuid.UUID(int=number * (2**61 - 1))))


@hostile(5_000_000, lambda n: {})
def one_body_of_many_arrays(wall, n):
    text = '{"a":[' + "[]," * n + "[]]}"
    yield wall.append(*wall.sign_parts("eve", "x-note", text, 1 + n // 15_000))


@hostile(1_000_000, lambda n: {"damaged-frame": n})
def damage_that_never_repeats(wall, n):
    for number in range(n):
        yield wall.junk(f"[bk1 post eve  {number} |bk1")


@hostile(2_000, lambda n: {"damaged-frame": n})
def candidates_of_white_space(wall, n):
    for number in range(n):
        yield wall.junk(f"[bk1 post 🚀 {number} |bk1" + " ]" * 32_000)

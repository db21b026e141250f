"""What the holder of a lease does: check it, renew it, and save progress under it."""

from functools import partial
from operator import attrgetter
from typing import Any

from boardkit.errors import InvalidInput, LeaseLost, Refused
from boardkit.format.frames import UUID
from boardkit.format.inert import quoted
from boardkit.format.payloads import payload_of
from boardkit.format.writer import draft, without_absent
from boardkit.state.entries import Entry
from boardkit.state.locks import name_of
from boardkit.state.tasks import Task
from boardkit.state.why import known_task
from boardkit.sync.effects import Await, Flow, call
from boardkit.sync.queries import known_copy
from boardkit.sync.read.catch_up import catch_up
from boardkit.sync.retries import Deadline
from boardkit.sync.stores import Start
from boardkit.sync.write.commit import commit
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.signing import took_effect
from boardkit.work.agent import Agent
from boardkit.work.lease import LeaseState, ending_id

LONGEST_PAUSE_SECONDS = 60.0
STALL_ADVICE = (
    "this process stood still: a native call kept Python's interpreter lock, or the process was"
    " suspended. Use a lease longer than that, or run the work in a process of its own"
)


def why_lost(agent: Agent, held: LeaseState) -> str | None:
    if held.lost is None and held.ending is None:
        task = held.latest(agent)
        if not held.is_in_log(agent):
            held.lost = "it was taken over" if task.state == "running" else f"it is {task.state}"
        elif not task.movable and held.is_done_late(agent):
            held.lost = "an earlier holder has done it after all"
        elif held.seconds_left(agent) <= 0:
            held.lost = "it could not be renewed in time"
        elif agent.host.monotonic() >= held.stop_at:
            held.lost = "it ran past its time limit"
        elif held.recalled:
            held.lost = held.recalled
        elif task.movable and held.work.parent and (why := why_lost(agent, held.work.parent)):
            held.lost = held.recalled = f"the lease on its task is lost, as {why}"
        elif why := _lost_lock(agent, held):
            held.lost, held.recalled = why, why if task.movable else None
        if held.lost and held.has_started and _has_stalled(agent, held) and not held.locks:
            held.lost += f", as {STALL_ADVICE}"
    return held.lost


def _lost_lock(agent: Agent, held: LeaseState) -> str | None:
    lost = ((each.task.label, why_lost(agent, each)) for each in held.locks if not each.ending)
    return next(
        (f"the lock {quoted(name_of(e))} is lost, as {why}" for e, why in lost if why), None
    )


def _has_stalled(agent: Agent, held: LeaseState) -> bool:
    keeping = agent.keeping
    is_late = agent.host.monotonic() - keeping.wakes_at > 2 * held.renewal_seconds
    return is_late or keeping.stalled_until > held.renewed_at


def check(agent: Agent, held: LeaseState) -> None:
    reason = "it has been ended" if held.ending else why_lost(agent, held)
    if reason := reason or _why_called_off(agent, held):
        raise LeaseLost(f"the lease on {quoted(held.task.label)} is lost: {reason}")


def _why_called_off(agent: Agent, held: LeaseState) -> str | None:
    """A `once` step hears of this if it asks. Nothing makes it stop."""
    for above in held.work.parent.lineage() if held.work.parent else ():
        if above.latest(agent).state == "cancelled":
            return f"{quoted(above.task.label)} is cancelled"
        if why := _lost_lock(agent, above):
            return why
    return None


def seconds_until_lost(agent: Agent, held: LeaseState) -> float:
    """With no news from the board."""
    left = min(held.seconds_left(agent), held.stop_at - agent.host.monotonic())
    if held.task.movable and held.work.parent:
        left = min(left, seconds_until_lost(agent, held.work.parent))
    locks = (each.seconds_left(agent) for each in held.locks if not each.ending)
    return min(left, LONGEST_PAUSE_SECONDS, *locks)


def until_lost(agent: Agent, held: LeaseState) -> Flow[None]:
    """Return as soon as the lease is lost or ended."""
    while not (why_lost(agent, held) or held.ending):
        yield Await(held.news, seconds_until_lost(agent, held))


def sleep(agent: Agent, held: LeaseState, seconds: float) -> Flow[None]:
    patience = Deadline(agent.host, seconds)
    check(agent, held)
    while patience.left:
        yield Await(held.news, min(patience.left, seconds_until_lost(agent, held)))
        check(agent, held)


def renew(agent: Agent, held: LeaseState, checkpoint: Any = None) -> Flow[bool]:
    """Returns whether the renewal took effect."""
    return bool((yield from renew_all(agent, [held], checkpoint)))


def renew_all(agent: Agent, leases: list[LeaseState], checkpoint: Any = None) -> Flow[int]:
    """In as few appends as may be. Returns how many took effect."""
    leases = [held for held in leases if held.is_in_log(agent)]
    bodies = (
        without_absent(task=h.task.label, claim=h.claim, checkpoint=checkpoint) for h in leases
    )
    entries = [draft("renew", agent.host.uuid(), body) for body in bodies]
    if not entries:
        return 0
    signed_at, renewed = agent.host.monotonic(), 0
    written = yield from commit(agent, entries, durable=False)
    for held, entry, receipt in zip(leases, entries, written, strict=True):
        if took_effect(agent, receipt):
            renewed += 1
            held.renewed_at = max(held.renewed_at, signed_at)
            held.confirmed_at = agent.host.monotonic()
            saved = payload_of(entry.kind, entry.body).checkpoint
            held.checkpoint = held.checkpoint if saved is None else saved
    return renewed


def confirm(agent: Agent, held: LeaseState) -> Flow[None]:
    """As `check`, on a fresh read of the board."""
    yield from catch_up(agent, agent.deadline())
    check(agent, held)
    if "work" not in agent.replica.members.scopes(agent.key):
        raise LeaseLost("this key has lost the scope `work`, so it could write no receipt")


def save_checkpoint(agent: Agent, held: LeaseState, state: Any) -> Flow[None]:
    if state is None:
        raise InvalidInput("a checkpoint cannot be None")
    # A worker that is stopping still wants the progress saved.
    if not held.recalled or held.ending:
        check(agent, held)
    yield from renew(agent, held, state)
    check(agent, held)


def renew_by_label(agent: Agent, label: str, claim: str | None, checkpoint: Any) -> Flow[Task]:
    yield from ready_to_write(agent, agent.deadline())
    held = yield from adopt(agent, label, claim)
    yield from renew(agent, held, checkpoint)
    task = known_task(agent.replica, label)
    if not held.is_in_log(agent):
        raise LeaseLost(
            f"the claim no longer holds {quoted(label)}, which is {task.state} at attempt"
            f" {task.attempt}"
        )
    if held.is_done_late(agent):
        check(agent, held)
    return (yield from known_copy(agent, label))


def latest_win(agent: Agent, label: str) -> Entry | None:
    claims = (each for each in agent.replica.history.of_task(label) if each.kind == "claim")
    return next((each for each in claims if each.effective and each.key == agent.key), None)


def win_of(agent: Agent, label: str, claim: str) -> Entry | None:
    return agent.replica.winning_claim(agent.key, claim, label) if UUID.fullmatch(claim) else None


def note_contest(agent: Agent, label: str) -> Flow[None]:
    """A try at the task has come to nothing, so whoever tried must not end another's claim.

    They may share a key, as two shells do.
    """
    won = latest_win(agent, label)
    if won and not agent.replica.find(agent.key, ending_id(won.id)):
        yield from call(partial(agent.notebook.note_contest, won.id), shielded=True)


def adopt(agent: Agent, label: str, claim: str | None) -> Flow[LeaseState]:
    """The given claim; or else this process's own; or else the latest that this key won."""
    own = agent.claims.won.get(label)
    if own and own.claim == claim:
        return own
    known_task(agent.replica, label)
    uuid = claim or (own.claim if own else None)
    won = latest_win(agent, label) if uuid is None else win_of(agent, label, uuid)
    if won is None:
        which = "no claim" if claim is None else f"no claim {quoted(claim)}"
        raise Refused(
            f"this key has won {which} on {quoted(label)}, so nothing was written",
            "Claim a task before working on it.",
        )
    if claim is None and (yield from call(partial(agent.notebook.is_contested, won.id))):
        raise Refused(
            f"more than one caller with this key has tried to claim {quoted(label)}, so nothing"
            " was written",
            "If your claim won, give its UUID with --claim or BOARDKIT_CLAIM. If it did not, leave"
            " the task alone.",
        )
    if own and own.claim == won.id:
        return own
    held = LeaseState.of(agent, won, agent.host.monotonic())
    held.go("clear")  # By whichever process won it.
    return held


def note_start(
    agent: Agent, held: LeaseState, *, begun: bool = False, withdrawn: bool = False
) -> Flow[None]:
    """Only a head that outlives this process shows a board that has lost a `once` task's claim."""
    head = max(agent.notes.head, held.seen, key=attrgetter("size"))
    claim = (held.task.label, agent.key, held.claim)
    start = Start(str(agent.board_id), head.size, head.root, *claim, begun, withdrawn)
    agent.notebook.note_start(start)
    if not (begun or withdrawn):  # Or else an earlier line has made the head durable.
        yield from agent.claims.starts.up_to(agent.claims.starts.count(), agent.notebook.sync)

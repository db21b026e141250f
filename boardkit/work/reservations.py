"""Locks that outlive their process. Nothing renews one but a second call.

The claims of one reservation carry its id as `reservation`, which readers ignore.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from boardkit.errors import InvalidInput, LeaseLost, Refused, TimedOut
from boardkit.format.frames import UUID
from boardkit.format.inert import quoted
from boardkit.format.writer import several
from boardkit.state.holders import Holder, holder_of, reservation_of
from boardkit.state.locks import covers, name_of, plain_name
from boardkit.state.tasks import Task
from boardkit.sync.effects import Flow, call
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.follower import Follower
from boardkit.sync.write.open import ready_to_write
from boardkit.work.agent import Agent
from boardkit.work.claim import claim_together
from boardkit.work.finish import end, give_back_all
from boardkit.work.holding import adopt, renew_all
from boardkit.work.lease import LeaseState
from boardkit.work.locks import Taker, lock_names

#: Nothing renews it, so it has to outlast the work.
DEFAULT_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Reservation:
    #: With this, `reserve` renews it and `unlock` ends it.
    claim: str
    locks: list[Holder]


class _Reserver(Taker):
    #: Once it has one.
    claim: str | None = None

    def _claim(self, labels: list[str]) -> Flow[list[LeaseState]]:
        first = self.agent.host.uuid()
        marks = {"reservation": self.claim or first}
        return claim_together(self.agent, labels, self.lease, first, marks)

    def _keep(self, won: list[LeaseState]) -> Flow[None]:
        yield from ()
        self.leases = won


def holders(follower: Follower, paths: Iterable[str] | None = None) -> Flow[list[Holder]]:
    """Of every lock that is held, or of those that cover one of these paths."""
    yield from ready_to_read(follower, follower.deadline())
    state, now_ms = follower.replica, follower.host.now_ms()
    wanted = None if paths is None else list(map(plain_name, several(paths)))
    found = [
        holder_of(state, state.tasks[label], now_ms)
        for label, holds in state.running_locks.items()
        if holds and (wanted is None or any(_meet(name_of(label), each) for each in wanted))
    ]
    return sorted(found, key=lambda each: (each.name, each.slot))


def reserve(
    agent: Agent,
    names: str | Iterable[str],
    slots: int,
    seconds: int,
    wait: float | None,
    claim: str | None,
    is_own_key: bool,
) -> Flow[Reservation]:
    """`is_own_key` says that no other agent has our key, so that its reservations are ours."""
    taker = _Reserver(agent, names, slots, seconds)
    wanted = taker.names
    _check_claim(claim)
    yield from ready_to_write(agent, agent.deadline())
    while True:
        state = agent.replica
        own = _own(agent, claim, is_own_key)
        own = [each for each in own if any(covers(name_of(each.label), name) for name in wanted)]
        # Its process died before it could hand such a claim back.
        void = [each for each in own if not state.running_locks[each.label]]
        own = [each for each in own if each not in void]
        taker.claim = next((reservation_of(state, each) for each in own), claim)
        kept = yield from _adopted(agent, own)
        yield from give_back_all(agent, (yield from _adopted(agent, void)))
        taker.names = [n for n in wanted if not any(covers(name_of(e.label), n) for e in own)]
        try:
            yield from taker.take(wait) if taker.names else ()
        except TimedOut as refusal:
            yield from _note_contests(agent, taker, refusal, is_own_key, claim)
            raise
        try:
            is_renewed = (yield from renew_all(agent, kept)) == len(kept)
        except GeneratorExit:
            raise
        except BaseException:
            yield from give_back_all(agent, taker.leases, 0)
            raise
        if is_renewed:
            locks = [each.latest(agent) for each in (*kept, *taker.leases)]
            now_held = (holder_of(agent.replica, each, agent.host.now_ms()) for each in locks)
            known_as = taker.claim or taker.leases[0].claim
            return Reservation(known_as, sorted(now_held, key=lambda each: each.name))
        yield from give_back_all(agent, taker.leases)
        taker.leases = []


def _note_contests(
    agent: Agent, taker: Taker, refusal: TimedOut, is_own_key: bool, claim: str | None
) -> Flow[None]:
    """Whoever was refused may share the holder's key, and must not release its lock."""
    own = _own(agent, claim, is_own_key)
    for lock in (each for each in taker.prospect().blockers if each.holder == agent.key):
        if lock in own:
            refusal.advice = "That reservation is yours: release it first."
        elif not is_own_key and reservation_of(agent.replica, lock):
            refusal.advice = (
                "That key is this one, which other agents here may share. To renew a reservation"
                " of your own, give its --claim, or always work --as NAME."
            )
            yield from call(partial(agent.notebook.note_contest, str(lock.claim)), shielded=True)


def unlock(
    agent: Agent, names: Iterable[str], claim: str | None, is_own_key: bool
) -> Flow[list[str]]:
    """With no names, all of the caller's. Returns those that were released."""
    wanted = {each for name in several(names) for each in lock_names(name)}
    _check_claim(claim)
    if not (wanted or claim or is_own_key):
        raise InvalidInput("name the locks to release, or give --claim or --as")
    yield from ready_to_write(agent, agent.deadline())
    state, now_ms = agent.replica, agent.host.now_ms()
    own = [each for each in _reserved(agent, claim) if not wanted or name_of(each.label) in wanted]
    missed = wanted - {name_of(each.label) for each in own}
    folders = {name_of(each.label) for each in _reserved(agent, claim)}
    for name in (each for each in missed if f"{each}/" in folders):
        raise InvalidInput(f"the reservation is named {quoted(name + '/')}, with the slash")
    others = [
        holder_of(state, state.tasks[e], now_ms)
        for e in state.running_locks
        if name_of(e) in missed
    ]
    for each in () if claim or is_own_key else own:
        is_one_of_many = sum(name_of(e.label) == name_of(each.label) for e in own) > 1
        if is_one_of_many or (
            yield from call(partial(agent.notebook.is_contested, str(each.claim)))
        ):
            raise Refused(
                f"more than one caller with this key has asked for {quoted(name_of(each.label))},"
                " so nothing was released",
                "If the reservation is yours, give its --claim.",
            )
    leases = yield from _adopted(agent, own)
    leases = [each for each in leases if each.is_in_log(agent)]
    yield from give_back_all(agent, leases[1:], 0)  # So that they share an append.
    for held in leases:
        yield from end(agent, held, "release")
    if others:
        raise LeaseLost(f"it is not your reservation: {others[0]}", "Leave it alone.")
    return sorted(name_of(each.task.label) for each in leases)


def take_back(agent: Agent, since: int, reservation: Reservation) -> Flow[None]:
    """Its caller will never hear of it. What the log had before entry `since` was only renewed."""
    tokens = {each.token for each in reservation.locks if each.token >= since}
    return give_back_all(
        agent, [e for e in agent.claims.won.values() if e.task.won_index in tokens]
    )


def _check_claim(claim: str | None) -> None:
    if claim is not None and not UUID.fullmatch(claim):
        raise InvalidInput(f"{quoted(claim)} is not a claim, which is a UUID")


def _own(agent: Agent, claim: str | None, is_own_key: bool) -> list[Task]:
    return _reserved(agent, claim) if claim or is_own_key else []


def _reserved(agent: Agent, claim: str | None) -> list[Task]:
    state = agent.replica
    locks = (state.tasks[label] for label in state.running_locks)
    ids = ((each, reservation_of(state, each)) for each in locks if each.holder == agent.key)
    return [each for each, known_as in ids if known_as and claim in (None, known_as)]


def _adopted(agent: Agent, locks: list[Task]) -> Flow[list[LeaseState]]:
    leases = []
    for label, claim in [(each.label, each.claim) for each in locks]:
        leases.append((yield from adopt(agent, label, claim)))
    return leases


def _meet(name: str, other: str) -> bool:
    """An empty one was `./`, which is everything."""
    return not other or covers(name, other) or covers(other, name)

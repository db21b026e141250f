"""The one `done`, `fail` or `release` that ends a claim."""

from __future__ import annotations  # Inner functions would build theirs on every call.

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from boardkit.errors import (
    BoardkitError,
    BoardUnreachable,
    HistoryRewritten,
    IdConflict,
    InvalidInput,
    NotPermitted,
    PossiblyCommitted,
    Refused,
    StorageError,
)
from boardkit.format.bodies import Body
from boardkit.format.inert import quoted
from boardkit.format.merkle import Head
from boardkit.format.payloads import refusing
from boardkit.format.times import format_time
from boardkit.format.writer import Draft, NotSigned, draft, without_absent
from boardkit.state.why import known_work
from boardkit.sync.effects import Await, Flow, Sleep, Spawn, call
from boardkit.sync.outgoing import Receipt
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.retries import Deadline
from boardkit.sync.stores import CacheLost
from boardkit.sync.write.commit import Commit, or_refusal
from boardkit.sync.write.grants import key_of
from boardkit.sync.write.open import ready_to_write
from boardkit.sync.write.outbox import as_it_can_count, flush
from boardkit.sync.write.saving import IN_THE_OUTBOX, possibly_committed
from boardkit.sync.write.sealing import check_size, unsigned
from boardkit.sync.write.signing import earlier_outcome, missing_scope, signed_if_ready
from boardkit.work.agent import Agent
from boardkit.work.failures import describe_error, texts_in, without_secrets
from boardkit.work.holding import adopt, check, latest_win, note_start, win_of
from boardkit.work.lease import LeaseState, ending_id

logger = logging.getLogger("boardkit")

#: What passes by itself, so a worker waits it out.
OUTAGE = (BoardUnreachable, PossiblyCommitted, StorageError, NotSigned)
OUTAGE_PAUSE_SECONDS = 1.0
_BRIEF_SECONDS = 1.0
# How long a caller who is being stopped waits for its claim to be handed back.
_PARTING_SECONDS = 5.0


class EndedOtherwise(Refused):
    """The claim has an ending of another kind already."""


def _ending(agent: Agent, held: LeaseState, kind: str, fields: Body) -> Draft:
    body = without_absent(task=held.task.label, claim=held.claim, **fields)
    check_size(agent, ending := draft(kind, ending_id(held.claim), body))
    return ending


def _receipt(agent: Agent, held: LeaseState, kind: str, fields: Body) -> Draft:
    """The work has happened, so a result that cannot be stored must not stop its receipt."""

    def with_result(result: Any, form: Body | None = None) -> Draft:
        return _ending(agent, held, kind, fields | {"result": result, "result_form": form})

    returns = held.work.returns if kind == "done" else Any
    with suppress(Exception, SystemExit):  # The value's own methods may raise anything.
        if returns is Any or (returns in (str, int) and type(fields.get("result")) is returns):
            return with_result(fields.get("result"))
    # Any other field is the caller's mistake.
    _ending(agent, held, kind, fields | {"result": None})
    try:
        from boardkit.format.results import stored  # msgspec is slow to import.

        with refusing("it"):
            return with_result(*stored(fields.get("result"), returns))
    except InvalidInput as unfit:
        why = re.sub("^.*?(?:cannot be stored|was not sent): ", "", unfit.message)
    except (Exception, SystemExit) as unfit:
        why = describe_error(unfit, held.hidden)
    told = "" if agent.replica.opening.is_private else f": {why}"
    logger.warning("the result of %s cannot be stored%s", quoted(held.task.label), told)
    return _ending(agent, held, kind, fields | {"result": None, "result_error": why})


def _as_a_failure(agent: Agent, held: LeaseState, fields: Body) -> Body:
    """The backoff is in the `fail`, so that every worker keeps it."""
    retry, task = held.work.retry, held.task
    if isinstance(fields.get("error"), str):
        fields["error"] = without_secrets(fields["error"], texts_in(held.hidden))
    if retry and task.may_run_again and not fields.get("final"):
        if task.tries >= retry.attempts:
            fields["final"] = True
        elif seconds := retry.seconds_after(task.tries, agent.host.random()):
            fields["not_before"] = format_time(agent.host.now_ms() + math.ceil(seconds * 1000))
    return fields


def _commit_ending(agent: Agent, ending: Draft, seen: Head) -> Flow[Receipt]:
    """It is saved before the board is so much as read, so that no outage can lose it."""
    if is_held := agent.outbox().holds(ending.id):
        yield from flush(agent, agent.deadline())
        is_held = agent.outbox().holds(ending.id)
    if agent.replica.board is None:  # The user has accepted a rewrite meanwhile.
        yield from ready_to_read(agent, agent.deadline())
    outcome = None
    with suppress(CacheLost):  # Nor may a lost cache: the commit reads the board afresh.
        ending = as_it_can_count(agent, ending)
        seen = seen if agent.replica.tree.extends(seen) else agent.replica.head
        outcome = (
            earlier_outcome(agent, ending) or (is_held and missing_scope(agent, ending)) or None
        )
    if outcome is None and is_held:
        waiting = BoardUnreachable("it is still in the outbox")
        raise possibly_committed(ending.kind, waiting, IN_THE_OUTBOX)
    if outcome is None:
        outgoing = unsigned(agent, ending, seen)
        with suppress(NotSigned):
            outgoing = signed_if_ready(agent, outgoing)
        [outcome] = yield from Commit(agent, [outgoing], durable=True).run()
    if isinstance(outcome, IdConflict):
        raise EndedOtherwise(
            f"that claim on {quoted(ending.body['task'])} has ended another way already"
        )
    return or_refusal([outcome])[0]


def end(agent: Agent, held: LeaseState, kind: str, **fields: Any) -> Flow[Receipt]:
    """End the claim with a `done`, `fail` or `release`. Repeating it returns the first receipt."""
    if held.ending is None and held.steps.cut_by is not None:
        if kind == "done":
            raise held.steps.cut_by
        if kind == "fail" and held.recalled and held.is_in_log(agent):
            kind, fields = "release", {}
    if held.ending is None and kind == "fail" and _has_heeded_a_cancel(agent, held):
        # As a receipt it would be a finding. This is void, and keeps the head of its claim.
        held.end_with(_ending(agent, held, kind := "release", {}))
    if held.ending is None:
        if kind == "release":
            _check_release(agent, held)
            fields["to"] = fields.get("to") and key_of(agent, fields["to"])
            held.end_with(_ending(agent, held, kind, fields))
        else:
            fields = _as_a_failure(agent, held, fields) if kind == "fail" else fields
            held.end_with(_receipt(agent, held, kind, fields))
        with suppress(CacheLost):
            if held.ending and agent.replica.board and not missing_scope(agent, held.ending):
                held.seen = agent.replica.tree.head()
    elif held.ending.kind != kind:
        raise EndedOtherwise(
            f"the claim on {quoted(held.task.label)} has ended with a {held.ending.kind} already"
        )
    try:
        return (yield from deliver_ending(agent, held))
    except (Exception, GeneratorExit):
        raise
    except BaseException:  # The caller is being stopped, which must not leave its task in doubt.
        yield from in_background(agent, deliver_ending(agent, held))
        raise


def _has_heeded_a_cancel(agent: Agent, held: LeaseState) -> bool:
    return bool(held.task.movable and held.lost) and held.latest(agent).state == "cancelled"


def _check_release(agent: Agent, held: LeaseState) -> None:
    if not held.allows(held.event_for("release")):
        raise InvalidInput(
            f"{quoted(held.task.label)} is a `once` task and has been started, so releasing"
            " it could run it twice",
            "End it with done or fail.",
        )
    if not (held.is_in_log(agent) or held.has_ended(agent)):
        check(agent, held)


def deliver_ending(agent: Agent, held: LeaseState) -> Flow[Receipt]:
    def deliver() -> Flow[Receipt]:
        try:
            receipt = yield from _send_ending(agent, held)
        except Refused:
            _close(agent, held)
            raise
        except BaseException:
            agent.keeping.woken.fire()
            raise
        was_owed = held.allows("deliver")
        _close(agent, held)
        is_idle = held.ending and (held.ending.kind == "release" or "elsewhere" in held.ending.body)
        if was_owed and is_idle and not held.task.movable:
            yield from note_start(agent, held, withdrawn=True)
        return receipt

    return held.sending.around(deliver())


def _close(agent: Agent, held: LeaseState) -> None:
    if held.allows("deliver"):
        held.go("deliver")
    if agent.claims.won.get(held.task.label) is held:
        del agent.claims.won[held.task.label]
    agent.keeping.leases.pop(held, None)
    held.news.fire()


def _send_ending(agent: Agent, held: LeaseState) -> Flow[Receipt]:
    ending = held.ending
    assert ending
    try:
        return (yield from _commit_ending(agent, ending, held.seen))
    except NotPermitted:
        if ending.kind == "release" and held.has_started:
            # The work began, and unlike a release, a receipt waits in the outbox for a new grant.
            fields = {"error": "its key lost the scope to release it"}
            held.ending = _ending(agent, held, "fail", fields)
            yield from _commit_ending(agent, held.ending, held.seen)
        raise


def end_by_label(
    agent: Agent, label: str, claim: str | None, kind: str, **fields: Any
) -> Flow[Receipt]:
    """End a claim that this key won, perhaps in another process, as a shell does."""
    # The work has happened. If we know its claim, the receipt must not wait long to be saved.
    won = agent.is_sound() and (win_of(agent, label, claim) if claim else latest_win(agent, label))
    is_owed = won and kind != "release" and not agent.replica.find(agent.key, ending_id(won.id))
    brief = Deadline(agent.host, min(agent.timeout, _BRIEF_SECONDS + 3 * agent.board.settle))
    if not (is_owed and claim):
        try:
            yield from ready_to_write(agent, brief if is_owed else agent.deadline())
        except (BoardUnreachable, HistoryRewritten):
            if not won:
                raise
    known_work(agent.replica, label)
    held = yield from adopt(agent, label, claim)
    if kind == "release" and not held.task.movable and held.allows("start"):
        starts = yield from call(agent.notebook.starts)
        if held.allows("start") and any(each.begun and each.claim == held.claim for each in starts):
            held.go("start")
    return (yield from end(agent, held, kind, **fields))


def give_back(agent: Agent, held: LeaseState, seconds: float = _PARTING_SECONDS) -> Flow[None]:
    """No work has begun under this claim, and none will. So even a `once` task can be released."""
    if held.allows("undo start"):
        held.go("undo start")
    if held.ending is None and held.is_in_log(agent) and not agent.halted:
        yield from in_background(agent, end(agent, held, "release"), seconds)
    elif held.ending is None:
        agent.keeping.leases.pop(held, None)


def give_back_all(
    agent: Agent, leases: list[LeaseState], seconds: float | None = None
) -> Flow[None]:
    """Side by side, so that they can share an append. By default it waits for the timeout."""
    has_ended: list[LeaseState] = []

    def one(held: LeaseState) -> Flow[None]:
        try:
            yield from give_back(agent, held, math.inf)
        finally:
            has_ended.append(held)

    for held in leases:
        yield from in_background(agent, one(held), 0)
    patience = Deadline(agent.host, agent.timeout if seconds is None else seconds)
    while patience.left and len(has_ended) < len(leases):
        yield Await(agent.changed, patience.left)


def in_background(
    agent: Agent, flow: Flow[object], seconds: float = _PARTING_SECONDS
) -> Flow[None]:
    """Wait for a flow that goes on even if its caller does not. Closing the client waits too."""
    has_ended = False

    def errand() -> Flow[None]:
        nonlocal has_ended
        try:
            yield from flow
        except BoardkitError as trouble:
            logger.warning("the end of a claim is not on the board: %s", trouble)
        finally:
            has_ended = True
            agent.claims.errands -= 1
            agent.changed.fire()

    agent.claims.errands += 1
    yield Spawn(errand())
    patience = Deadline(agent.host, seconds)
    while patience.left and not has_ended:
        yield Await(agent.changed, patience.left)


def is_unsaved(agent: Agent, held: LeaseState) -> bool:
    """Whether its ending is neither in the log nor in the outbox."""
    return held.phase == "ending" and not agent.outbox().holds(ending_id(held.claim))


def see_through(agent: Agent, held: LeaseState, give_up: Callable[[], bool]) -> Flow[None]:
    """Keep sending the claim's ending through an outage. If we give up, the outbox has it."""
    while held.phase == "ending":
        try:
            yield from deliver_ending(agent, held)
        except EndedOtherwise:
            return
        except OUTAGE:
            if give_up():
                raise
            yield Sleep(OUTAGE_PAUSE_SECONDS)

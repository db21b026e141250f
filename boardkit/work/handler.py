"""Run a handler under a started claim, and end the claim by what it did."""

import inspect
import logging
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from boardkit.errors import BoardkitError, FinalFailure, LeaseLost, TaskFailed, TryAgain
from boardkit.format.inert import quoted
from boardkit.state.recorded import RecordedError
from boardkit.state.terms import RUN_ONLY
from boardkit.sync.effects import Await, Flow, HandlerRaised
from boardkit.sync.outgoing import Receipt
from boardkit.work.agent import Agent
from boardkit.work.failures import (
    causes_of,
    describe_error,
    error_types,
    is_from_a_child,
    leaves_doubt,
)
from boardkit.work.finish import (
    OUTAGE,
    EndedOtherwise,
    deliver_ending,
    end,
    give_back,
    in_background,
    is_unsaved,
)
from boardkit.work.lease import LeaseState
from boardkit.work.manage import time_after

logger = logging.getLogger("boardkit")

#: Runs the handler on a lease that has been started, and returns its result.
Perform = Callable[[LeaseState], Flow[Any]]


def execute(
    agent: Agent, held: LeaseState, perform: Perform, *, error_comes_first: bool = False
) -> Flow[BaseException | None]:
    """Returns the error that failed it. The claim is ended, unless the handler has done that.

    With `error_comes_first`, an outage that leaves a `fail` in the outbox is not raised.
    """
    result, error = None, None
    try:
        result = yield from perform(held)
        _refuse_if_lazy(result)
    except HandlerRaised as raised:
        error = raised.error
        if not raised.has_begun:
            yield from give_back(agent, held)
            return error
    except Exception as raised:
        error = raised
    error = _as_it_counts(agent, held, error)
    with suppress(EndedOtherwise, *OUTAGE if error is not None and error_comes_first else ()):
        yield from _conclude(agent, held, result, error)
    return None if held.steps.is_parked or isinstance(error, TryAgain) else error


def leave(agent: Agent, held: LeaseState, error: BaseException | None) -> Flow[bool]:
    """End a claim as its `with` block ends, unless the block did. Returns whether to try again."""
    counted = _as_it_counts(agent, held, error)
    try:
        was_ended = held.ending is not None
        yield from _conclude(agent, held, None, counted)
        if was_ended and is_unsaved(agent, held):  # The ending was interrupted before it was saved.
            yield from deliver_ending(agent, held)
    except EndedOtherwise:
        pass
    except BoardkitError as trouble:
        if error is None:
            raise
        # The block's own exception is the one that its caller needs.
        logger.warning("the end of %s is not on the board: %s", quoted(held.task.label), trouble)
    if isinstance(error, TryAgain) and counted is not None and counted is not error:
        raise HandlerRaised(counted)
    return isinstance(counted, TryAgain)


def _as_it_counts(
    agent: Agent, held: LeaseState, error: BaseException | None
) -> BaseException | None:
    """It is a `TryAgain` only if that can be granted, so that none ever reaches an outer claim."""
    if held.steps.cut_by is not None:
        return held.steps.cut_by
    causes = [] if error is None else causes_of(error)
    pleas = [each for each in causes if isinstance(each, TryAgain)]
    if not pleas or len(pleas) < len(causes):
        return error
    if not held.task.movable and (error is not pleas[0] or is_from_a_child(error)):
        return FinalFailure(
            "a child task or thread raised TryAgain, but the others may have done their work."
            " Raise it in the function itself"
        )
    if held.ending or not held.is_in_log(agent):
        return LeaseLost(
            f"the lease on {quoted(held.task.label)} is lost: it cannot be tried again"
        )
    return max(pleas, key=lambda each: each.after)


def _conclude(
    agent: Agent, held: LeaseState, result: Any, error: BaseException | None
) -> Flow[None]:
    """Steps that are still running finish first, or are told to stop."""
    held.steps.is_over = True
    for step in held.steps.running:
        step.recall("the handler of its task has ended")
    held.news.fire()
    try:
        while held.steps.going:
            yield Await(held.news, math.inf)
    except GeneratorExit:
        raise
    except BaseException:
        yield from in_background(agent, _conclude(agent, held, result, error))
        raise
    if held.ending is None and error is None:
        yield from end(agent, held, "done", result=result)
    elif held.ending is None and error is not None:
        yield from _report(agent, held, error)


def _report(agent: Agent, held: LeaseState, error: BaseException) -> Flow[Receipt]:
    """End a started claim whose handler raised. Even on a lost lease, the execution is reported."""
    causes = causes_of(error)
    if isinstance(error, TryAgain) and held.is_in_log(agent):
        if held.allows("undo start"):
            held.go("undo start")
        return end(agent, held, "release", not_before=time_after(agent.host.now_ms(), error.after))
    if (
        held.recalled
        and all(isinstance(each, LeaseLost) for each in causes)
        and held.is_in_log(agent)
    ):
        return end(agent, held, "release")
    retry, is_cut = held.work.retry, any(map(leaves_doubt, causes))
    is_final = any(isinstance(each, FinalFailure | TaskFailed) for each in causes)
    if retry and not is_cut:
        is_final |= not all(isinstance(each, tuple(retry.on)) for each in causes)
    text = describe_error(error, held.hidden)
    if isinstance(error, RecordedError) and RUN_ONLY in held.task.needs:
        text = error.recorded.error or text  # So that its caller gets what this handler got.
    return end(
        agent,
        held,
        "fail",
        error=text,
        error_types=error_types(error),
        final=is_final or None,
        unsure=(is_cut and is_doubtful(held)) or None,
        held_to=next(
            (at for bound, at in held.steps.held_to if id(bound) in map(id, causes)), None
        ),
    )


def is_doubtful(held: LeaseState) -> bool:
    """Whether somebody would act on the news that it has failed, if it was only cut off."""
    return not held.task.movable or held.work.parent is not None


def _refuse_if_lazy(result: object) -> None:
    """These stand for work that nobody will now do, or wait for."""
    futures = sys.modules.get("concurrent.futures")
    is_pending = futures and isinstance(result, futures.Future) and not result.done()
    is_lazy = inspect.isgenerator(result) or inspect.isasyncgen(result)
    if inspect.iscoroutine(result):
        result.close()
    if is_pending or is_lazy or inspect.isawaitable(result) or isinstance(result, map | filter):
        raise FinalFailure(
            f"the handler returned a {type(result).__name__} without doing its work:"
            " is it async, or lazy?"
        )

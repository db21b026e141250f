"""Run a handler under a started claim, and end the claim by what it did."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from boardkit.errors import FinalFailure
from boardkit.sync.effects import Flow, HandlerRaised
from boardkit.work.agent import Agent
from boardkit.work.finish import OUTAGE, EndedOtherwise, end, give_back, report_failure
from boardkit.work.lease import LeaseState

#: Runs the handler on a lease that has been started, and returns its result.
Perform = Callable[[LeaseState], Flow[Any]]


def execute(
    agent: Agent, held: LeaseState, perform: Perform, *, error_comes_first: bool = False
) -> Flow[BaseException | None]:
    """Returns what the handler raised. The claim is ended, unless the handler has done that.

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
    with suppress(EndedOtherwise):
        if held.ending is None and error is None:
            yield from end(agent, held, "done", result=result)
        elif held.ending is None and error is not None:
            with suppress(*OUTAGE if error_comes_first else ()):
                yield from report_failure(agent, held, error)
    return error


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

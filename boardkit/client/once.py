"""`once` and `once_per`: call a function once, whoever calls it and however often."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, get_type_hints

from boardkit.client.connection import Connection
from boardkit.client.handlers import check_function, is_async, perform, running_leases
from boardkit.client.labels import EmptyField, check_names, has_mask, label_of
from boardkit.client.lease import AsyncLease, BaseLease, Lease, effect_key
from boardkit.client.methods import run_async
from boardkit.errors import (
    Erased,
    IdConflict,
    InDoubt,
    InvalidInput,
    PossiblyCommitted,
    ResultLost,
    TaskFailed,
    TimedOut,
    Unreadable,
)
from boardkit.format.annotations import returned_by
from boardkit.format.inert import quoted
from boardkit.format.kinds import SAFETIES
from boardkit.state.tasks import Safety
from boardkit.state.terms import RUN_ONLY
from boardkit.sync.effects import Flow, HandlerRaised
from boardkit.sync.queries import masks
from boardkit.sync.read.catch_up import mending
from boardkit.sync.retries import Deadline
from boardkit.work.agent import Agent
from boardkit.work.call import TaskCall
from boardkit.work.failures import describe_error
from boardkit.work.lease import Work, check_lease
from boardkit.work.manage import NewTask
from boardkit.work.once import call_once, unless_in_doubt
from boardkit.work.retry import MOST_ATTEMPTS, Retry, check_retry

_DO_NOT_RETRY = "Do not call this tool again for this request; tell the user."


@dataclass(frozen=True, slots=True)
class Options:
    safety: Safety
    approvers: list[str]
    lease: int | None
    timeout: float | None
    retry: Retry | None = None
    as_tool: bool = False

    def __post_init__(self) -> None:
        check_lease(self.lease)
        if self.safety not in SAFETIES:
            raise InvalidInput(f"the safety is one of {', '.join(SAFETIES)}")
        check_retry(self.retry, self.safety)
        timeout = self.timeout
        if not (timeout is None or (isinstance(timeout, int | float) and timeout >= 0)):
            raise InvalidInput("the timeout is a number of seconds, from 0 up")

    def call(
        self, label: str, given: Any, work: Work, matches: Callable[[Any], bool], classes: set[type]
    ) -> TaskCall:
        # With no `retry`, each new caller of a movable function has another go.
        attempts = (self.retry or Retry(3 if self.safety == "once" else MOST_ATTEMPTS)).attempts
        wanted = NewTask(
            label,
            given,
            self.safety,
            needs=[RUN_ONLY],
            max_attempts=attempts,
            approvers=self.approvers,
        )
        return TaskCall(wanted, self.lease, work, matches, classes)


def _run(
    connection: Connection,
    call: TaskCall,
    function: Callable[[], Any],
    options: Options,
    awaits: bool,
    around: Sequence[BaseLease],
) -> Flow[Any]:
    """`around` are the caller's leases, which a flow on the driver's thread could not look up."""
    session, kind = connection.session, AsyncLease if awaits else Lease
    _refuse_deadlock(session, call.label, around)
    call.work.hidden = [call.work.hidden, *(each._held.hidden for each in around[-1:])]
    patience = Deadline(session.host, math.inf if options.timeout is None else options.timeout)
    # A model cannot sit in a tool call until a person answers.
    approval = Deadline(session.host, options.timeout or 0) if options.as_tool else None
    run = partial(perform, kind, session, connection.driver, lambda _: function())
    return call_once(session, call, unless_in_doubt(patience, approval), run)


def once(
    connection: Connection,
    label: str,
    function: Callable[[], Any],
    given: Any,
    options: Options,
    awaits: bool,
) -> Flow[Any]:
    from boardkit.format.calls import data_classes_in, stands_for, stored_input

    check_function(function, "the function", may_be_async=awaits)
    work = Work(returns=returned_by(function), retry=options.retry)
    stored, matches = stored_input(given, "the input"), partial(stands_for, value=given)
    call = options.call(label, stored, work, matches, data_classes_in(given))
    return _run(connection, call, function, options, awaits, running_leases())


def once_per(
    connection: Connection, template: str, ignore: frozenset[str], options: Options, function: Any
) -> Any:
    from boardkit.format.calls import Arguments  # msgspec is slow to import.

    check_function(function, "the function", may_be_async=True)
    signature, awaits = inspect.signature(function), is_async(function)
    check_names(template, ignore, signature)
    is_masked = has_mask(template)
    # Not before the first call, since the class may be defined further down.
    returns = cache(partial(returned_by, function))

    def flow(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Flow[Any]:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        try:
            # With a stand-in for each mask, so that a bad call is refused before any read.
            label = label_of(template, bound.arguments, lambda _: "…")
        except EmptyField as fault:
            if not options.as_tool:
                raise
            return _telling(f"Refused: {fault.message}. Nothing was done.")
        call = partial(labelled, bound, partial(function, *arguments, **keywords), running_leases())
        return masked(bound, call) if is_masked else call(label)

    def masked(bound: inspect.BoundArguments, call: Callable[[str], Flow[Any]]) -> Flow[Any]:
        session = connection.session
        mask = yield from mending(session, partial(masks, session))
        return (yield from call(label_of(template, bound.arguments, mask)))

    def labelled(
        bound: inspect.BoundArguments,
        itself: Callable[[], Any],
        around: Sequence[BaseLease],
        label: str,
    ) -> Flow[Any]:
        # An approver has to see all that the function will be given.
        given = Arguments(bound, bool(options.approvers), ignore, label)
        work = Work(returns=returns(), retry=options.retry, hidden=given.hidden)
        call = options.call(label, given.input, work, given.match, given.classes)
        called = _run(connection, call, itself, options, awaits, around)
        return _for_a_model(connection.session, label, called) if options.as_tool else called

    @wraps(function)
    def blocking(*arguments: Any, **keywords: Any) -> Any:
        return connection.run(flow(arguments, keywords))

    @wraps(function)
    async def awaited(*arguments: Any, **keywords: Any) -> Any:
        return await run_async(connection.driver, flow(arguments, keywords))

    wrapper = awaited if awaits else blocking
    with suppress(InvalidInput):  # The first call will say so.
        if options.as_tool and returns() not in (Any, str):
            _admit_text(wrapper, signature, returns())
    return wrapper


def _refuse_deadlock(session: Agent, label: str, around: Sequence[BaseLease]) -> None:
    key = isinstance(label, str) and effect_key(session, label)
    if any(lease.idempotency_key == key and not lease.ended for lease in around):
        raise InvalidInput(f"task {quoted(label)} is running here, and would wait for itself")


def _admit_text(wrapper: Any, signature: inspect.Signature, returns: Any) -> None:
    """A framework checks a tool's result against its annotation, which must allow our texts."""
    with suppress(NameError, TypeError):
        hints = get_type_hints(wrapper, include_extras=True) | {"return": returns | str}
        parameters = [
            each.replace(annotation=hints.get(name, each.annotation))
            for name, each in signature.parameters.items()
        ]
        wrapper.__annotations__ = hints
        wrapper.__signature__ = inspect.Signature(parameters, return_annotation=hints["return"])


def _telling(text: str) -> Flow[str]:
    yield from ()
    return text


def _for_a_model(session: Agent, label: str, called: Flow[Any]) -> Flow[Any]:
    """Frameworks hide an exception's text from the model, or end the run on it."""
    try:
        value = yield from called
        if value is not None or session.replica.tasks[label].changed_kind != "resolve":
            return value
        news = "Done, but a person settled it by hand, and gave no result."
    except HandlerRaised as raised:
        if not isinstance(raised.error, Exception):
            raise
        news = f"Failed: {quoted(describe_error(raised.error), 300)}."
    except (InDoubt, PossiblyCommitted):
        news = "In doubt: this may or may not have been done, and a person has to find out."
    except IdConflict:
        news = "Conflict: this was asked for before, with other arguments. Nothing was done now."
    except Erased:
        news = "Erased: this was asked for before, and its record has been erased since."
    except Unreadable:
        news = "Unreadable: this was asked for before, and its record does not open for this key."
    except ResultLost:
        news = "Done, but its result could not be stored."
    except TaskFailed as failure:
        is_denied = session.replica.tasks[label].is_denied
        news = f"{'Denied' if is_denied else 'Failed'}: {failure.message}."
    except TimedOut:
        if session.replica.needs_approval(session.replica.tasks[label]):
            return (
                f"Waiting for approval: a person has to approve {quoted(label, 200)}. Nothing was"
                " done. Tell the user, and do not call this tool again until they have."
            )
        news = "Still running: an earlier call is doing this."
    return f"{news} {_DO_NOT_RETRY}"

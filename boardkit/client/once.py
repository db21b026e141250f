"""`once` and `once_per`: call a function once, whoever calls it and however often."""

import inspect
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from string import Formatter
from typing import Any, get_type_hints

from boardkit.client.connection import Connection
from boardkit.client.handlers import check_function, is_async, perform, running_leases
from boardkit.client.lease import AsyncLease, Lease, effect_key
from boardkit.client.methods import run_async
from boardkit.errors import (
    IdConflict,
    InDoubt,
    InvalidInput,
    PossiblyCommitted,
    ResultLost,
    TaskFailed,
    TimedOut,
)
from boardkit.format.inert import quoted
from boardkit.format.kinds import SAFETIES
from boardkit.format.payloads import storable
from boardkit.state.tasks import Safety
from boardkit.state.terms import RUN_ONLY
from boardkit.sync.effects import Flow, HandlerRaised
from boardkit.sync.retries import Deadline
from boardkit.work.agent import Agent
from boardkit.work.finish import describe_error
from boardkit.work.lease import check_lease
from boardkit.work.manage import NewTask
from boardkit.work.once import Once, run_once, unless_in_doubt

_DO_NOT_RETRY = "Do not call this tool again for this request; tell the user."


@dataclass(frozen=True, slots=True)
class Options:
    safety: Safety
    approvers: list[str]
    lease: int
    timeout: float | None
    as_tool: bool = False

    def __post_init__(self) -> None:
        check_lease(self.lease)
        if self.safety not in SAFETIES:
            raise InvalidInput(f"the safety is one of {', '.join(SAFETIES)}")
        timeout = self.timeout
        if not (timeout is None or (isinstance(timeout, int | float) and timeout >= 0)):
            raise InvalidInput("the timeout is a number of seconds, from 0 up")


def call_once(
    connection: Connection,
    label: str,
    function: Callable[[], Any],
    given: Any,
    options: Options,
    *,
    awaits: bool,
    returns: Any,
) -> Flow[Any]:
    from boardkit.format.values import from_json

    session, driver = connection.session, connection.driver
    patience = Deadline(session.host, math.inf if options.timeout is None else options.timeout)
    # A model cannot sit in a tool call until a person answers.
    approval = Deadline(session.host, options.timeout or 0) if options.as_tool else None
    wanted = NewTask(label, given, options.safety, needs=[RUN_ONLY], approvers=options.approvers)
    kind = AsyncLease if awaits else Lease
    ran = yield from run_once(
        session,
        Once(wanted, options.lease, unless_in_doubt(patience, approval)),
        partial(perform, kind, session, driver, lambda _: function()),
    )
    if ran.error is not None:
        raise HandlerRaised(ran.error)
    return from_json(ran.result, returns)


def once(
    connection: Connection,
    label: str,
    function: Callable[[], Any],
    given: Any,
    options: Options,
    awaits: bool,
) -> Flow[Any]:
    from boardkit.format.values import returned_by

    check_function(function, "the function", may_be_async=awaits)
    _refuse_deadlock(connection.session, label)
    given, returns = storable(given, "the input"), returned_by(function)
    return call_once(connection, label, function, given, options, awaits=awaits, returns=returns)


def once_per(
    connection: Connection, template: str, ignore: frozenset[str], options: Options, function: Any
) -> Any:
    from boardkit.format.values import returned_by

    check_function(function, "the function", may_be_async=True)
    signature, awaits = inspect.signature(function), is_async(function)
    _check_names(template, ignore, signature)

    def flow(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Flow[Any]:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        given = {
            name: storable(value, f"the argument {quoted(name)}", "List it in `ignore`.")
            for name, value in bound.arguments.items()
            if name not in ignore
        }
        label = _LabelFormatter().fill(template, bound.arguments)
        _refuse_deadlock(connection.session, label)
        work, returns = partial(function, *arguments, **keywords), returned_by(function)
        called = call_once(connection, label, work, given, options, awaits=awaits, returns=returns)
        return _for_a_model(connection.session, label, called) if options.as_tool else called

    @wraps(function)
    def blocking(*arguments: Any, **keywords: Any) -> Any:
        return connection.run(flow(arguments, keywords))

    @wraps(function)
    async def awaited(*arguments: Any, **keywords: Any) -> Any:
        return await run_async(connection.driver, flow(arguments, keywords))

    wrapper = awaited if awaits else blocking
    if options.as_tool and returned_by(function) not in (Any, str):
        _admit_text(wrapper, signature, returned_by(function))
    return wrapper


def _refuse_deadlock(session: Agent, label: str) -> None:
    key = isinstance(label, str) and effect_key(session, label)
    if any(lease.idempotency_key == key and not lease.ended for lease in running_leases()):
        raise InvalidInput(f"task {quoted(label)} is running here, and would wait for itself")


class _LabelFormatter(Formatter):
    def fill(self, template: str, arguments: dict[str, Any]) -> str:
        try:
            return self.vformat(template, (), arguments)
        except (AttributeError, LookupError, TypeError, ValueError) as fault:
            raise InvalidInput(f"the label {quoted(template)} cannot be made: {fault}") from None

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        """An object's address, or the order of a set, would give each process its own label."""
        has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
        if not (has_own_text or isinstance(value, int | float | None)):
            raise TypeError(f"a {type(value).__name__} has no lasting text, so use an id")
        return super().convert_field(value, conversion)


def _check_names(template: str, ignore: frozenset[str], signature: inspect.Signature) -> None:
    try:
        fields = [name for _, name, _, _ in Formatter().parse(template) if name is not None]
    except (ValueError, TypeError) as fault:
        raise InvalidInput(f"the label's template is not valid: {fault}") from None
    named = {re.split(r"[.\[]", field)[0] for field in fields}
    for name in sorted((named | ignore) - signature.parameters.keys()):
        where = "`ignore`" if name in ignore else "the label's template"
        raise InvalidInput(
            f"{where} names {quoted(name)}, which is no parameter of the function",
            f"It has {', '.join(signature.parameters) or 'none'}.",
        )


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


def _for_a_model(session: Agent, label: str, called: Flow[Any]) -> Flow[Any]:
    """Frameworks hide an exception's text from the model, or end the run on it."""
    try:
        return (yield from called)
    except HandlerRaised as raised:
        if not isinstance(raised.error, Exception):
            raise
        news = f"Failed: {quoted(describe_error(raised.error), 300)}."
    except (InDoubt, PossiblyCommitted):
        news = "In doubt: this may or may not have been done, and a person has to find out."
    except IdConflict:
        news = "Conflict: this was asked for before, with other arguments. Nothing was done now."
    except ResultLost:
        news = "Done, but its result could not be stored."
    except TaskFailed as failure:
        is_denied = session.replica.tasks[label].is_denied
        news = f"{'Denied' if is_denied else 'Failed'}: {failure.message}."
    except TimedOut:
        if session.replica.tasks[label].lacks_approval:
            return (
                f"Waiting for approval: a person has to approve {quoted(label, 200)}. Nothing was"
                " done. Tell the user, and do not call this tool again until they have."
            )
        news = "Still running: an earlier call is doing this."
    return f"{news} {_DO_NOT_RETRY}"

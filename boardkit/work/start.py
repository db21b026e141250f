"""The one start that a claim permits."""

from boardkit.errors import InvalidInput, LeaseLost
from boardkit.format.inert import quoted
from boardkit.sync.effects import Flow
from boardkit.work import keeper
from boardkit.work.agent import Agent
from boardkit.work.clearance import clear_to_begin
from boardkit.work.finish import give_back
from boardkit.work.lease import LeaseState


def start(agent: Agent, held: LeaseState, time_limit: float | None = None) -> Flow[None]:
    """From here on the lease renews itself. If this raises, the task was not started.

    No effect comes between the last check and the return, so the caller acts on a fresh one.
    """
    if held.has_started:
        raise InvalidInput(
            f"the claim on {quoted(held.task.label)} has been started already",
            "A claim permits one start: claim the task again.",
        )
    if not held.allows("start"):
        raise LeaseLost(f"the lease on {quoted(held.task.label)} is lost: it has been ended")
    held.go("start")
    try:
        yield from clear_to_begin(agent, held)
    except GeneratorExit:
        raise
    except BaseException:
        yield from give_back(agent, held)
        raise
    if time_limit is not None:
        held.stop_at = agent.host.monotonic() + time_limit
    keeper.keep(agent, held)

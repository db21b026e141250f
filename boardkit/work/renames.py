"""A renamed step records its old labels, so that older code finds it during a rolling deploy."""

from collections.abc import Iterator

from boardkit.errors import Unreadable
from boardkit.format.bodies import Body
from boardkit.sync.write.secrets import masking
from boardkit.work.agent import Agent
from boardkit.work.lease import LeaseState


def old_labels(agent: Agent, labels: list[str]) -> Body:
    """For the entry of a step."""
    return {"was": [_mark(agent, each) for each in labels]} if labels else {}


def new_labels(agent: Agent, owner: LeaseState, labels: list[str]) -> Iterator[str]:
    """Of the steps that an earlier run added in place of one of these."""
    state, run = agent.replica, owner.steps
    if run.renamed is None:
        steps = state.steps(owner.latest(agent))
        named = ((each.label, state.history[each.index].body.get("was")) for each in steps)
        run.renamed = {str(old): new for new, was in named if isinstance(was, list) for old in was}
    for label in labels if run.renamed else ():
        if found := run.renamed.get(_mark(agent, label)):
            yield found


def _mark(agent: Agent, label: str) -> str:
    """A step may have been renamed because its name gave something away."""
    try:
        return masking(agent)(label) if agent.replica.opening.is_private else label
    except Unreadable as fault:
        raise Unreadable(f"`was=` masks the old name, but {fault.message}") from None

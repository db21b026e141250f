"""A renamed step records its old labels, so that older code finds it during a rolling deploy."""

from collections.abc import Iterator

from boardkit.format.bodies import Body
from boardkit.sync.write.secrets import masking
from boardkit.work.agent import Agent
from boardkit.work.lease import LeaseState


def old_labels(agent: Agent, labels: list[str], is_new: bool) -> Body:
    """For the entry of a step."""
    return {"was": [_mark(agent, each, is_new) for each in labels]} if labels else {}


def new_labels(agent: Agent, owner: LeaseState, labels: list[str], is_new: bool) -> Iterator[str]:
    """Of the steps that an earlier run added in place of one of these."""
    state, run = agent.replica, owner.steps
    if run.renamed is None:
        steps = state.steps(owner.latest(agent))
        named = ((each.label, state.history[each.index].body.get("was")) for each in steps)
        run.renamed = {str(old): new for new, was in named if isinstance(was, list) for old in was}
    for label in labels if run.renamed else ():
        if found := run.renamed.get(_mark(agent, label, is_new)):
            yield found


def _mark(agent: Agent, label: str, is_new: bool) -> str:
    """`new=True` is part of it, so that a step which is added later can take a freed name."""
    text = f"new {label}" if is_new else f"old {label}"
    # A step may have been renamed because its name gave something away.
    return masking(agent)(text) if agent.replica.opening.is_private else text

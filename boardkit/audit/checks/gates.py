"""Compiles a policy's flags and `[[require]]` tables to gates, and has them judged."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from boardkit.audit.authority import Authority
from boardkit.audit.checks import conclusions, receipts, release, selections
from boardkit.audit.checks.artifacts import Artifacts
from boardkit.audit.checks.incidents import incidents_of
from boardkit.audit.checks.judge import Case, Gate, Judge, Repeats, Ruling, Selector, TaskCheck
from boardkit.audit.policy import Policy
from boardkit.audit.requirement import Requirement, Variables
from boardkit.audit.timeline import Timeline
from boardkit.audit.trust import Signers
from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.state.patterns import Pattern
from boardkit.state.state import State
from boardkit.views.report import Outcomes

_IS_DONE = partial(receipts.is_in, ("done",), "not-done")
_IS_CLOSED = partial(receipts.is_in, ("done", "cancelled"), "not-complete")
_IS_NOT_FAILED = partial(receipts.is_in, ("queued", "running", "done", "cancelled"), "failed-task")
_IS_VOUCHED_FOR = partial(receipts.is_vouched_for, ())
_NO_FAILED_TASKS = Gate(
    "no-failed-tasks",
    lambda case: case.state.work(),
    [_IS_NOT_FAILED, receipts.hides_no_failure],
    conclude=partial(conclusions.tell_all, "none of the {} tasks has failed"),
)


class Gates:
    """The gates of one policy, for one pass through a board's text."""

    def __init__(
        self, state: State, policy: Policy, signers: Signers | None, clock: Callable[[], int]
    ) -> None:
        self._state, self._policy = state, policy
        self._new_timeline = partial(Timeline, state.history, signers, clock)
        self._timeline, self._doubts = self._new_timeline(), dict[str, int]()
        self._variables = variables = Variables(policy.variables)
        self._gates = [_of_table(each, policy, variables) for each in policy.require]
        self._gates += _of_flags(policy)
        given = [(*(each.by or ()), *(each.approved_by or ())) for each in policy.require]
        self._names = [variables.pattern(name) for names in given for name in names]
        self._earlier = [variables.pattern(p) for each in policy.require for p in each.after or ()]
        for name in self._names if signers else ():
            Authority(state, self._timeline, policy.trust_anyone).refuse_unknown(name)

    def judge(self, repeats: Repeats, now_ms: int, outcomes: Outcomes, is_waiting: bool) -> None:
        """Judge the board as it stands."""
        self._refuse_without_a_key()
        if self._doubts != (doubts := dict(self._state.members.doubts)):
            self._timeline, self._doubts = self._new_timeline(), doubts
        authority = Authority(self._state, self._timeline, self._policy.trust_anyone)
        case = Case(self._state, authority, now_ms, repeats, {}, {}, outcomes.unproven, {})
        judge = Judge(case, outcomes)
        if self._gates and self._state.opening.board:
            if why := authority.why_open(needs_names=bool(self._names)):
                judge.rule(
                    "signers", Ruling(None, f"no gate was judged: {why}", "open-board", True)
                )
            else:
                for name in () if is_waiting else self._names:  # It may yet be granted.
                    authority.refuse_unknown(name)
                required = [task for gate in self._gates for task in judge.run(gate)]
                required += (t for each in self._earlier for t in selections.matching(each, case))
                outcomes.incidents = incidents_of(case, required)
                judge.doubt_inputs()
            outcomes.unproven += [
                f"Anything about {quoted(name)}: no requirement uses that variable."
                for name in sorted(self._variables.unused)
            ]
        if self._policy.no_failed_tasks:  # It takes nobody's word, so any board will do.
            judge.run(_NO_FAILED_TASKS)

    def _refuse_without_a_key(self) -> None:
        is_shut = self._state.opening.is_private and self._state.keyring.opener() is None
        for each in self._policy.require if is_shut else ():
            for name in ("result", "command", "artifacts"):
                if getattr(each, name) is not None:
                    raise InvalidInput(
                        f"the requirement for {quoted(each.task)} has `{name}`, which is sealed on"
                        " a private board",
                        "Give a member's key with --key.",
                    )


def _required(name: str, select: Selector, policy: Policy, by: Sequence[Pattern] = ()) -> Gate:
    """What is asked of every task that a flag or a table names."""
    first: list[TaskCheck] = [receipts.was_not_denied_its_start, _IS_DONE, receipts.has_receipt]
    checks: list[TaskCheck] = [
        receipts.ran_once,
        partial(receipts.is_vouched_for, by),
        receipts.is_beyond_doubt,
    ]
    if policy.max_age is not None:
        checks.append(partial(receipts.is_fresh, policy.max_age))
    if policy.min_witnesses:
        checks.append(partial(receipts.is_witnessed, policy.min_witnesses))
    return Gate(name, select, first, checks)


def _of_table(asked: Requirement, policy: Policy, variables: Variables) -> Gate:
    pattern = variables.pattern(asked.task)
    by, after, approvers = (
        [variables.pattern(each) for each in given or ()]
        for given in (asked.by, asked.after, asked.approved_by)
    )
    select = partial(selections.by_pattern, pattern, asked.count, asked.newest)
    gate = _required("require", select, policy, by)
    first, checks = [*gate.prerequisites], [*gate.checks, receipts.tell_author]
    checks.append(partial(release.began_after, after))
    if asked.command:
        checks.append(partial(release.ran_command, variables.json(asked.command)))
    if asked.result:
        checks.append(partial(release.gave_result, variables.json(asked.result)))
    if approvers:
        first.insert(0, partial(release.is_not_denied, approvers))
        checks.append(partial(release.is_approved, approvers, bool(asked.artifacts)))
    if asked.max_age is not None:
        checks.append(partial(receipts.is_fresh, asked.max_age))
    may_choose_anew = asked.newest and not pattern.is_literal
    gate = gate._replace(prerequisites=first, checks=checks, may_choose_anew=may_choose_anew)
    if not asked.artifacts:
        return gate
    folder = policy.artifacts_from or os.path.dirname(policy.file or "")
    artifacts = Artifacts(list(map(variables.glob, asked.artifacts)), os.fspath(folder))
    return gate._replace(conclude=partial(release.made_files, artifacts, pattern))


def _of_flags(policy: Policy) -> Iterator[Gate]:
    if globs := policy.require_done:
        gate = _required("require-done", partial(selections.by_globs, globs), policy)
        first = [_IS_DONE] if policy.accept_resolved else gate.prerequisites
        yield gate._replace(prerequisites=first, conclude=partial(conclusions.tell_required, globs))
    least = policy.min_witnesses
    witnessed: list[TaskCheck] = [partial(receipts.is_witnessed, least)] if least else []
    vouched: list[TaskCheck] = [_IS_VOUCHED_FOR, receipts.is_beyond_doubt]
    if policy.require_complete:
        checks = [*vouched, receipts.ran_once, *witnessed]
        every = selections.every_task
        yield Gate("require-complete", every, [_IS_CLOSED], checks, conclusions.all_closed)
    if globs or policy.require:
        return
    # No task is named, so each check applies to every done task.
    if policy.max_age is not None:
        yield Gate("max-age", lambda _: (), conclude=partial(conclusions.is_active, policy.max_age))
    if witnessed:
        checks = [receipts.is_beyond_doubt, *witnessed]
        yield Gate("min-witnesses", selections.done_tasks, (), checks, conclusions.any_to_see)
    if policy.signers and not policy.require_complete:
        tell_all = partial(conclusions.tell_all, "signers closed all {} done tasks")
        yield Gate("signers", selections.done_tasks, (), vouched, tell_all)

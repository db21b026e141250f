"""Compiles a policy's flags and `[[require]]` tables to gates, and has them judged."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from boardkit.audit.authority import Authority
from boardkit.audit.checks import conclusions, receipts, release, selections
from boardkit.audit.checks.artifacts import Artifacts
from boardkit.audit.checks.judge import Case, Gate, Judge, Repeats, Ruling, TaskCheck
from boardkit.audit.policy import Policy
from boardkit.audit.requirement import Requirement, Variables
from boardkit.audit.timeline import Timeline
from boardkit.audit.trust import Signers
from boardkit.format.inert import quoted
from boardkit.state.state import State
from boardkit.views.report import Outcomes

_IS_DONE = partial(receipts.is_in, ("done",), "not-done")
_IS_CLOSED = partial(receipts.is_in, ("done", "cancelled"), "not-complete")
_IS_NOT_FAILED = partial(receipts.is_in, ("queued", "running", "done", "cancelled"), "failed-task")
_IS_VOUCHED_FOR = partial(receipts.is_vouched_for, ())
_NO_FAILED_TASKS = Gate(
    "no-failed-tasks",
    selections.every_task,
    [_IS_NOT_FAILED],
    conclude=partial(conclusions.tell_all, "none of the {} tasks has failed"),
)


class Gates:
    """The gates of one policy, for one pass through a board's text."""

    def __init__(
        self, state: State, policy: Policy, signers: Signers | None, clock: Callable[[], int]
    ) -> None:
        self._state, self._policy = state, policy
        self._timeline = Timeline(state.history, signers, clock)
        self._variables = variables = Variables(policy.variables)
        self._gates = [_of_table(each, policy, variables) for each in policy.require]
        self._gates += _of_flags(policy)
        given = [(*(each.by or ()), *(each.approved_by or ())) for each in policy.require]
        self._names = [variables.pattern(name) for names in given for name in names]
        for name in self._names if signers else ():
            Authority(state, self._timeline, policy.trust_anyone).refuse_unknown(name)

    def judge(self, repeats: Repeats, now_ms: int, outcomes: Outcomes) -> None:
        """Judge the board as it stands."""
        authority = Authority(self._state, self._timeline, self._policy.trust_anyone)
        judge = Judge(Case(self._state, authority, now_ms, repeats, {}), outcomes)
        if self._gates and self._state.opening.board:
            if why := authority.why_open(needs_names=bool(self._names)):
                judge.rule("signers", Ruling(None, f"no gate was judged: {why}", "open-board"))
            else:
                for name in self._names:
                    authority.refuse_unknown(name)
                for gate in self._gates:
                    judge.run(gate)
                judge.doubt_inputs()
            outcomes.unproven += [
                f"Anything about {quoted(name)}: no requirement uses that variable."
                for name in sorted(self._variables.unused)
            ]
        if self._policy.no_failed_tasks:  # It takes nobody's word, so any board will do.
            judge.run(_NO_FAILED_TASKS)


def _of_table(asked: Requirement, policy: Policy, variables: Variables) -> Gate:
    pattern = variables.pattern(asked.task)
    by, after, approvers = (
        [variables.pattern(each) for each in given or ()]
        for given in (asked.by, asked.after, asked.approved_by)
    )
    checks: list[TaskCheck] = [
        receipts.ran_once,
        partial(receipts.is_vouched_for, by),
        receipts.tell_author,
        partial(release.began_after, after),
    ]
    if asked.command:
        checks.append(partial(release.ran_command, variables.json(asked.command)))
    if asked.result:
        checks.append(partial(release.gave_result, variables.json(asked.result)))
    if approvers:
        checks.append(partial(release.is_approved, approvers, bool(asked.artifacts)))
    ages = (asked.max_age, policy.max_age)
    checks += [partial(receipts.is_fresh, most) for most in ages if most is not None]
    select = partial(selections.by_pattern, pattern, asked.count, asked.newest)
    gate = Gate("require", select, [_IS_DONE, receipts.has_receipt], checks)
    if not asked.artifacts:
        return gate
    globs = list(map(variables.glob, asked.artifacts))
    artifacts = Artifacts(globs, os.path.dirname(policy.file or ""))
    return gate._replace(conclude=partial(release.made_files, artifacts, pattern))


def _of_flags(policy: Policy) -> Iterator[Gate]:
    globs, required = policy.require_done, partial(selections.passed_by, "require-done")
    if globs:
        by_hand = [] if policy.accept_resolved else [receipts.has_receipt]
        yield Gate(
            "require-done",
            partial(selections.by_globs, globs),
            [_IS_DONE, *by_hand, _IS_VOUCHED_FOR, receipts.ran_once],
            conclude=partial(conclusions.tell_required, globs),
        )
    if policy.require_complete:
        closed: list[TaskCheck] = [_IS_CLOSED, _IS_VOUCHED_FOR, receipts.ran_once]
        yield Gate(
            "require-complete", selections.every_task, closed, conclude=conclusions.all_closed
        )
    if policy.max_age is not None and globs:
        yield Gate("max-age", required, [partial(receipts.is_fresh, policy.max_age)])
    elif policy.max_age is not None:
        yield Gate("max-age", lambda _: (), conclude=partial(conclusions.is_active, policy.max_age))
    if policy.min_witnesses:
        select = required if globs and not policy.require_complete else selections.done_tasks
        gate = Gate("min-witnesses", select, [partial(receipts.is_witnessed, policy.min_witnesses)])
        yield gate if globs else gate._replace(conclude=conclusions.any_to_see)
    if policy.checks_receipts and not policy.has_gates:
        tell_all = partial(conclusions.tell_all, "signers closed all {} done tasks")
        yield Gate("signers", selections.done_tasks, [_IS_VOUCHED_FOR], conclude=tell_all)

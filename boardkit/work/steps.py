"""The steps, pauses, waits and locks of a handler. Each step is a task of its own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.limits import LABEL_CHARS
from boardkit.state.outcomes import Setback, error_for, outcome_of, setback_of
from boardkit.state.recorded import error_of, value_of
from boardkit.state.terms import RUN_ONLY
from boardkit.state.why import known_task, no_such_task
from boardkit.sync.effects import Flow, HandlerRaised
from boardkit.sync.read.catch_up import catch_up, mending, was_read_within
from boardkit.sync.write.open import ready_to_write
from boardkit.work.call import TaskCall, add, claim_and_start, compare
from boardkit.work.claim import keep_withdrawing
from boardkit.work.clearance import lost_starts
from boardkit.work.failures import is_cancellation, log_failure
from boardkit.work.finish import OUTAGE, give_back, in_background, see_through
from boardkit.work.handler import Perform, execute
from boardkit.work.holding import check, why_lost
from boardkit.work.lease import LeaseState
from boardkit.work.locks import Taker
from boardkit.work.manage import NewTask, draft_task
from boardkit.work.renames import new_labels, old_labels
from boardkit.work.retry import MOST_ATTEMPTS
from boardkit.work.scheduler import Ask, Scheduler

_MISSING = Setback("missing", 0)


def step(
    run: Scheduler, ask: Ask, of: str, call: TaskCall, perform: Perform, was: Sequence[str] = ()
) -> Flow[Any]:
    """A step of the task `of`, named as the call's task. Returns its result, whoever ran it."""
    run.check()
    labels = [_take_name(run, of, name) for name in (call.label, *was)]
    return (yield from _Step(run, ask, of, labels, call, perform).outcome())


def pause(run: Scheduler, ask: Ask, of: str, name: str, seconds: float) -> Flow[None]:
    """A step that does nothing, and is not due before its time."""

    def nothing(_: LeaseState) -> Flow[None]:
        yield from ()

    if seconds is None:
        raise InvalidInput("a pause is a number of seconds, from 0 up")
    wanted = NewTask(name, safety="idempotent", max_attempts=MOST_ATTEMPTS, delay=seconds)
    yield from step(run, ask, of, TaskCall(wanted, 0), nothing)


def wait_for(run: Scheduler, ask: Ask, label: str, missing_ok: bool) -> Flow[Any]:
    agent = run.agent
    if any(label == each.task.label for each in run.held.lineage()):
        raise InvalidInput(f"task {quoted(label)} cannot wait for itself")
    run.waits[label] = run.waits.get(label, 0) + 1
    ask.label, name = label, f"{run.waits[label]} {label}"

    def look() -> Flow[None]:
        yield from catch_up(agent, agent.deadline())
        ask.is_fresh = True
        if not (missing_ok or label in agent.replica.tasks):
            ask.setback = _MISSING

    def wait() -> Flow[Any]:
        ask.setback = recorded = run.earlier.setback_of(name)
        yield from run.serve(ask, look)
        setback = ask.setback or setback_of(agent.replica, agent.replica.tasks[label])
        if setback is None:
            return outcome_of(agent.replica, agent.replica.tasks[label])
        if recorded is None:
            run.earlier.note(name, setback)
        state = agent.replica
        error = no_such_task(label) if setback == _MISSING else error_for(state, label, setback)
        if recorded and label in state.tasks and state.has_result(state.tasks[label]):
            error.message += (
                ". It is done since, but this handler went on from its failure. To take the result"
                " all the same, use `task retry --force`"
            )
        run.held.steps.held_to.append((error, setback.at))
        raise error

    return (yield from mending(agent, wait))


def lock(run: Scheduler, ask: Ask, taker: Taker) -> Flow[None]:
    """Its caller releases what the taker has, even if this raises."""
    ask.taker, taker.task = taker, run.held
    return run.serve(ask, taker.attempt)


def _take_name(run: Scheduler, of: str, name: str) -> str:
    if not (isinstance(name, str) and name):
        raise InvalidInput("a step's name is a string that is not empty")
    if len(label := f"{of}/{name}") > LABEL_CHARS:
        raise InvalidInput(
            f"the step {quoted(name)} would have a label of {len(label)} characters, with its"
            f" task's, and the limit is {LABEL_CHARS}",
            "Shorten the step's name, or the task's label.",
        )
    if label in run.names:
        raise InvalidInput(
            f"the step name {quoted(name)} is used twice in one run of {quoted(of)}",
            'Give each step a name of its own, as in f"mail-{n}".',
        )
    run.names.add(label)
    return label


class _Step:
    def __init__(
        self, run: Scheduler, ask: Ask, of: str, labels: list[str], call: TaskCall, perform: Perform
    ) -> None:
        self._run, self._agent, self._parent = run, run.agent, run.held
        self._ask, self._labels, self._call, self._perform = ask, labels, call, perform
        self._owner = next(each for each in run.held.lineage() if each.task.label == of)
        self._has_tried_to_add = False
        #: What its function last raised here, and under which claim.
        self._error: tuple[str, BaseException] | None = None

    def outcome(self) -> Flow[Any]:
        try:
            return (yield from mending(self._agent, self._outcome))
        except GeneratorExit:
            raise
        except BaseException:
            if pending := self._agent.claims.open_claims.pop(self._ask.label, None):
                yield from in_background(self._agent, keep_withdrawing(self._agent, pending), 0)
            raise

    def _outcome(self) -> Flow[Any]:
        agent, ask = self._agent, self._ask
        yield from self._run.look(self._find)
        yield from self._run.serve(ask, self._go)
        if ask.label not in self._parent.steps.reached:
            yield from self._run.look(self._compare)
        state, task = agent.replica, known_task(agent.replica, ask.label)
        if (setback := ask.setback or setback_of(state, task)) is None:
            return value_of(state, task, self._call.work.returns)
        # Only a handler that never replays may branch on more than the board holds.
        if self._error and self._error[0] == task.claim and not self._parent.task.movable:
            raise HandlerRaised(self._error[1])
        raise error_of(state, ask.label, setback)

    def _find(self) -> None:
        """Under its own name or an old one. One that has started goes before any that has not."""
        ask, call, parent = self._ask, self._call, self._parent
        found = [step for label in self._labels if (step := self._agent.replica.tasks.get(label))]
        later = () if found else new_labels(self._agent, self._owner, self._labels)
        if renamed := next((each for each in later if each not in self._run.names), None):
            if ask.is_new:
                self._run.earlier.refuse_old_name(self._labels[0], renamed)
                self._run.check()
                check(self._agent, parent)
            self._labels.append(renamed)
            self._run.names.add(renamed)
            found = [self._agent.replica.tasks[renamed]]
        task = max(found, key=lambda each: (each.has_started, -each.index), default=None)
        ask.label = task.label if task else self._labels[0]
        ask.is_once = (task or call.wanted).safety == "once"
        wanted = replace(call.wanted, task=ask.label, needs=[RUN_ONLY])
        work = replace(
            call.work, parent=parent, skipped_outside=lambda: self._run.skipped_step(ask)
        )
        self._call = replace(call, wanted=wanted, lease=parent.task.lease, work=work)
        if task is None:
            if call.refusal:
                raise call.refusal
            draft_task(None, wanted)  # A bad input or setting is refused at once.
        else:
            self._compare()
            parent.steps.reached.update(self._labels)

    def _compare(self) -> None:
        compare(self._agent, self._call, known_task(self._agent.replica, self._ask.label))
        self._parent.steps.reached.add(self._ask.label)

    def _go(self) -> Flow[None]:
        flow = self._try() if self._ask.label in self._agent.replica.tasks else self._add()
        for taker in self._ask.inside if self._ask.kind == "step" else ():
            flow = taker.around(flow)
        return flow

    def _add(self) -> Flow[None]:
        agent, earlier = self._agent, self._run.earlier
        # A step often comes right after a write of its task's, which has read the board.
        is_fresh = was_read_within(agent, agent.writing.round_trip_seconds)
        is_fresh, self._has_tried_to_add = is_fresh and not self._has_tried_to_add, True
        if not is_fresh:
            yield from ready_to_write(agent, agent.deadline())
            check(agent, self._parent)
        for old in self._labels[1:] if self._ask.is_once else ():
            # A restore has lost its start. Only under that name will it be held in doubt.
            if (yield from lost_starts(agent, old, is_needed=True)):
                self._labels.insert(0, self._labels.pop(self._labels.index(old)))
                self._find()
                break
        marks = earlier.marks(self._ask.is_main) if self._owner is self._parent else {}
        marks |= old_labels(agent, self._labels[1:])
        yield from add(agent, self._call, marks)
        earlier.added(marks)

    def _try(self) -> Flow[None]:
        agent, ask, parent = self._agent, self._ask, self._parent
        self._compare()
        held = yield from claim_and_start(agent, self._call)
        if held is None:
            yield from catch_up(agent, agent.deadline())
            return
        held.stop_at = parent.stop_at
        try:
            self._run.check()
            check(agent, parent)
        except BaseException:
            yield from give_back(agent, held)
            raise
        if ask.is_abandoned:
            return (yield from give_back(agent, held))
        ask.running = held
        parent.steps.running.append(held)
        try:
            with suppress(*OUTAGE):
                error = yield from execute(agent, held, self._perform, error_comes_first=True)
                self._heed(held, error)
            yield from see_through(
                agent, held, lambda: bool(why_lost(agent, parent) or agent.halted)
            )
        finally:
            ask.running = None
            parent.steps.running.remove(held)
        return None

    def _heed(self, held: LeaseState, error: BaseException | None) -> None:
        if error is None or is_cancellation(error) or held.recalled:
            return
        if not isinstance(error, Exception):  # Such as an exit, which ends the handler too.
            self._parent.steps.cut_by = error if self._parent.task.movable else None
            raise HandlerRaised(error)
        self._error = held.claim, error
        log_failure(held.task.label, error, self._agent.replica.opening.is_private)

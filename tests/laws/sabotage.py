"""Each takes out the code that keeps one law, to show that the check can fail."""

from unittest.mock import patch

from boardkit.format import calls, results
from boardkit.work import failures, parking, steps
from boardkit.work.earlier_runs import EarlierRuns
from boardkit.work.lease import LeaseState
from boardkit.work.scheduler import Scheduler


def without_the_logs_order():
    at = Scheduler._outcome_at
    return patch.object(Scheduler, "_outcome_at", lambda *given: (index := at(*given)) and -index)


def without_turns():
    return patch.object(Scheduler, "_in_turn", lambda _, ready: ready)


def without_kinds_of_error():
    return patch.object(steps, "error_of", steps.error_for)


def without_a_record_of_waits():
    return patch.object(EarlierRuns, "setback_of", lambda *_: None)


def without_idleness():
    def always_idle(self, agent, held, rest=None, init=Scheduler.__init__):
        init(self, agent, held)

    return patch.object(Scheduler, "__init__", always_idle)


def without_timers():
    return patch.object(parking, "_timer", lambda *_: None)


def without_forms():
    return patch.object(results, "stored", lambda value, _: (results.to_json(value), None))


def without_equal_calls():
    return patch.object(calls, "stands_for", lambda *_: False)


def without_hiding():
    return patch.object(failures, "_QUERY", failures._PASSWORD)


def without_finishing():
    def recall(held, why="it is stopped"):
        held.recalled = why
        held.wake()

    return patch.object(LeaseState, "recall", recall)


#: By the number of the law, and what is taken out.
LAWS = {
    "1-order": without_the_logs_order,
    "1-turns": without_turns,
    "1-errors": without_kinds_of_error,
    "1-waits": without_a_record_of_waits,
    "2-idle": without_idleness,
    "2-timers": without_timers,
    "3-forms": without_forms,
    "4-calls": without_equal_calls,
    "5-hiding": without_hiding,
    "6-finishing": without_finishing,
}

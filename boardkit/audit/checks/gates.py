"""Gates for a receipts wall. They read the ledger, and never change it."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from fnmatch import translate
from itertools import islice

from boardkit.audit.checks.release import RequirementGate
from boardkit.audit.checks.tally import Deed, Tally
from boardkit.audit.findings import audit_finding
from boardkit.audit.policy import Policy
from boardkit.audit.requirement import Variables
from boardkit.audit.trust import Membership, Signers
from boardkit.format.inert import quoted
from boardkit.format.times import format_time
from boardkit.limits import CLOCK_LEAD_SECONDS
from boardkit.state.entries import Entry
from boardkit.state.findings import Finding, who
from boardkit.state.patterns import Pattern
from boardkit.state.state import State
from boardkit.state.tasks import Task
from boardkit.views.report import Outcomes


class Gates:
    def __init__(self, policy: Policy, signers: Signers | None, clock: Callable[[], int]) -> None:
        self.policy, self._tally = policy, Tally(signers, clock)
        self._variables = Variables(policy.variables)
        self._requirements = [
            RequirementGate(each, self._variables, self._tally, policy.file)
            for each in policy.require
        ]
        self._names = [name for each in self._requirements for name in each.names]
        for name in self._names if signers else ():
            self._tally.refuse_unknown(name)
        self._repeats: dict[str | None, list[Finding]] = {}

    def observe(self, entry: Entry) -> None:
        for requirement in self._requirements:
            requirement.observe(entry)
        self._tally.observe(entry)

    def observe_finding(self, finding: Finding) -> None:
        """For each that is not waived."""
        if finding.code == "repeated-execution":
            self._repeats.setdefault(finding.task, []).append(finding)

    def judge(self, reader: State, now_ms: int, outcomes: Outcomes) -> None:
        """Judge the board as it stands."""
        self._now_ms, self._outcomes, self._reader = now_ms, outcomes, reader
        self._tasks, self._members = reader.tasks, Membership(reader)
        self._made_by_strangers: dict[str, None] = {}
        if not self.policy.has_gates:
            self._only_signers()
        elif self._is_guarded():
            self._judge_gates()
        if labels := list(self._made_by_strangers):
            more = f" (and {len(labels) - 1:,} more)" if len(labels) > 1 else ""
            self.doubt(
                f"That the input of {quoted(labels[0])}{more} is what you meant: its maker,"
                f" {self._tally.made[labels[0]].author}, is neither a signer nor a member."
            )
        for name in sorted(self._variables.unused):
            self.doubt(f"Anything about {quoted(name)}: no requirement uses that variable.")

    def _judge_gates(self) -> None:
        policy = self.policy
        for name in self._names:
            self._tally.refuse_unknown(name)
        for requirement in self._requirements:
            requirement.judge(self)
        required = self._require_done()
        if policy.require_complete:
            self._require_complete()
        if policy.max_age is not None:
            self._max_age(required, policy.max_age)
        if policy.min_witnesses:
            named_only = policy.require_done and not policy.require_complete
            self._min_witnesses(required if named_only else self._done())

    def _done(self) -> list[str]:
        return [label for label, task in self._tasks.items() if task.state == "done"]

    def _counts(self, key: str) -> bool:
        """For a key that the signers, if any, allow. Strangers may have `post` or `task`."""
        return bool(self._tally.signers) or self.policy.trust_anyone or key in self._members

    def is_trusted(self, deed: Deed) -> bool:
        return deed.allowed and self._counts(deed.key)

    def _has_known_maker(self, label: str) -> bool:
        """Whoever makes a task chooses its input, and so what its receipt is worth."""
        made = self._tally.made[label]
        return self.is_trusted(made) or made.key in self._members or self.policy.trust_anyone

    def fail(
        self, gate: str, code: str, label: str | None, message: str, *, for_now: bool = False
    ) -> None:
        task = self._tasks.get(label or "")
        about = f"{gate} {label}" + (f" {message}" if code == "wrong-artifact" else "")
        found = audit_finding(code, message, about, task=task.label if task else None)
        if task:
            found.line, found.index = task.changed_line, task.changed_index
        self._outcomes.failed(gate, label, found, may_pass_later=for_now)

    def passed(self, gate: str, label: str | None, message: str) -> None:
        self._outcomes.passed(gate, label, message)

    def doubt(self, sentence: str) -> None:
        self._outcomes.unproven.append(sentence)

    def _is_guarded(self) -> bool:
        # Not even --trust-anyone lets a stranger hand out the names that a requirement asks for.
        if self._tally.signers or (self.policy.trust_anyone and not self._names):
            return True
        if self._names and "admin" in self._members.strangers_had:
            why = "strangers could grant names on this board, so `by` needs a signers file"
        elif self._members.strangers_had & {"work", "admin"} and not self.policy.trust_anyone:
            why = (
                "this board is or was open to strangers' work, so anyone could have finished a task"
            )
        elif not self._reader.pinned:
            why = "no id is pinned, so anyone could have opened this board: add #board=ID"
        else:
            return True
        self.fail("signers", "open-board", None, f"no gate was judged: {why}")
        return False

    def _only_signers(self) -> None:
        """Signers with no gate: whatever is done must be done on their word."""
        done = self._done()
        if all([self._is_vouched_for("signers", label) for label in done]):  # noqa: C419
            self.passed("signers", None, f"signers closed all {len(done):,} done tasks")

    def _is_vouched_for(self, gate: str, label: str) -> bool:
        closed = self._tally.closed[label]
        if not self.is_trusted(closed):
            verb = "finished" if closed.kind == "done" else "resolved"
            message = f"{quoted(label)} was {verb} by {closed.author}, {self.why_not(closed)}"
            self.fail(gate, "untrusted-key", label, message)
            return False
        self.note_maker(label)
        return True

    def note_maker(self, label: str) -> None:
        if self._tasks[label].state == "done" and not self._has_known_maker(label):
            self._made_by_strangers[label] = None

    def why_not(self, deed: Deed) -> str:
        if self._tally.signers is None:
            return "who is no member"
        if deed.key in self._tally.signers.lines:
            return "outside the time in which that key is valid"
        return "who is not among the signers"

    def matching(self, pattern: Pattern) -> list[Task]:
        if pattern.is_literal:
            return [self._tasks[pattern.text]] if pattern.text in self._tasks else []
        fitting = (task for label, task in self._tasks.items() if pattern.fits(label))
        return [task for task in fitting if not self._was_thrown_out(task)]

    def _require_done(self) -> list[str]:
        """Returns the tasks that passed."""
        required: dict[str, str] = {}
        for pattern in self.policy.require_done:
            # A `*` stays special, or a task named "test-*" would stand in for all the tests.
            is_label = pattern in self._tasks and self._has_known_maker(pattern)
            fits = Pattern(pattern.split("*")).fits if is_label else _glob(pattern)
            matching = {
                label: pattern
                for label, task in self._tasks.items()
                if label == pattern or (fits(label) and not self._was_thrown_out(task))
            }
            if not matching:
                message = f"no task matches {quoted(pattern)}"
                self.fail("require-done", "not-done", pattern, message, for_now=True)
            required |= matching
        return [label for label, glob in required.items() if self._is_done(label, glob)]

    def _was_thrown_out(self, task: Task) -> bool:
        """A stranger's task that we cancelled does not hold a glob back."""
        if task.state != "cancelled" or self._has_known_maker(task.label):
            return False
        return self.is_trusted(self._tally.closed[task.label])

    def has_receipt(self, gate: str, task: Task) -> bool:
        if task.state != "done":
            self._unfinished(gate, "not-done", task)
            return False
        closed = self._tally.closed[task.label]
        if closed.kind == "resolve":
            by_hand = f"was closed by hand by {closed.author}, not by a receipt"
            self.fail(gate, "not-done", task.label, f"{quoted(task.label)} {by_hand}")
        return closed.kind == "done"

    def ran_once(self, gate: str, task: Task) -> bool:
        """Elsewhere a second run of a `once` task is a warning, as a requeue allowed it."""
        repeats = [] if task.movable else self._repeats.get(task.label, [])
        for finding in repeats:
            if finding.severity != "error":  # With --fail-on, it has failed the run already.
                self._outcomes.failed(gate, task.label, replace(finding, severity="error"))
        return not repeats

    def _is_done(self, label: str, pattern: str) -> bool:
        gate, task = "require-done", self._tasks[label]
        is_accepted = task.state == "done" and self.policy.accept_resolved
        if not (is_accepted or self.has_receipt(gate, task)):
            return False
        if not (self._is_vouched_for(gate, label) and self.ran_once(gate, task)):
            return False
        closed = self._tally.closed[label]
        verb = "done" if closed.kind == "done" else "resolved as done"
        message = f"{quoted(label)} was {verb} by {closed.author} at {format_time(closed.at_ms)}"
        message += f", in entry #{closed.index}"
        message += "" if label == pattern else f"; it matches the glob {quoted(pattern)}"
        self.passed(gate, label, message)
        return True

    def _unfinished(self, gate: str, code: str, task: Task) -> None:
        message = f"{quoted(task.label)} is {task.state}, not done"
        if task.state == "queued" and task.is_denied:
            self.fail(gate, code, task.label, f"{message}: an approver denied it")
        else:
            self.fail(gate, code, task.label, message, for_now=task.state in ("queued", "running"))

    def _require_complete(self) -> None:
        gate, is_met = "require-complete", bool(self._tasks)
        if not self._tasks:
            self.fail(gate, "not-complete", None, "the board has no tasks", for_now=True)
        for label, task in self._tasks.items():
            if task.state in ("done", "cancelled"):
                is_met &= self._is_vouched_for(gate, label) and self.ran_once(gate, task)
            else:
                is_met = False
                self._unfinished(gate, "not-complete", task)
        if is_met:
            done = self._done()
            by_hand = sum(self._tally.closed[label].kind == "resolve" for label in done)
            message = (
                f"every task is closed: {len(done) - by_hand:,} done with a receipt,"
                f" {by_hand:,} resolved as done by hand, {len(self._tasks) - len(done):,} cancelled"
            )
            self.passed(gate, None, message)

    def _max_age(self, required: list[str], most: float) -> None:
        for label in required:
            self.is_fresh(label, most)
        if self.policy.require_done:
            return
        deeds = [deed for key, deed in self._tally.latest.items() if self._counts(key)]
        if newest := max(deeds, key=lambda deed: (deed.at_ms, deed.index), default=None):
            what = f"the newest entry, the {newest.kind} #{newest.index} by {newest.author},"
            self._age(None, what, newest.at_ms, most)
        else:
            message = "no entry by a key that counts is dated before now"
            self.fail("max-age", "too-old", None, message, for_now=True)

    def is_fresh(self, label: str, most: float) -> bool:
        at_ms = self._tally.closed[label].at_ms
        return self._age(label, f"the receipt for {quoted(label)}", at_ms, most)

    def _age(self, label: str | None, what: str, at_ms: int, most: float) -> bool:
        seconds = (self._now_ms - at_ms) / 1000
        if seconds < -CLOCK_LEAD_SECONDS:
            message = f"{what} is dated {format_time(at_ms)}, in the future, so its age is unknown"
        else:
            message = f"{what} is {max(seconds, 0):,.0f} seconds old, and may be {most:,.0f}"
        if is_fresh := -CLOCK_LEAD_SECONDS <= seconds <= most:
            self.passed("max-age", label, message)
        else:
            self.fail("max-age", "too-old", label, message, for_now=label is None)
        return is_fresh

    def _min_witnesses(self, required: list[str]) -> None:
        gate, least = "min-witnesses", self.policy.min_witnesses
        seen = {key: size for key, size in self._tally.seen.items() if self._counts(key)}
        sizes, furthest_first = sorted(seen.values()), sorted(seen, key=lambda key: -seen[key])
        if not required and not self.policy.require_done:
            self.fail(gate, "too-few-witnesses", None, "there is no receipt to see", for_now=True)
        for label in required:
            receipt = self._tally.closed[label]
            own = seen.get(receipt.key, 0) > receipt.index
            others = len(sizes) - bisect_right(sizes, receipt.index) - own
            message = (
                f"other keys that saw the receipt for {quoted(label)}: {others}, of {least} needed"
            )
            if others >= least:
                keys = islice((key for key in furthest_first if key != receipt.key), min(least, 5))
                names = (who(self._reader.authors[key].name, key) for key in keys)
                self.passed(gate, label, f"{message}, such as {', '.join(names)}")
            else:
                self.fail(gate, "too-few-witnesses", label, message, for_now=True)


def _glob(pattern: str) -> Callable[[str], object]:
    return re.compile(translate(pattern)).match

"""The verdict on a board, and all that a report shows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from boardkit.format.merkle import Head
from boardkit.format.series import Series
from boardkit.state.findings import Finding
from boardkit.state.log import Author
from boardkit.state.members import Member
from boardkit.state.state import State
from boardkit.state.tasks import Task
from boardkit.state.threads import Thread


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that the user asked for, such as a gate. If it fails, it is also a finding."""

    #: The setting that asked for it, such as "require-done".
    name: str
    #: What it was about: a task, a pattern or a file. Board text, so never trusted.
    subject: str | None
    ok: bool
    message: str


@dataclass(frozen=True, slots=True)
class Waived:
    """A finding that is shown but does not count."""

    finding: Finding
    reason: str
    #: The last day on which the waiver holds, as 2027-01-31, in UTC.
    expires: str | None = None


@dataclass(frozen=True, slots=True)
class Moved:
    #: The entry that moved the board, and the new place, without the secret parts of its URL.
    index: int
    to: str


class _ListedWhenRead:
    """A verdict needs no list of the tasks, which on a long board would be most of its memory."""

    def __set__(self, report: "Report", tasks: Iterable[Task]) -> None:
        vars(report)["tasks"] = tasks

    def __get__(self, report: "Report | None", _: type) -> list[Task]:
        if report is None:
            raise AttributeError  # So the field has no default.
        if not isinstance(tasks := vars(report)["tasks"], list):
            tasks = vars(report)["tasks"] = list(tasks)
        return tasks


@dataclass(kw_only=True)
class Report:
    #: Where the text came from, without the secret parts of its URL.
    source: str
    #: The board's id, or None if nothing opened one.
    board: str | None
    pinned: bool
    #: "public", "members" or "private", as it was opened.
    access: str | None
    title: str | None
    head: Head
    #: How many of the log's frames a later frame has vouched for.
    witnessed: int
    #: The reader's clock, as a TIME of the format.
    now: str
    #: Errors first. Past 1,000 of one code, a last item carries the rest as its `count`.
    findings: list[Finding]
    tasks: _ListedWhenRead = _ListedWhenRead()
    threads: list[Thread]
    authors: list[Author]
    members: list[Member]
    #: Whether warnings fail it too.
    strict: bool = False
    #: What a green verdict would still leave open.
    unproven: list[str] = field(default_factory=list)
    #: What the text's source says about it, such as a likely cause of damage.
    remarks: list[str] = field(default_factory=list)
    #: Each gate and checkpoint that was asked for, passed or not.
    checks: list[Check] = field(default_factory=list)
    #: These are not among `findings`.
    waived: list[Waived] = field(default_factory=list)
    #: Sentences that name the settings file in use, and all that loosens the verdict.
    settings: list[str] = field(default_factory=list)
    #: By path, of the settings file and the signers files.
    sha256: dict[str, str] = field(default_factory=dict)
    #: The denials, revocations, requeues and unfinished runs that touch a required task.
    incidents: list[str] = field(default_factory=list)
    #: For a receipt file, which is checked without its board: just what it proves.
    proven: list[str] = field(default_factory=list)
    #: True if the source was a receipt file, and so the board itself was not read.
    receipt: bool = False
    #: Whether any gate was asked for. With none, a pass says only that no rule was broken.
    gated: bool = False
    #: The guards that the board names, and how many must clear a start.
    guards: list[str] = field(default_factory=list)
    quorum: int = 0
    moves: list[Moved] = field(default_factory=list)
    #: The status of each task, and of each label that has receipts but that nobody added.
    statuses: dict[str, str] = field(default_factory=dict)
    #: What was read, if its entries were kept for a page to show.
    state: State | None = field(default=None, repr=False, compare=False)
    #: With it, the piece of each frame, by its index.
    pieces: Series[str] | None = field(default=None, repr=False, compare=False)

    def fails_on(self, finding: Finding) -> bool:
        return finding.severity == "error" or (self.strict and finding.severity == "warning")

    @property
    def counts(self) -> Counter[str]:
        """How many findings there are of each severity."""
        counts: Counter[str] = Counter()
        for finding in self.findings:
            counts[finding.severity] += finding.count
        return counts

    @property
    def ok(self) -> bool:
        return not any(map(self.fails_on, self.findings))

    def __bool__(self) -> bool:
        """So that `assert verify(url)` cannot pass by mistake."""
        return self.ok


@dataclass(slots=True)
class Outcomes:
    checks: list[Check] = field(default_factory=list)
    #: Several gates may come upon one fault.
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)
    unproven: list[str] = field(default_factory=list)
    incidents: list[str] = field(default_factory=list)
    #: The size of the largest head from elsewhere that the board extends.
    held: int = 0
    #: Whether something failed that waiting will not mend.
    final: bool = False

    def passed(self, name: str, subject: str | None, message: str) -> None:
        self.checks.append(Check(name, subject, True, message))

    def failed(
        self, name: str, subject: str | None, finding: Finding, *, is_final: bool = False
    ) -> None:
        self.checks.append(Check(name, subject, False, finding.message))
        self.findings[finding.fingerprint, finding.message] = finding
        self.final |= is_final

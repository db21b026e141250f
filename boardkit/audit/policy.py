"""What an auditor asks of a board, beyond the format's rules."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from boardkit.boards.address import board_id
from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted

if TYPE_CHECKING:
    from boardkit.audit.requirement import Requirement

Path = str | os.PathLike[str]
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([smhd]?)")
_STRICTER = {"max_age": min, "min_witnesses": max}
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass(frozen=True, slots=True)
class Waiver:
    fingerprint: str
    reason: str
    #: The last day on which it holds, in UTC.
    expires: date | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]{32}", self.fingerprint):
            raise InvalidInput(f"{quoted(self.fingerprint)} is not a fingerprint of 32 hex digits")
        if not self.reason.strip():
            raise InvalidInput("a waiver needs a reason")


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """Each field is the flag of `boardkit verify` that has its name. Times are in seconds."""

    require: Sequence["Requirement"] = ()
    #: The values of `--var`, for the requirements.
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    require_done: Sequence[str] = ()
    require_complete: bool = False
    accept_resolved: bool = False
    max_age: float | None = None
    min_witnesses: int = 0
    fail_on: Sequence[str] = ()
    no_failed_tasks: bool = False
    require_gate: bool = False
    signers: Path | None = None
    witness_signers: Path | None = None
    trust_anyone: bool = False
    #: The folder from which `artifacts` start, in place of the settings file's.
    artifacts_from: Path | None = None
    wait: float = 0
    checkpoint: Sequence[Path] = ()
    update_checkpoint: Path | None = None
    witnessed_on: Sequence[Path] = ()
    summary: Path | None = None
    waivers: Sequence[Waiver] = ()
    board: str | None = None
    allow_noise: bool = False
    strict: bool = False
    #: The file that it was read from, which every report names.
    file: str | None = None
    file_sha256: str | None = None
    #: Sentences for the report, on how the policy came to differ from that file.
    remarks: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("require_done", "fail_on", "checkpoint", "witnessed_on"):
            given = getattr(self, name)
            alone = isinstance(given, str | os.PathLike)
            object.__setattr__(self, name, (given,) if alone else tuple(dict.fromkeys(given)))
        if self.require:
            object.__setattr__(self, "require", _requirements(self.require))
        files = (*self.checkpoint, self.signers, self.witness_signers, self.update_checkpoint)
        if "" in (*self.require_done, *files, self.artifacts_from, self.summary):
            raise InvalidInput(
                "a required task or a file has an empty name", "Is a variable unset?"
            )
        for name in ("max_age", "min_witnesses", "wait"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise InvalidInput(f"{name.replace('_', '-')} must be a number, 0 or more")

    @property
    def has_gates(self) -> bool:
        wants_tasks = self.require or self.require_done or self.require_complete
        others = self.min_witnesses or self.no_failed_tasks or self.max_age is not None
        return bool(wants_tasks or others)

    def refuse_unused(self) -> None:
        """A setting that can have no effect shows that some other setting was lost."""
        where = "Is boardkit.toml in this folder?" if self.file is None else f"See {self.file}."
        if self.variables and not self.require:
            raise InvalidInput("a variable was given, and there is no [[require]] to use it", where)
        if self.require_gate and not self.has_gates:
            raise InvalidInput("no gate was asked for", f"Is a variable unset? {where}")
        if self.witness_signers and not self.witnessed_on:
            raise InvalidInput("--witness-signers needs --witnessed-on")
        if self.artifacts_from and not any(each.artifacts for each in self.require):
            raise InvalidInput("--artifacts-from needs a [[require]] that has artifacts", where)

    def without_gates(self) -> "Policy":
        """For signing: a witness must be able to sign what the gates wait for."""
        kept: tuple[str, ...] = (
            "board",
            "allow_noise",
            "strict",
            "fail_on",
            "waivers",
            "checkpoint",
        )
        kept += ("file", "file_sha256")
        return Policy(**{name: getattr(self, name) for name in kept})


def _requirements(given: Any) -> tuple["Requirement", ...]:
    from boardkit.audit.requirement import Requirement

    listed = (given,) if isinstance(given, Requirement) else tuple(given)
    if not all(isinstance(each, Requirement) for each in listed):
        raise InvalidInput("require must be a list of Requirement")
    return listed


def parse_duration(text: str) -> float:
    match = _DURATION.fullmatch(text.strip().lower())
    if match is None:
        raise InvalidInput(
            f"{quoted(text)} is not a length of time", "Write seconds, or as in 15m, 12h or 7d."
        )
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InvalidInput(f"{quoted(text)} is not a day", "Write it as 2027-01-31.") from None


def with_flags(policy: Policy, **flags: Any) -> Policy:
    """A flag adds to a list. Of two limits the stricter holds. It replaces anything else."""
    given = {name: each for name, each in flags.items() if each is not None and each is not False}
    if policy.board and board_id(given.get("board", policy.board)) != policy.board.lower():
        raise InvalidInput(f"{policy.file or 'the policy'} pins one board id, and --board another")
    remarks = list(policy.remarks)
    for name, each in given.items():
        before = getattr(policy, name)
        if isinstance(each, list | tuple):
            given[name] = (*before, *each)
        elif name != "board" and before != each and (before or (name, before) == ("max_age", 0)):
            flag, setting = (str(x).removesuffix(".0") for x in (each, before))
            flag = f"--{name.replace('_', '-')} {flag}"
            if name in _STRICTER and _STRICTER[name](before, each) == before:
                given[name] = before
                remarks.append(f"{flag} is looser than the setting {setting}, which holds.")
            else:
                remarks.append(f"{flag} overrode the setting {setting}.")
    return replace(policy, **given, remarks=tuple(remarks))


def settings_in_force(policy: Policy) -> Iterator[str]:
    if policy.file:
        yield f"Settings were read from {policy.file}."
    yield from policy.remarks
    if policy.signers:
        yield f"signers: only the keys in {policy.signers} count."
    if policy.witness_signers:
        yield f"witness-signers: only checkpoints by the keys in {policy.witness_signers} count."
    if policy.variables:
        yield f"variables: {', '.join(f'{n}={value}' for n, value in policy.variables.items())}"
    if policy.fail_on:
        yield f"fail-on: these are errors: {', '.join(policy.fail_on)}."
    if policy.artifacts_from:
        yield f"artifacts-from: the artifacts were looked for in {policy.artifacts_from}."
    for each in (each for each in policy.require if each.newest):
        yield f"newest: of the tasks that match {quoted(each.task, 200)}, only the last is judged."
    if policy.trust_anyone:
        yield "trust-anyone: a stranger's key is as good as a member's."
    if policy.accept_resolved:
        yield "accept-resolved: a task that was closed by hand counts as done."
    if policy.allow_noise:
        yield "allow-noise: what a stranger can cause is only a note."


def digests_of(policy: Policy, *signers: Any) -> dict[str, str]:
    """Of its file and of those signers files, so that an auditor knows which policy passed."""
    files = [(policy.file, policy.file_sha256), *((s.source, s.sha256) for s in signers if s)]
    return {path: digest for path, digest in files if path and digest}

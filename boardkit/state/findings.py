"""What the reader reports about bad text, with the evidence for it."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

from boardkit.format.frames import Frame
from boardkit.state.catalogue import RULES, Severity


@dataclass(slots=True)
class Evidence:
    """A frame that a finding rests on. For an entry it is the frame that completed it."""

    #: Its part in the finding, such as "first receipt".
    role: str
    line: int
    #: The frame's hash in hex; for a damaged frame, a digest of its text.
    hash: str
    kind: str | None = None
    name: str | None = None
    key: str | None = None
    id: str | None = None
    at: str | None = None
    #: The signed frame itself, where the reader still had it.
    text: str | None = None
    #: The frame's place in the log, if it has one. `verify` fills it in.
    index: int | None = None


@dataclass(slots=True)
class Finding:
    code: str
    severity: Severity
    message: str
    advice: str
    #: Depends only on the code and the frames at fault, so it survives the board's growth.
    fingerprint: str
    line: int | None = None
    #: The key at fault, where one is.
    key: str | None = None
    task: str | None = None
    evidence: tuple[Evidence, ...] = ()
    #: Whether someone with no scope could have caused it.
    noise: bool = False
    #: How many findings this one stands for.
    count: int = 1
    #: The place in the log of the frame at `line`, if it has one: what `prove` takes.
    index: int | None = None


OnFinding = Callable[[Finding], None]


def fingerprint(code: str, *hashes: str) -> str:
    return sha256(" ".join((code, *hashes)).encode()).hexdigest()[:32]


def cite(frame: Frame, role: str = "frame") -> Evidence:
    return Evidence(
        role,
        frame.line,
        frame.hash.hex(),
        frame.kind,
        frame.name,
        frame.key,
        frame.id,
        frame.at,
        frame.text,
    )


def finding(
    code: str, message: str, *evidence: Evidence, task: str | None = None, noise: bool = False
) -> Finding:
    """A finding of the format. The last piece of evidence is the frame at fault."""
    rule = RULES[code]
    return Finding(
        code,
        rule.severity,
        message,
        rule.advice,
        fingerprint(code, *(item.hash for item in evidence)),
        evidence[-1].line if evidence else None,
        evidence[-1].key if evidence else None,
        task,
        evidence,
        noise,
    )


def who(name: str | None, key: str | None) -> str:
    """An author in a sentence. A name alone proves nothing, so the key goes with it."""
    return f"{name} ({(key or '')[:8]})"


def ignore(*_: object) -> None:
    pass

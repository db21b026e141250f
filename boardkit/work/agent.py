"""A session that also works: the claims that this process has made, and its leases."""

import math
from dataclasses import dataclass, field

from boardkit.errors import BoardkitError
from boardkit.format.writer import Draft
from boardkit.state.entries import Entry
from boardkit.sync.effects import Flow, Flushes, Signal
from boardkit.sync.write.commit import Commit
from boardkit.sync.write.session import Session
from boardkit.work.lease import LeaseState
from boardkit.work.rivals import Race


@dataclass(slots=True)
class OpenClaim:
    """A claim that is signed, and whose fate is unknown."""

    commit: Commit
    #: On the monotonic clock.
    signed_at: float
    race: Race | None

    @property
    def draft(self) -> Draft:
        return self.commit.entries[0].draft

    @property
    def label(self) -> str:
        return str(self.draft.body["task"])


@dataclass(slots=True)
class Claims:
    #: Those whose fate is unknown, by task.
    open_claims: dict[str, OpenClaim] = field(default_factory=dict)
    #: The latest that won each task, until the log has its ending.
    won: dict[str, LeaseState] = field(default_factory=dict)
    #: For each running task: its last change, and when this process first saw that.
    watched: dict[str, tuple[int, float]] = field(default_factory=dict)
    #: How many flows are handing a claim back, or ending one, for a caller who has gone.
    errands: int = 0
    #: Of the lines in the notebook that a start waits for.
    starts: Flushes = field(default_factory=Flushes)
    has_warned_of_clock: bool = False


@dataclass(slots=True)
class Upkeep:
    """What the keeper is doing about one lease."""

    is_under_way: bool = False
    retry_at: float = -math.inf
    has_told_of_overtime: bool = False


@dataclass(slots=True)
class Keeping:
    """The leases that are being renewed. `keeper.py` keeps this."""

    leases: dict[LeaseState, Upkeep] = field(default_factory=dict)
    #: Whether each of the keeper's two flows is running.
    renews: bool = False
    listens: bool = False
    woken: Signal = field(default_factory=Signal)
    wakes_at: float = math.inf
    #: When the keeper last woke far too late.
    stalled_until: float = -math.inf


class Agent(Session):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.claims, self.keeping = Claims(), Keeping()

    def start_afresh(self) -> None:
        super().start_afresh()
        self.claims.watched.clear()

    def _tell(self, entry: Entry) -> None:
        super()._tell(entry)
        if entry.kind in ("claim", "resolve") and (held := self.claims.won.get(entry.task or "")):
            (held.taken_for or held).wake()  # Its steps must hear of a takeover or a cancel.
        elif entry.kind == "release" and entry.effective:
            self.claims.watched.pop(entry.body["task"], None)

    def halt(self, reason: BoardkitError) -> Flow[None]:
        self.keeping.woken.fire()
        return super().halt(reason)

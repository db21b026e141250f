"""The state that one client's flows share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from boardkit.errors import BoardkitError
from boardkit.format.writer import Signer
from boardkit.sync.effects import Flow, Lock, Signal
from boardkit.sync.read.follower import Follower
from boardkit.sync.stores import Outbox
from boardkit.sync.write.appends import Waiting

if TYPE_CHECKING:
    from boardkit.work.claim import OpenClaim
    from boardkit.work.lease import LeaseState
    from boardkit.work.worker.backlog import Backlog


@dataclass(slots=True)
class WriteState:
    """How writing to the board is going. The flows in `write/` keep it."""

    #: How long an append and its read-back have been taking.
    round_trip_seconds: float = 0.0
    #: How many batches have been saved, and how many of those are flushed to the disk.
    saves: int = 0
    flushed: int = 0
    flushing: Lock = field(default_factory=Lock)
    #: The commits that have not gone in any append yet.
    waiting: dict[Waiting, None] = field(default_factory=dict)
    appends_under_way: int = 0
    append_ended: Signal = field(default_factory=Signal)
    #: On a guard: when each announcement that is still under way began.
    unanswered_since: list[float] = field(default_factory=list)
    granting: Lock = field(default_factory=Lock)

    def time_round_trip(self, seconds: float) -> None:
        known = self.round_trip_seconds or seconds
        # One outage must not pass for the board's usual pace.
        self.round_trip_seconds = known + (min(seconds, known * 4) - known) / 4


@dataclass(slots=True)
class ClaimState:
    """This process's claims. The flows in `tasks/` keep it."""

    #: Those whose fate is unknown, by task.
    open_claims: "dict[str, OpenClaim]" = field(default_factory=dict)
    #: The latest that won each task, until the log has its ending.
    won: "dict[str, LeaseState]" = field(default_factory=dict)
    #: For each running task: its last change, and when this process first saw that.
    watched: dict[str, tuple[int, float]] = field(default_factory=dict)
    #: What `claim_next` chooses from, by what its caller can do.
    backlogs: "dict[frozenset[str], Backlog]" = field(default_factory=dict)
    #: How many flows are handing a claim back, or ending one, for a caller who has gone.
    errands: int = 0
    has_warned_of_clock: bool = False


@dataclass(slots=True)
class KeeperState:
    """The leases that are being renewed. `tasks/keeper.py` keeps it."""

    leases: "dict[LeaseState, None]" = field(default_factory=dict)
    #: Whether each of the keeper's two flows is running.
    renews: bool = False
    listens: bool = False
    woken: Signal = field(default_factory=Signal)
    wakes_at: float = math.inf
    #: When the keeper last woke far too late.
    stalled_until: float = -math.inf


@dataclass(eq=False, kw_only=True)
class Session(Follower):
    #: Called when a key or an outbox is first needed, so that a reader needs neither.
    signer: Callable[[], Signer]
    outbox: Callable[[], Outbox]
    base64: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.writing = WriteState()
        self.claims = ClaimState()
        self.keeping = KeeperState()

    @property
    def key(self) -> str:
        return self.signer().key

    def start_afresh(self) -> None:
        super().start_afresh()
        self.claims.watched.clear()
        self.claims.backlogs.clear()

    def halt(self, reason: BoardkitError) -> Flow[None]:
        self.keeping.woken.fire()
        return super().halt(reason)

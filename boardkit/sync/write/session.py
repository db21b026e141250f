"""A follower that also writes: one key on one board."""

from collections.abc import Callable
from dataclasses import dataclass, field

from boardkit.format.writer import Signer
from boardkit.sync.effects import Flushes, Lock, Signal
from boardkit.sync.read.follower import Follower
from boardkit.sync.stores import Outbox
from boardkit.sync.write.appends import Waiting


@dataclass(slots=True)
class WriteState:
    """How writing to the board is going. The flows in `write/` keep it."""

    #: How long an append and its read-back have been taking.
    round_trip_seconds: float = 0.0
    #: Of batches to the outbox.
    saves: Flushes = field(default_factory=Flushes)
    #: The commits that have not gone in any append yet.
    waiting: dict[Waiting, None] = field(default_factory=dict)
    appends_under_way: int = 0
    append_ended: Signal = field(default_factory=Signal)
    #: On a guard: when each announcement that is still under way began.
    unanswered_since: list[float] = field(default_factory=list)
    granting: Lock = field(default_factory=Lock)
    #: On a private board: held while secrets are made or given; the state in which every reader
    #: last had all of ours; and by id, each secret that we have sealed under, boxed for our key.
    handing_out: Lock = field(default_factory=Lock)
    handed_out_as_of: object = None
    own_boxes: dict[str, str] = field(default_factory=dict)

    def time_round_trip(self, seconds: float) -> None:
        known = self.round_trip_seconds or seconds
        # One outage must not pass for the board's usual pace.
        self.round_trip_seconds = known + (min(seconds, known * 4) - known) / 4


@dataclass(eq=False, kw_only=True)
class Session(Follower):
    #: Called when a key or an outbox is first needed, so that a reader needs neither.
    signer: Callable[[], Signer]
    outbox: Callable[[], Outbox]
    base64: bool = False
    #: The key of this machine's agent of that name, if there is one.
    key_of_agent: Callable[[str], str | None] = lambda _: None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.writing = WriteState()

    @property
    def key(self) -> str:
        return self.signer().key

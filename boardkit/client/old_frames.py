"""Old frames are wanted in the middle of a turn, and no other flow goes on meanwhile."""

from collections.abc import Callable
from dataclasses import dataclass, field

from boardkit.client.driver import Driver
from boardkit.format.frames import Frame
from boardkit.sync.effects import Flow, Signal
from boardkit.sync.read.follower import Follower
from boardkit.sync.read.old_text import Outline, TextLost, old_frames


@dataclass(slots=True)
class _Errand:
    outcome: dict[int, Frame] | Exception | None = None
    ended: Signal = field(default_factory=Signal)

    def run(self, flow: Flow[dict[int, Frame]]) -> Flow[None]:
        try:
            self.outcome = yield from flow
        except Exception as error:
            self.outcome = error
        self.ended.fire()


@dataclass(slots=True)
class OldFrames:
    """A fetch that would cost a lease goes on in the background, and `mending` waits for it."""

    follower: Callable[[], Follower]
    driver: Callable[[], Driver]
    seconds_to_spare: Callable[[], float]
    _errands: dict[tuple[int, int], _Errand] = field(default_factory=dict)

    def __call__(self, outline: Outline, index: int) -> dict[int, Frame]:
        if (errand := self._errands.get(key := (id(outline), index))) is None:
            errand = self._errands[key] = _Errand()
            flow = errand.run(old_frames(self.follower(), outline, index))
            self.driver().run_for(flow, self.seconds_to_spare())
        if errand.outcome is None:
            late = TextLost(f"entry {index} has not come from the board yet", "Try again.")
            late.arrival = errand.ended
            raise late
        del self._errands[key]
        if isinstance(errand.outcome, Exception):
            raise errand.outcome
        return errand.outcome

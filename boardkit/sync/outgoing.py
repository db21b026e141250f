"""An entry on its way to the board, and the proof that it arrived."""

from dataclasses import dataclass

from boardkit.format.frames import START, Frame, parse_frame
from boardkit.format.merkle import Head
from boardkit.format.writer import Draft


@dataclass(frozen=True, slots=True)
class Receipt:
    """An entry of ours that was read back from the board."""

    board: str
    #: Its place in the log. None after a blind write, which does not read the log.
    index: int | None
    kind: str
    id: str
    key: str


@dataclass(slots=True)
class Outgoing:
    draft: Draft
    #: The head at which it was decided on.
    seen: Head
    #: Empty until it is signed.
    frames: list[Frame]

    @classmethod
    def signed(cls, draft: Draft, texts: list[str]) -> "Outgoing":
        frames = [frame for text in texts if (frame := parse_frame(text.removeprefix(START)))]
        if not frames or len(frames) != frames[0].parts:
            raise ValueError("some of its frames are damaged")
        return cls(draft, Head(frames[0].seen_size, frames[0].seen_root), frames)

    @property
    def in_base64(self) -> bool:
        return not self.frames[0].piece.startswith("{")

    def fits(self, cap: int) -> bool:
        return all(frame.size_bytes < cap for frame in self.frames)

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


@dataclass(frozen=True, slots=True)
class Seal:
    """An entry as a private board gets it. The outbox keeps only this."""

    draft: Draft
    #: Its secret, boxed for our own key, so that a later process can seal it anew.
    own_box: str
    #: For a board with a store.
    blob: bytes | None

    @property
    def secret(self) -> str:
        return str(self.draft.body["sealed"]["secret"])

    @property
    def blob_name(self) -> str | None:
        name: str | None = self.draft.body["sealed"].get("blob")
        return name


@dataclass(slots=True)
class Outgoing:
    draft: Draft
    #: The head at which it was decided on.
    seen: Head
    #: Empty until it is signed.
    frames: list[Frame]
    seal: Seal | None = None

    @classmethod
    def signed(cls, draft: Draft, texts: list[str], seal: Seal | None = None) -> "Outgoing":
        frames = [frame for text in texts if (frame := parse_frame(text.removeprefix(START)))]
        if not frames or len(frames) != frames[0].parts:
            raise ValueError("some of its frames are damaged")
        return cls(draft, Head(frames[0].seen_size, frames[0].seen_root), frames, seal)

    @property
    def as_sent(self) -> Draft:
        return self.seal.draft if self.seal else self.draft

    @property
    def in_base64(self) -> bool:
        return not self.frames[0].piece.startswith("{")

    def fits(self, cap: int) -> bool:
        return all(frame.size_bytes < cap for frame in self.frames)

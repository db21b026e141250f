"""A receipt file: one entry's frames, with proof that a signed checkpoint's log holds them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boardkit.errors import InvalidInput
from boardkit.format.bodies import Body, MalformedBody, parse_body
from boardkit.format.frames import NO_BOARD, START, Frame, parse_frame
from boardkit.format.kinds import check_fields
from boardkit.format.notes import (
    Checkpoint,
    MalformedNote,
    from_base64,
    parse_checkpoint,
    to_base64,
)
from boardkit.format.proofs import Prover, is_consistent, is_included
from boardkit.format.signatures import is_signed

MARK = "boardkit-receipt"
VERSION = 1


class BadReceipt(Exception):
    def __init__(self, step: str, why: str) -> None:
        super().__init__(f"the step `{step}` failed: {why}")
        self.step = step


@dataclass(frozen=True, slots=True)
class Inclusion:
    """What a receipt file has been shown to hold."""

    checkpoint: Checkpoint
    #: In the order of their parts.
    frames: list[Frame]
    index: int
    body: Body


def write_receipt(
    checkpoint: Checkpoint, prover: Prover, opening: Frame, frames: Sequence[tuple[int, Frame]]
) -> str:
    """Frames go in base64: no editor then changes them, and no reader takes this for a board."""

    def proven(index: int, frame: Frame) -> dict[str, Any]:
        proof = list(map(to_base64, prover.inclusion(index)))
        return {"index": index, "frame": to_base64(frame.text.encode()), "proof": proof}

    seen = frames[0][1].seen_size
    fields = {
        MARK: VERSION,
        "checkpoint": checkpoint.text,
        "opening": proven(0, opening),
        "frames": [proven(*each) for each in frames],
        "seen_proof": list(map(to_base64, prover.consistency(seen))) if seen else [],
    }
    return json.dumps(fields, indent=1) + "\n"


def check_receipt(text: str) -> Inclusion:
    """Runs the steps in order, and raises `BadReceipt` at the first that fails."""
    try:
        fields, _ = parse_body("", text.strip())
    except MalformedBody as fault:
        raise BadReceipt("form", f"the file {fault}") from None
    if _field(fields, MARK, int) > VERSION:
        raise InvalidInput(
            "this receipt's version is newer than this boardkit", "Upgrade boardkit."
        )
    if fields[MARK] != VERSION:
        raise BadReceipt("form", f"there is no version {fields[MARK]}")

    try:
        checkpoint = parse_checkpoint(_field(fields, "checkpoint", str))
    except MalformedNote as fault:
        raise BadReceipt("checkpoint", f"the checkpoint {fault}") from None
    if not checkpoint.keys:
        raise BadReceipt("checkpoint", "nobody has signed the checkpoint")

    at, opening = _included(_field(fields, "opening", dict), checkpoint)
    if (at, opening.kind, opening.board) != (0, "open", NO_BOARD):
        raise BadReceipt("board", "the log does not begin with the frame that opens a board")
    if opening.hash.hex()[:32] != checkpoint.board:
        raise BadReceipt("board", f"the log's first frame does not open board {checkpoint.board}")

    placed = [_included(each, checkpoint) for each in _field(fields, "frames", list)]
    frames = sorted((frame for _, frame in placed), key=lambda each: each.part)
    body = _body(frames)
    if frames[0].board != checkpoint.board and frames[0].hash != opening.hash:
        raise BadReceipt("board", f"the entry was signed for board {frames[0].board}")
    _check_seen(frames[0], min(at for at, _ in placed), checkpoint, _hashes(fields, "seen_proof"))
    return Inclusion(checkpoint, frames, max(at for at, _ in placed), body)


def _field(fields: Any, name: str, kind: type) -> Any:
    if not isinstance(fields, dict) or type(fields.get(name)) is not kind:
        raise BadReceipt("form", f"`{name}` is missing or is of the wrong type")
    return fields[name]


def _hashes(fields: Any, name: str) -> list[bytes]:
    given = _field(fields, name, list)
    hashes = [data for each in given if isinstance(each, str) and (data := from_base64(each))]
    if len(hashes) != len(given):
        raise BadReceipt("form", f"`{name}` holds something that is not base64")
    return hashes


def _included(fields: Any, checkpoint: Checkpoint) -> tuple[int, Frame]:
    index, head = _field(fields, "index", int), checkpoint.head
    text = (from_base64(_field(fields, "frame", str)) or b"").decode(errors="replace")
    frame = parse_frame(text.removeprefix(START))
    if frame is None or frame.text != text or text.count(START) != 1:
        raise BadReceipt("form", f"frame {index} is not a frame")
    if not is_signed(frame):
        raise BadReceipt("signature", f"frame {index} is not signed by the key that it names")
    proof = _hashes(fields, "proof")
    if not is_included(frame.hash, index, head.size, bytes.fromhex(head.root), proof):
        raise BadReceipt(
            "inclusion", f"frame {index}'s proof does not lead to the checkpoint's root"
        )
    return index, frame


def sending_of(frame: Frame) -> tuple[str | int, ...]:
    """What the parts of one sending share."""
    head = (frame.seen_size, frame.seen_root)
    return frame.key, frame.kind, frame.name, frame.id, frame.parts, frame.at, frame.board, *head


def _body(frames: list[Frame]) -> Body:
    if len(set(map(sending_of, frames))) != 1:
        raise BadReceipt("entry", "the frames are not those of one entry")
    if [each.part for each in frames] != list(range(1, frames[0].parts + 1)):
        raise BadReceipt("entry", f"it needs each of its {frames[0].parts} parts, once")
    try:
        body, _ = parse_body(frames[0].kind, "".join(each.piece for each in frames))
        check_fields(frames[0].kind, body)
    except MalformedBody as fault:
        raise BadReceipt("entry", f"its body {fault}") from None
    return body


def _check_seen(frame: Frame, index: int, checkpoint: Checkpoint, proof: list[bytes]) -> None:
    """Without this, the checkpoint's signer could put a real frame into a log of its own making."""
    size, head = frame.seen_size, checkpoint.head
    seen_root, root = bytes.fromhex(frame.seen_root), bytes.fromhex(head.root)
    extends = is_consistent(size, seen_root, head.size, root, proof) if size else not proof
    if size > index or not extends:
        raise BadReceipt(
            "history", "the checkpoint does not extend the head that the author signed"
        )

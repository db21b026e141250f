"""Any body: the parser and the model agree on it, and what is well formed can be written again."""

import base64

import harness

from boardkit.format.bodies import MalformedBody, parse_body
from boardkit.format.kinds import KINDS, check_fields
from core import model
from core.nasty_boards import ODD_VALUES
from core.writing import broken_writing_rules, write
from support.walls import Wall

# An open has to fit one frame, so not every one that can be read can be written.
KIND_NAMES = [*(kind for kind in KINDS if kind != "open"), "x-note"]
WALL = Wall()


def parsed(kind, text):
    try:
        body, digest = parse_body(kind, text)
        check_fields(kind, body)
    except MalformedBody:
        return None, None
    return body, digest


def check(data):
    if not data:
        return
    kind, text = KIND_NAMES[data[0] % len(KIND_NAMES)], data[1:].decode(errors="replace")
    body, digest = parsed(kind, text)
    assert model.equal(body, model.parse_body(kind, text))
    if body is not None:
        frames = write(WALL, body, kind, cap=1000)
        assert broken_writing_rules(frames) == []
        written = "".join(model.parse_frame(1, frame).piece for frame in frames)
        assert parsed(kind, written) == (body, digest)


def seeds():
    for path in (harness.ROOT / "fixtures" / "conformance").glob("*.txt"):
        for frame in model.Model(path.read_bytes(), 0).log[:30]:
            if frame.kind in KIND_NAMES:
                yield bytes([KIND_NAMES.index(frame.kind)]) + frame.piece.encode()
    any_kind = bytes([KIND_NAMES.index("x-note")])
    for value in ODD_VALUES:
        text = f'{{"a":{value}}}'.encode()
        yield any_kind + text
        yield any_kind + base64.b64encode(text)


if __name__ == "__main__":
    harness.run(check, list(seeds()))

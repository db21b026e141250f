"""Runs the real writer against a test wall."""

import unicodedata

from boardkit.format.merkle import Head
from boardkit.format.writer import Stamp, draft, sign_frames
from support.walls import key_of, signing_key_of


class Ada:
    name = "ada"
    key = key_of("ada")

    def sign(self, data):
        return signing_key_of("ada").sign(data).signature


def write(wall, body, kind="post", cap=5000, **options):
    """The frames that boardkit writes for this body, having read the wall."""
    stamp = Stamp("ada", wall.id, Head(wall.size, wall.root()), wall.now_ms)
    return sign_frames(draft(kind, wall.new_id(), body), Ada(), stamp, cap, **options)


def broken_writing_rules(frames):
    """Which of the format's rules for writers one entry's frames break."""
    pieces = [frame.split(" ", 3)[3].rpartition(" |bk1 id=")[0] for frame in frames]
    body, text = "".join(pieces), "".join(frames)
    categories = {unicodedata.category(char) for char in set(text) - {" "}}
    broken = {
        "a frame's marker in the body": "[bk1" in body or "|bk1" in body,
        "HTML": set(text) & set("<>&"),
        "two spaces": "  " in text,
        "an invisible character": categories & {"Cc", "Cf", "Cn", "Zl", "Zp", "Zs"},
        "NFC": unicodedata.normalize("NFC", text) != text,
        "a space at a piece's edge": any(piece != piece.strip(" ") for piece in pieces),
    }
    return [rule for rule, is_broken in broken.items() if is_broken]

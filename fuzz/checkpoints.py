"""Any text is a checkpoint or is refused, and a signature holds only for what was signed."""

import harness

from boardkit.audit.checks.checkpoints import parse_saved_checkpoint
from boardkit.format.notes import MalformedNote, parse_note

SEED = (harness.ROOT / "fixtures" / "stored" / "checkpoint-v1.txt").read_bytes()
SIGNED = parse_saved_checkpoint(SEED.decode())


def check(data):
    try:
        checkpoint = parse_saved_checkpoint(data.decode(errors="replace"))
    except MalformedNote:
        return
    assert str(parse_note(checkpoint.text)) == checkpoint.text
    assert checkpoint.head.size > 0
    if checkpoint.keys:
        assert (checkpoint.board, checkpoint.head) == (SIGNED.board, SIGNED.head)


if __name__ == "__main__":
    harness.run(check, [SEED, SEED.partition(b"\n\n")[0]])

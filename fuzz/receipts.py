"""A changed receipt file is refused, or proves only frames that were signed and are in the log."""

import base64
import json

import harness

from boardkit.errors import InvalidInput
from boardkit.format.inclusions import BadReceipt, check_receipt

SEED = (harness.ROOT / "fixtures" / "stored" / "receipt-v1.json").read_text()
PROVEN = check_receipt(SEED)
FRAME = json.loads(SEED)["frames"][0]["frame"]


def check(data):
    # The data is tried as the whole file, and as the frame inside its base64.
    with_frame = SEED.replace(FRAME, base64.b64encode(data).decode())
    for text in (data.decode(errors="replace"), with_frame):
        try:
            proven = check_receipt(text)
        except (BadReceipt, InvalidInput):
            continue
        assert proven.checkpoint.head == PROVEN.checkpoint.head
        assert proven.index == 0 or (proven.index, proven.frames) == (PROVEN.index, PROVEN.frames)


if __name__ == "__main__":
    harness.run(check, [SEED.encode(), base64.b64decode(FRAME)])

"""Stream-Cursor: a number that keeps a cache from answering a reader's next wait with its last."""

import random
import time

_EPOCH_UNIX_SECONDS = 1_728_432_000  # 9 October 2024, as the protocol sets it.
_INTERVAL_SECONDS = 20
_JITTER_INTERVALS = 180


def next_cursor(echoed: str | None) -> str:
    interval = int(time.time() - _EPOCH_UNIX_SECONDS) // _INTERVAL_SECONDS
    if echoed and echoed.isdecimal() and len(echoed) < 20 and int(echoed) >= interval:
        return str(int(echoed) + random.randint(1, _JITTER_INTERVALS))
    return str(interval)

"""This machine's clocks and chance."""

import os
import sys
import time
from uuid import uuid4


class SystemHost:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def monotonic(self) -> float:
        if sys.platform == "linux":
            # Unlike the usual monotonic clock, this one counts time asleep, as a lease must.
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        return time.monotonic()

    def random(self) -> float:
        # From the system each time, so that forked children do not draw alike.
        return int.from_bytes(os.urandom(6)) / 2**48

    def uuid(self) -> str:
        return str(uuid4())

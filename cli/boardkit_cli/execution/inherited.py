"""What a bare command would have inherited, before Python changed it."""

import os
import signal
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from boardkit.client.signals import named, was_ignored


def closed_streams() -> list[int]:
    streams = (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    return [descriptor for descriptor, stream in enumerate(streams) if stream is None]


@cache
def descriptors() -> list[int]:
    """Those besides the standard streams. All that Python opens is marked as not inheritable."""
    found = []
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                found += [descriptor] if descriptor > 2 and os.get_inheritable(descriptor) else []
    return found


@cache
def environment() -> dict[bytes, bytes]:
    """In the C locale, Python sets LC_CTYPE for itself. Linux still has what we were given."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return {os.fsencode(name): os.fsencode(value) for name, value in os.environ.items()}
    pairs = (entry.partition(b"=") for entry in entries)
    given = {name: value for name, equals, value in pairs if name and equals}
    if agent := os.environ.get("BOARDKIT_AGENT"):  # `--as` holds for the command too.
        given.pop(b"BOARDKIT_KEY", None)
        given[b"BOARDKIT_AGENT"] = os.fsencode(agent)
    return given


def ignored_signals() -> list[int]:
    """Python ignores two for itself, and so hides whether those were ignored before."""
    pythons = named("PIPE", "XFSZ")
    return [int(n) for n in signal.valid_signals() if n not in pythons and was_ignored(n)]

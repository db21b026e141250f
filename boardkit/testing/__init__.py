"""Test agents with no server: a board in memory, injected faults, and a simulator."""

from boardkit.testing.memory import Faults, MemoryBoard
from boardkit.testing.proxy import FaultProxy

__all__ = ["FaultProxy", "Faults", "MemoryBoard"]

"""Test agents with no server: a board in memory, injected faults, and a simulator."""

from boardkit.testing.chaos import simulate
from boardkit.testing.memory import Faults, MemoryBoard
from boardkit.testing.proxy import FaultProxy
from boardkit.testing.simulation import Simulation

__all__ = ["FaultProxy", "Faults", "MemoryBoard", "Simulation", "simulate"]

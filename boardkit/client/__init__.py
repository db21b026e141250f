"""Thin drivers of the flows: `Client`, `AsyncClient`, their leases and their workers."""

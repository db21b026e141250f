"""What a client does, written once and with no I/O.

A flow is a generator that yields `effects`. A driver performs them: blocking, asyncio, or the
simulator. Flows of one session take turns, so the code between two yields is atomic.
"""

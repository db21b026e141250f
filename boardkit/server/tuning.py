"""Sizes and intervals inside the server. No request is refused because of one."""

BATCH_APPENDS = 256
PAGE_APPENDS = 10_000
READER_THREADS = 4
POSTGRES_LANES = 4
POLL_SECONDS = 1.0
STORE_SECONDS = 5
RATED_CLIENTS = 100_000
SOCKETS = 65_536

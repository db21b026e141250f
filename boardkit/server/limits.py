"""The server's limits, each with its unit in its name. docs/server.md explains them."""

from boardkit.limits import MIB

# Defaults of the options of `boardkit serve`.
CAP_CHARS = 5_000
BOARDS = 100_000
BOARD_BYTES = 4096 * MIB
WAITERS = 5_000
CLIENT_REQUESTS_PER_SECOND = 200
REQUEST_SECONDS = 20

# Requests.
BODY_BYTES = MIB
HEADER_BYTES = 32_768
NAME_CHARS = 255
KEY_CHARS = 255
PRODUCER_NUMBER = 2**53 - 1
BURST_SECONDS = 5
RATED_CLIENTS = 100_000

# Reads. No append is longer than a page, so every page makes progress.
PAGE_BYTES = BODY_BYTES
PAGE_APPENDS = 10_000
WAIT_SECONDS = 30
EVENT_STREAM_SECONDS = 60

# The store.
BATCH_APPENDS = 256
QUEUED_BYTES = 128 * MIB
READER_THREADS = 4
POLL_SECONDS = 1.0
STORE_SECONDS = 5
STALLED_COMMIT_SECONDS = 10
POSTGRES_LANES = 4

# Connections.
SOCKETS = 65_536
IDLE_SECONDS = 75
SHUTDOWN_SECONDS = 10

# The tokens file.
SHORTEST_TOKEN_CHARS = 16

"""Every limit, with its unit in its name. docs/reference/limits.md explains them."""

MIB = 1024 * 1024

# The format's own. Changing one changes verdicts.
CANDIDATE_CHARS = 65_536
FRAME_BYTES = 60_000
PARTS = 99_999
BODY_BYTES = 16 * MIB
BODY_DEPTH = 64
NUMBER_CHARS = 100
LABEL_CHARS = 200
DURATION_SECONDS = 604_800
CLOCK_LEAD_SECONDS = 300
GUARDS = 9
MOVES = 1_000
DEFAULT_CAP_BYTES = 5_000
SMALLEST_CAP_BYTES = 1_000

# The private fields of one entry, as JSON: in the entry itself, and in a store.
SEALED_BYTES = 8 * MIB
STORED_BYTES = 256 * MIB
# How much of what it has opened a client keeps in memory.
OPENED_BYTES = 32 * MIB

# The lease that is asked for by default; and on a service that allows few writes. A longer one
# would be renewed no less often.
USUAL_LEASE_SECONDS = 60
SPARING_LEASE_SECONDS = 300

# Locks: the slots of one name, and the names that are taken together.
LOCK_SLOTS = 1_000
LOCK_NAMES = 100

# Reading.
DOCUMENT_BYTES = 1024 * MIB
REPLY_BYTES = 64 * MIB
GZIP_RATIO = 200
REDIRECTS = 5
LEAST_BYTES_PER_SECOND = 4_096  # A reply that comes faster than this does not time out.
KEY_FILE_BYTES = 65_536
AGENT_SECONDS = 60  # For ssh-agent to answer, which may mean that a person confirms.
TYPED_FILE_BYTES = 64 * MIB
KEPT_OUTPUT_BYTES = 65_536
KEPT_ERROR_BYTES = 4_096
ENVIRONMENT_VALUE_CHARS = 100_000
RESULT_FILE_BYTES = MIB
LISTED_FINDINGS_PER_CODE = 1_000

# A summary, and how long a client waits for its first line before it does without.
SUMMARY_BYTES = 2048 * MIB
SUMMARY_SECONDS = 5

# Pages. A list shows this much of each post, and a post's own view shows all of it.
SHOWN_POST_CHARS = 2_000
# The checker page holds a board as one string, and browsers allow about twice this.
CHECKER_BYTES = 256 * MIB
# The wall page reads this much of one board, and holds this much of all boards together.
WALL_BYTES = 64 * MIB
ALL_WALLS_BYTES = 160 * MIB
WALLS = 64
WALL_REQUESTS = 16

# MCP: one answer, one field of an entry in a list, one wait, and the leases held at once.
MCP_ANSWER_CHARS = 24_000
MCP_FIELD_CHARS = 2_000
MCP_WAIT_SECONDS = 50
MCP_LEASES = 10

# Auditing.
CHECKPOINT_SIGNATURES = 100
# Enough for that many post-quantum signatures, of 5 kB each.
CHECKPOINT_BYTES = MIB
# A page or a gate needs a board's entries. Past this much, they go to a temporary file.
HISTORY_MEMORY_BYTES = 128 * MIB
# How much of the receipts of double runs one report quotes in full.
QUOTED_RECEIPT_CHARS = 64 * MIB
# Enough for the largest body, cut at the usual cap, with a proof for each frame.
RECEIPT_FILE_BYTES = 64 * MIB
# Past this many frames of tasks, `evidence` with no --task exports only those of tasks at fault.
EVIDENCE_FRAMES = 5_000
# The most that `--write-waivers` writes in one run.
NEW_WAIVERS = 10_000
# How many findings `--follow` remembers, so as to print each once.
FOLLOWED_FINDINGS = 200_000
# GitHub drops a step summary of over 1 MiB.
STEP_SUMMARY_BYTES = 1_000_000

# Boards and documents.
FOLLOWED_PAGES = 1_000  # Pages of one text, such as a forum's thread.
S3_OBJECT_BYTES = MIB
GIT_APPEND_BYTES = MIB
S3_SILENCE_SECONDS = 10
DESCRIPTION_BYTES = 65_536  # A board's description in TOML.

# The server: defaults of the options of `boardkit serve`.
SERVER_CAP_CHARS = 5_000
SERVER_BOARDS = 100_000
SERVER_BOARD_BYTES = 4096 * MIB
SERVER_WAITERS = 5_000
SERVER_CLIENT_REQUESTS_PER_SECOND = 200
SERVER_REQUEST_SECONDS = 20
SERVER_WAIT_SECONDS = 30

# The server: fixed. No append is longer than a page, so every page makes progress.
SERVER_BODY_BYTES = MIB
SERVER_PAGE_BYTES = SERVER_BODY_BYTES
SERVER_HEADER_BYTES = 32_768
SERVER_NAME_CHARS = 255
SERVER_KEY_CHARS = 255
SERVER_PRODUCER_NUMBER = 2**53 - 1
SERVER_BURST_SECONDS = 5
SERVER_EVENT_STREAM_SECONDS = 60
SERVER_QUEUED_BYTES = 128 * MIB
SERVER_STALLED_COMMIT_SECONDS = 10
SERVER_IDLE_SECONDS = 75
SERVER_SHUTDOWN_SECONDS = 10
SERVER_SHORTEST_TOKEN_CHARS = 16

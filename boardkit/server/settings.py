"""What an operator chooses."""

from dataclasses import dataclass

from boardkit import limits


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A limit of 0 is no limit."""

    db: str
    host: str = "127.0.0.1"
    port: int = 8787
    cap_chars: int = limits.SERVER_CAP_CHARS
    any_type: bool = False
    allow_close: bool = False
    allow_origins: tuple[str, ...] = ()
    tokens_file: str | None = None
    trusted_proxies: tuple[str, ...] = ()
    access_log: bool = False
    max_boards: int = limits.SERVER_BOARDS
    board_bytes: int = limits.SERVER_BOARD_BYTES
    max_waiters: int = limits.SERVER_WAITERS
    requests_per_second: int | None = None
    """For each client. None is the default limit on a network, and no limit on loopback."""
    request_seconds: float = limits.SERVER_REQUEST_SECONDS
    wait_seconds: float = limits.SERVER_WAIT_SECONDS

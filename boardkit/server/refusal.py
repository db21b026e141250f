"""How any part of the server says no."""

from collections.abc import Mapping


class Refusal(Exception):
    """Becomes a reply with this status, whose body is the reason on one line."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.headers = dict(headers or {})


def no_such_board() -> Refusal:
    return Refusal(404, "There is no board at this address; PUT creates one.")


def busy(reason: str) -> Refusal:
    return Refusal(503, reason, {"retry-after": "1"})

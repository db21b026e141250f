"""A limit on each client's requests."""

import ipaddress
from collections import OrderedDict

from boardkit import limits
from boardkit.server import tuning


class RateLimit:
    """A token bucket for each client, kept as the time at which it will be full again."""

    def __init__(self, requests_per_second: int) -> None:
        self.requests_per_second = requests_per_second
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def delay(self, address: str, now: float) -> float:
        """Count a request and return 0, or return the seconds until one would be allowed."""
        client = _client(address)
        full_at = max(self._full_at.get(client, now), now) + 1 / self.requests_per_second
        if (excess := full_at - now - limits.SERVER_BURST_SECONDS) > 0:
            return excess
        self._full_at[client] = full_at
        self._full_at.move_to_end(client)
        if len(self._full_at) > tuning.RATED_CLIENTS:
            self._full_at.popitem(last=False)
        return 0


def _client(address: str) -> str:
    """One IPv6 host commonly has a whole /64 to pick addresses from."""
    if ":" not in address:
        return address
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())

"""Which token an address may be sent."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from boardkit.boards.address import origin_of
from boardkit.errors import InvalidInput

#: A token for the board itself, or several by the origin that each is for.
Tokens = str | Mapping[str, str] | None


def bound_token(url: str, given: Tokens) -> str | None:
    """A token that was given for this URL's origin by name."""
    pairs = [each.partition("=") for each in os.environ.get("BOARDKIT_TOKENS", "").split()]
    if not all(origin and token for origin, _, token in pairs):
        raise InvalidInput("BOARDKIT_TOKENS is not a list of ORIGIN=TOKEN, with spaces between")
    named = [*given.items()] if isinstance(given, Mapping) else []
    named += [(origin, token) for origin, _, token in pairs]
    return next((token for origin, token in named if _names(origin, url)), None)


def general_token(url: str, *, only_if_bound: bool) -> str | None:
    """BOARDKIT_TOKEN, unless BOARDKIT_TOKEN_HOST keeps it for another host."""
    token, host = os.environ.get("BOARDKIT_TOKEN"), os.environ.get("BOARDKIT_TOKEN_HOST")
    if token and host is not None and not host.strip():
        raise InvalidInput("BOARDKIT_TOKEN_HOST is set, but empty", "Is a CI variable missing?")
    return token if (_names(host, url) if host else not only_if_bound) else None


def is_token_host(url: str) -> bool:
    return _names(os.environ.get("BOARDKIT_TOKEN_HOST", ""), url)


def _names(origin: str, url: str) -> bool:
    """`origin` may lack its scheme, and then its port too."""
    if not url.startswith(("http://", "https://")):
        return False
    origin, parts = origin.strip(), urlsplit(url)
    try:
        if "://" in origin:
            return origin_of(origin) == origin_of(url)
        named = urlsplit(f"//{origin}")
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return named.port in (None, port) and named.hostname == parts.hostname
    except ValueError:
        # It is not quoted, as a slip of the hand may have put the token there.
        raise InvalidInput(
            "the origin of a token is not HOST, HOST:PORT or a URL",
            "Check BOARDKIT_TOKEN_HOST and BOARDKIT_TOKENS.",
        ) from None

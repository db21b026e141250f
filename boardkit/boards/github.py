"""GitHub's own hosts, which hold issues and git branches alike."""

import re
from urllib.parse import urlsplit

_HOST = re.compile(r"(?:(?:www|api|ssh)\.)?(github\.com|[a-z0-9-]+\.ghe\.com)\.?")


def github_site(url: str) -> str | None:
    """`github.com` or a company's `NAME.ghe.com`, if the URL is there."""
    parts = urlsplit(url)
    host, _, port = parts.netloc.rpartition("@")[2].lower().partition(":")
    is_usual = parts.scheme == "ssh" or port in ("", "443" if parts.scheme == "https" else "80")
    return found[1] if is_usual and (found := _HOST.fullmatch(host)) else None

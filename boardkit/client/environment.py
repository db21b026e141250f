"""The settings of this machine that bear on a request. A fault in one names it."""

import errno
import ipaddress
import os
import ssl
from typing import NamedTuple
from urllib.request import getproxies

import httpx

from boardkit.errors import BoardUnreachable, InvalidInput
from boardkit.sync.adapter import Transient

_SHORTAGES = {
    errno.EMFILE: ("this process has too many open files", "Raise `ulimit -n`."),
    errno.ENFILE: ("this machine has too many open files", "Raise its limit, fs.file-max."),
    errno.EPERM: ("this machine forbids the connection", "Check its firewall or sandbox."),
    errno.EACCES: ("this machine forbids the connection", "Check its firewall or sandbox."),
}


class Proxy(NamedTuple):
    url: str
    #: The variable that names it. Messages give this, since the URL may hold a password.
    setting: str

    def __str__(self) -> str:
        return f"the proxy in {self.setting}"

    @property
    def advice(self) -> str:
        return f"Check {self.setting}, or add the board's host to NO_PROXY."

    def refusal(self, status: int) -> Exception:
        """The proxy itself has answered, so the board has seen nothing."""
        if status == 407:
            return BoardUnreachable(
                f"{self} wants a name and password, or other ones (HTTP 407)",
                f"Write {self.setting} as http://NAME:PASSWORD@HOST:PORT.",
            )
        cause = f"{self} did not connect to the board" + (f" (HTTP {status})" if status else "")
        return Transient(cause, no_server=True, advice=self.advice)


def proxy_for(scheme: str, host: str, port: int | None) -> Proxy | None:
    proxies = getproxies()
    kind = scheme if proxies.get(scheme) else "all"
    url, name = proxies.get(kind), f"{kind}_proxy"
    exempt = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").replace(",", " ").split()]
    if not url or any(_covers(rule.lower(), host.lower(), port) for rule in exempt):
        return None
    setting = _first_set(name, name.upper()) or "the system's settings"
    return Proxy(url if "://" in url else f"http://{url}", setting)


def _covers(rule: str, host: str, port: int | None) -> bool:
    rule = rule.rpartition("://")[2]
    if rule.count(":") == 1 or "]:" in rule:
        rule = rule.removesuffix(f":{port}")
    rule = rule.replace("[", "").replace("]", "")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        domain = rule.lstrip("*.")
        return rule == "*" or host == domain or host.endswith(f".{domain}")


def _first_set(*names: str) -> str | None:
    return next(filter(os.environ.get, names), None)


def tls_context() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        if short := shortage(error, errno.EMFILE, errno.ENFILE):
            raise short from None
        log = os.environ.get("SSLKEYLOGFILE")
        name = "SSLKEYLOGFILE" if log and error.filename == log else _certificate_setting()
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        what = f"{name}={os.environ[name]}" if name else "certifi's file of certificates"
        raise InvalidInput(f"{what} cannot be used: {cause}", "Correct it, or unset it.") from None


def _certificate_setting() -> str | None:
    return _first_set("SSL_CERT_FILE", "SSL_CERT_DIR")


def untrusted(cause: str, proxy: Proxy | None) -> BoardUnreachable:
    if "expired" in cause or "not yet valid" in cause:
        advice = "Check this machine's clock."
    elif name := _certificate_setting():
        advice = f"Only the authorities in {name}={os.environ[name]} are trusted."
    else:
        advice = "To trust another authority, give its certificate in SSL_CERT_FILE."
    advice += f" The certificate may come from {proxy}." if proxy else ""
    return BoardUnreachable(f"the board's TLS certificate is not trusted: {cause}", advice)


def shortage(error: BaseException | None, *among: int) -> Transient | None:
    """What this machine lacked, if that is why no connection was made."""
    while error:
        code = getattr(error, "errno", 0)
        # TLS and name lookups number their errors in ways of their own.
        if code in (among or _SHORTAGES) and type(error) in (OSError, PermissionError):
            cause, advice = _SHORTAGES[code]
            return Transient(cause, no_server=True, advice=advice)
        error = error.__cause__ or error.__context__
    return None

"""Which proxy the environment names for a host. httpx crashes on some ordinary NO_PROXY values."""

import ipaddress
from urllib.request import getproxies


def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    exempt = ["localhost", "127.0.0.0/8", "::1", *proxies.get("no", "").replace(",", " ").split()]
    if not proxy or any(_covers(rule.lower(), host.lower(), port) for rule in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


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

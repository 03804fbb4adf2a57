"""The HTTP transport for a URL, with its proxy and TLS settings."""

from collections.abc import Callable
lazy import ipaddress
lazy from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

lazy import httpx

from memloft.client.settings import is_loopback_url
from memloft.errors import Invalid


def create_transport[Transport](transport_type: Callable[..., Transport], url: str) -> Transport:
    """`transport_type` is `httpx.HTTPTransport` or its asynchronous counterpart."""
    parsed = httpx.URL(url)
    verify = parsed.scheme == "https" and httpx.create_ssl_context()  # certificates are slow to load
    proxy = None if is_loopback_url(url) else _find_proxy(parsed)  # a proxy must not see a token for this machine
    variables = f"{parsed.scheme.upper()}_PROXY or ALL_PROXY"
    try:
        return transport_type(verify=verify, proxy=proxy)
    except ImportError:
        raise Invalid(
            f"{variables} names a SOCKS proxy, which needs httpx[socks]. Install it, or add {parsed.host} to NO_PROXY."
        ) from None
    except ValueError, httpx.InvalidURL:  # the message omits the proxy's URL, which may contain a password
        raise Invalid(f"{variables} is not a valid http://, https:// or socks5:// URL.") from None


def _find_proxy(url: httpx.URL) -> str | None:
    """httpx's own lookup fails on settings that do not apply to `url`, such as an IPv6 network in NO_PROXY."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_matches_no_proxy(url, entry.strip()) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _matches_no_proxy(url: httpx.URL, entry: str) -> bool:
    try:
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return bool(proxy_bypass_environment(url.netloc.decode(), {"no": entry.rpartition("://")[2]}))

"""Keeps other sites from steering or playing through a visitor's browser."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web


def why_refused(request: web.Request, content_type: str) -> str | None:
    """`content_type` must be one that no form can send, so that a browser asks us first."""
    origin = request.headers.get("Origin", f"http://{request.host}")
    site = request.headers.get("Sec-Fetch-Site")
    if site not in (None, "same-origin"):
        return "requests from other sites are refused"
    if not (_cannot_be_rebound(origin) and _cannot_be_rebound(f"//{request.host}")):
        return "this works only from this page, opened at localhost or an IP address"
    # Behind a proxy the two can differ, and then only the browser's word makes up for it.
    if site is None and origin.partition("://")[2] != request.host:
        return (
            "the request's Origin is not its Host; "
            "a proxy must pass the Host on (nginx: proxy_set_header Host $http_host)"
        )
    if request.content_type != content_type or "Content-Type" not in request.headers:
        return f"the request's Content-Type must be {content_type}"
    return None


def address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _cannot_be_rebound(url: str) -> bool:
    """Another site can point its own host name at us, but not these."""
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or address(host) is not None
    return False

"""Decides who may steer, play and remove tournaments.

The scoreboard has no login, so the danger is another site that acts through a visitor's browser.
It could send a cross-site request, or point a host name of its own at this server (DNS rebinding).
So a request must come from the scoreboard itself, at an address that no other site can own.
"""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from rps_web.options import WebOptions


class Access:
    def __init__(self, options: WebOptions) -> None:
        self.controls = _is_loopback(options.host) if options.controls is None else options.controls
        self._host_names = {"localhost", *(each.lower() for each in options.allow_hosts)}

    def notice(self, request: web.Request) -> str:
        """Why the scoreboard that sent this GET may not steer, or "" if it may."""
        # A GET has no Origin. If a proxy has rewritten the Host, only the Referer has the address.
        return self._address_refusal(request, request.headers.get("Referer"))

    def check(self, request: web.Request, content_type: str | None) -> None:
        """Raise 403 unless this request may change something.

        A browser asks for our permission before it sends another site's DELETE, or its POST with a
        type that no form can send. So `content_type` must be such a type, or None for a DELETE.
        """
        origin, fetch_site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
        if fetch_site not in (None, "same-origin"):
            raise web.HTTPForbidden(text="requests from other sites are refused")
        if reason := self._address_refusal(request, origin):
            raise web.HTTPForbidden(text=reason)
        # Behind a proxy the two can differ. That is safe only if the browser says "same-origin".
        if origin and fetch_site is None and origin.partition("://")[2] != request.host:
            raise web.HTTPForbidden(
                text="the request's Origin is not its Host; "
                "a proxy must pass the Host on (nginx: proxy_set_header Host $http_host)"
            )
        declared = request.content_type if "Content-Type" in request.headers else None
        if content_type not in (None, declared):
            raise web.HTTPForbidden(text=f"the request's Content-Type must be {content_type}")

    def _address_refusal(self, request: web.Request, opened_at: str | None) -> str:
        if not self.controls:
            return "controls are off; start the server with --controls"
        urls = [f"//{request.host}"] if opened_at is None else [f"//{request.host}", opened_at]
        for host in map(_host_of, urls):
            if host not in self._host_names and ip_address(host) is None:
                return (
                    "controls work only from this page, opened at localhost or an IP address, "
                    f"unless the server is started with --allow-host {host or 'NAME'}"
                )
        return ""


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _is_loopback(host: str) -> bool:
    return host == "localhost" or getattr(ip_address(host), "is_loopback", False)


def _host_of(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""

"""Decides who may read, and who may steer, play and remove tournaments.

The scoreboard has no login, so the danger is another site that acts through a visitor's browser.
It could point a host name of its own at this server (DNS rebinding), so every request must use an
address that no other site can own. It could also send a cross-site request, whose answer it cannot
read, so a change must come from the scoreboard itself.
"""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from rps_core.text import printable
from rps_web.options import WebOptions


class Access:
    def __init__(self, options: WebOptions) -> None:
        self.notice = (
            "" if options.has_controls else "controls are off; start the server with --controls"
        )
        self._host_names = {
            name.lower() for name in ("localhost", options.host, *options.allow_hosts)
        }

    def check_address(self, url: str) -> None:
        """Raise 403 unless the URL's host is ours. A browser shows the refusal as plain text."""
        host = _host_of(url) or "NAME"
        if host not in self._host_names and ip_address(host) is None:
            raise web.HTTPForbidden(
                text="this scoreboard answers only at localhost or an IP address; if the name is "
                f"yours, start the server with --allow-host {printable(host)}"
            )

    def check(self, request: web.Request, content_type: str | None) -> None:
        """Raise 403 unless this request may change something.

        A browser asks for our permission before it sends another site's DELETE, or its POST with a
        type that no form can send. So `content_type` must be such a type, or None for a DELETE.
        """
        origin, fetch_site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
        if self.notice or fetch_site not in (None, "same-origin"):
            raise web.HTTPForbidden(text=self.notice or "requests from other sites are refused")
        # Behind a proxy the two can differ. That is safe only if the browser says "same-origin".
        if origin and origin.partition("://")[2] != request.host:
            if fetch_site is None:
                raise web.HTTPForbidden(
                    text="the request's Origin is not its Host; "
                    "a proxy must pass the Host on (nginx: proxy_set_header Host $http_host)"
                )
            self.check_address(origin)
        declared = request.content_type if "Content-Type" in request.headers else None
        if content_type not in (None, declared):
            raise web.HTTPForbidden(text=f"the request's Content-Type must be {content_type}")


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _host_of(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""

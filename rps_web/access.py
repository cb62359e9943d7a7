"""Decides who may read, and who may steer, play and remove tournaments.

The scoreboard has no login, so the danger is another site that acts through a visitor's browser.
It could point a host name of its own at this server (DNS rebinding), so every request must use an
address that no other site can own. It could also send a cross-site request, whose answer it cannot
read, so a change must come from the scoreboard itself.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from rps_core.text import printable
from rps_web.options import WebOptions, ip_address


def check_access(request: web.Request, options: WebOptions) -> None:
    """Raise 403 unless the request is allowed. A browser shows the refusal as plain text."""
    _check_address(f"//{request.host}", options)
    if request.method not in ("POST", "DELETE"):  # no other method changes anything
        return
    origin, fetch_site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
    if (notice := options.controls_notice) or fetch_site not in (None, "same-origin"):
        raise web.HTTPForbidden(text=notice or "requests from other sites are refused")
    # Behind a proxy, Origin and Host can differ. That is safe if the browser says "same-origin".
    if origin and origin.partition("://")[2] != request.host:
        if fetch_site is None:
            raise web.HTTPForbidden(
                text="the request's Origin is not its Host; "
                "a proxy must pass the Host on (nginx: proxy_set_header Host $http_host)"
            )
        _check_address(origin, options)
    # Another site can make a browser POST a form without our permission. No form can have these
    # types, so the browser would have to ask first (a CORS preflight), as it does for a DELETE.
    needed = f"application/{'json' if request.path.startswith('/control') else 'octet-stream'}"
    is_declared = "Content-Type" in request.headers and request.content_type == needed
    if request.method == "POST" and not is_declared:
        raise web.HTTPForbidden(text=f"the request's Content-Type must be {needed}")


def _check_address(url: str, options: WebOptions) -> None:
    """Raise 403 unless the URL's host is localhost, an IP address or a name that was allowed."""
    host = "NAME"
    with suppress(ValueError):
        host = urlsplit(url).hostname or host
    ours = map(str.lower, ("localhost", options.host, *options.allow_hosts))
    if host not in ours and ip_address(host) is None:
        raise web.HTTPForbidden(
            text="this scoreboard answers only at localhost or an IP address; if the name is "
            f"yours, start the server with --allow-host {printable(host)}"
        )

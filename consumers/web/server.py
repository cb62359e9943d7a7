"""Serves the page, pushes the standing to it as server-sent events, and takes its controls."""

import asyncio
import ipaddress
import json
import logging
import math
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import ValidationError

from consumers.web.boards import Boards
from rps_core.errors import BadInput
from rps_core.link import Link
from rps_core.messages import Control
from rps_core.text import printable
from rps_core.topics import NAME, Envelope, explain

FRAME = 0.1  # seconds between two views, however fast the rounds come
KEEPALIVE = 2.0  # an unchanged view is repeated this often, so that the page can tell we are gone
STALL = 10.0  # a viewer that takes nothing for this long is dropped; its page reconnects
STATIC = Path(__file__).parent / "static"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Site:
    def __init__(self, boards: Boards, link: Link, name: str | None, controls: bool) -> None:
        self._boards, self._link, self._name, self._controls = boards, link, name, controls
        self._frames: dict[str | None, bytes] = {}  # shared by the viewers of a tournament
        self._framed_at = -math.inf
        self._closing = False

    async def page(self, request: web.Request) -> web.StreamResponse:
        self._name_in(request)  # refused here, a bad name does not look like an absent server
        return web.FileResponse(STATIC / "index.html")

    async def events(self, request: web.Request) -> web.StreamResponse:
        """Each event is the whole view, so a slow viewer skips frames and needs no queue."""
        name = self._name_in(request)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        sent, sent_at = b"", -math.inf
        try:
            await response.prepare(request)
            while True:
                closing, frame = self._closing, self._frame(name)
                if frame != sent or time.monotonic() - sent_at >= KEEPALIVE:
                    async with asyncio.timeout(STALL):
                        await response.write(frame)
                    sent, sent_at = frame, time.monotonic()
                if closing:
                    break
                await asyncio.sleep(FRAME)
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
        return response

    async def control(self, request: web.Request) -> web.StreamResponse:
        if not self._controls:
            raise web.HTTPForbidden(text="controls are off; start the server with --controls")
        if not _is_from_our_page(request):
            raise web.HTTPForbidden(
                text="controls work only from this page, at localhost or an IP address"
            )
        try:
            control = Control.model_validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=explain(error)) from None
        if (name := self._name_in(request)) is None:
            raise web.HTTPBadRequest(text="say which tournament, with ?name=")
        if not self._link.up.is_set():
            raise web.HTTPServiceUnavailable(text="the broker is away")
        self._link.send([Envelope(name, "control", control)])
        return web.Response(status=202)

    async def close(self, app: web.Application) -> None:
        """Let each viewer have one last, fresh view."""
        self._closing, self._framed_at = True, -math.inf

    def _name_in(self, request: web.Request) -> str | None:
        name = request.query.get("name") or self._name
        if name and not NAME.fullmatch(name):
            raise web.HTTPBadRequest(text="a name has 1 to 64 letters, digits, - and _")
        if self._name not in (None, name):
            raise web.HTTPNotFound(text=f"this server shows only '{self._name}'")
        return name

    def _frame(self, name: str | None) -> bytes:
        if time.monotonic() - self._framed_at >= FRAME:
            self._frames, self._framed_at = {}, time.monotonic()
        if name not in self._frames:
            view = self._boards.view(name) | {"controls": self._controls}
            self._frames[name] = f"data: {json.dumps(view, separators=(',', ':'))}\n\n".encode()
        return self._frames[name]


@asynccontextmanager
async def serve(
    boards: Boards, link: Link, name: str | None, host: str, port: int, controls: bool | None
) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the page's URL. Controls default to loopback only."""
    address = _address(host)
    loopback = host == "localhost" or (address is not None and address.is_loopback)
    site = Site(boards, link, name, loopback if controls is None else controls)
    app = web.Application(client_max_size=1024)
    app.router.add_get("/", site.page)
    app.router.add_get("/events", site.events, allow_head=False)
    app.router.add_post("/control", site.control)
    app.router.add_static("/static", STATIC)
    app.on_response_prepare.append(_add_headers)
    app.on_shutdown.append(site.close)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3 * FRAME)
    await runner.setup()
    try:
        await _listen(runner, host, port)
        shown = "localhost" if address and address.is_unspecified else host
        yield f"http://{f'[{shown}]' if ':' in shown else shown}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    problem = f"cannot serve on {printable(host)} port {port}"
    try:
        await web.TCPSite(runner, host, port).start()
    except (socket.gaierror, UnicodeError):
        raise BadInput(f"{problem}: no such host") from None
    except OSError as error:
        raise BadInput(f"{problem}: {os.strerror(error.errno) if error.errno else error}") from None


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed or abandoned request needs no traceback in the log."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | ConnectionError)


def _is_from_our_page(request: web.Request) -> bool:
    try:
        host = request.url.host or ""
    except ValueError:
        return False
    return (
        # Another site can point its own host name at us, but not these.
        (host == "localhost" or _address(host) is not None)
        and request.headers.get("Origin", f"://{request.host}").partition("://")[2] == request.host
        and request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        and request.content_type == "application/json"  # which no form on another site can send
    )


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None

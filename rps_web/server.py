"""The HTTP server around the routes: where it listens, its headers, and its answers to errors."""

import logging
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from rps_broker.server import cause
from rps_core.errors import (
    BadInput,
    NameInUse,
    NoConnection,
    RpsError,
    Unconfirmed,
    Unfinished,
)
from rps_core.storage import NotSaved, StorageError
from rps_core.text import printable
from rps_web.access import check_access
from rps_web.deadline import CLOCK_HEADER, Deadline
from rps_web.errors import PreconditionFailed
from rps_web.options import WebOptions, ip_address

STATIC = Path(__file__).parent / "static"
KEEP_ALIVE = 3.0  # seconds that a connection may wait for its next request
HEADER_LIMIT = 2**20  # bytes; a browser sends all the cookies of all the programs on this host
STATUSES = {  # the first that matches applies, so a subclass comes before its base
    BadInput: 400,
    PreconditionFailed: 412,
    NameInUse: 409,
    Unfinished: 409,
    NoConnection: 503,
    StorageError: 507,
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Vary": "Origin",
}


@asynccontextmanager
async def serve(
    routes: list[web.RouteDef],
    options: WebOptions,
    before_response: Callable[[web.Request], Awaitable[None]],
) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the URL."""

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        check_access(request, options)
        try:
            Deadline.of(request).check()
            return await handler(request)
        except RpsError as error:
            return error_response(error)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        await before_response(request)
        response.headers.extend(HEADERS)
        response.headers[CLOCK_HEADER] = f"{time.time():.3f}"
        origin = request.headers.get("Origin", "")
        is_shared = request.method == "GET" and request.path.startswith("/api/")
        if is_shared and origin in options.allow_origins:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "*"

    app = web.Application(middlewares=[answer])
    app.add_routes([*routes, web.static("/static", STATIC)])
    app.on_response_prepare.append(add_headers)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        app,
        access_log=None,
        auto_decompress=False,  # `bodies.decompress` does that
        keepalive_timeout=KEEP_ALIVE,
        max_field_size=HEADER_LIMIT,
        shutdown_timeout=0.2,
    )
    await runner.setup()
    try:
        yield await _listen(runner, options.host, options.port)
    finally:
        await runner.cleanup()


def error_response(error: RpsError, was_sent: bool = False) -> web.Response:
    """Return an error as plain text, with a header if the request may have acted all the same."""
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    may_have_acted = was_sent or isinstance(error, Unconfirmed | NotSaved)
    headers = {"X-Control-Sent": "true"} if may_have_acted else {}
    return web.Response(status=status, text=str(error), headers=headers)


async def _listen(runner: web.AppRunner, host: str, port: int) -> str:
    """Listen on each of the host's addresses, and return the URL."""
    problem = f"cannot serve on {printable(host)} port {port}"
    is_everywhere = getattr(ip_address(host), "is_unspecified", False)
    try:
        await (site := web.TCPSite(runner, host, port)).start()
        return f"http://localhost:{site.port}/" if is_everywhere else f"{site.name}/"
    except (socket.gaierror, UnicodeError):
        raise BadInput(f"{problem}: no such host") from None
    except OSError as error:
        raise BadInput(f"{problem}: {cause(error)}") from None


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Whether aiohttp should log this error. A malformed or abandoned request is not our fault."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)

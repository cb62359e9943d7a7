"""The HTTP server around the routes: where it listens, its headers, and its answers to errors."""

import asyncio
import logging
import socket
import sys
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from rps_broker.listening import accept_clients, cause
from rps_core.errors import BadInput, NameInUse, NoConnection, RpsError, Unfinished
from rps_core.storage import StorageError
from rps_core.tasks import side_tasks
from rps_core.text import printable
from rps_web.access import ip_address

STATIC = Path(__file__).parent / "static"
KEEP_ALIVE = {"keepalive_timeout": 3.0}  # seconds that a connection may wait for its next request
WANTED_FILES = 10_240  # open at once; the most that macOS grants
SPARE_FILES = 32  # for the broker and the data folder
STATUSES = {BadInput: 400, NameInUse: 409, Unfinished: 409, NoConnection: 503, StorageError: 507}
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
    routes: list[web.RouteDef], host: str, port: int, origins: Collection[str] = ()
) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the URL. Pages at the `origins` may read `/api/`."""

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.extend(HEADERS)
        origin = request.headers.get("Origin", "")
        if origin in origins and request.method == "GET" and request.path.startswith("/api/"):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "*"
        if len(server.connections) > limit // 2:  # in a crowd, browsers must take turns
            response.force_close()
            response.headers["Connection"] = "close"

    app = web.Application(middlewares=[_answer_errors], handler_args=KEEP_ALIVE)
    app.add_routes([*routes, web.static("/static", STATIC)])
    app.on_response_prepare.append(add_headers)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    # `bodies.decompress` takes the place of aiohttp's decompression.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2, auto_decompress=False)
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server is not None
        server, limit = runner.server, _connection_limit()
        listeners = [stack.enter_context(each) for each in await _listen(host, port)]
        start = await stack.enter_async_context(side_tasks())
        loop = asyncio.get_running_loop()
        connect = partial(loop.connect_accepted_socket, server)
        for listener in listeners:
            start(accept_clients(listener, connect, lambda: len(server.connections) < limit))
            # asyncio logs an error if a client arrives just as `sock_accept` is cancelled.
            stack.callback(loop.remove_reader, listener)
        shown = "localhost" if getattr(ip_address(host), "is_unspecified", False) else host
        yield f"http://{f'[{shown}]' if ':' in shown else shown}:{listeners[0].getsockname()[1]}/"


def error_response(error: RpsError) -> web.Response:
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return web.Response(status=status, text=str(error))


@web.middleware
async def _answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RpsError as error:
        return error_response(error)


async def _listen(host: str, port: int) -> list[socket.socket]:
    """Return a listening socket for each of the host's addresses."""
    problem, loop = f"cannot serve on {printable(host)} port {port}", asyncio.get_running_loop()
    try:
        bound = await loop.create_server(asyncio.Protocol, host, port, start_serving=False)
        listeners = [each.dup() for each in bound.sockets]
        bound.close()
        for listener in listeners:
            listener.listen(socket.SOMAXCONN)
        return listeners
    except (socket.gaierror, UnicodeError):
        raise BadInput(f"{problem}: no such host") from None
    except OSError as error:
        raise BadInput(f"{problem}: {cause(error)}") from None


def _connection_limit() -> int:
    """Raise this process's limit on open files, and return how many connections fit within it."""
    if sys.platform == "win32":
        return 512 - SPARE_FILES  # its `select` fails with more than 512 sockets
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = max(soft, min(hard, WANTED_FILES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(1, (files - SPARE_FILES) // 2)  # each may have a static file open too


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed or abandoned request needs no traceback in the log."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)

"""Receives the bodies of requests, whole and within the limits, and streams those of responses."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from rps_core.errors import BadInput
from rps_core.text import printable
from rps_web.deadline import NEVER, Deadline

UPLOAD_LIMIT = 8 * 2**20  # bytes, both as sent and after decompression
BUFFER_LIMIT = 16 * UPLOAD_LIMIT  # bytes of all the uploads that are in memory at once
UPLOAD_TIMEOUT = 60.0  # seconds
SEND_TIMEOUT = 10.0  # seconds; a client that reads nothing for this long is dropped


class Uploads:
    """Receives bodies, and limits the memory that all of them use together.

    The limit counts the bytes that have arrived, not the requests, so a stalled upload does not
    hold up another.
    """

    def __init__(self) -> None:
        self._buffered = 0

    @asynccontextmanager
    async def receive(
        self, request: web.Request, deadline: Deadline = NEVER
    ) -> AsyncIterator[bytearray]:
        """Yield the body as it was sent. It counts toward the limit until the block ends."""
        body = bytearray()
        try:
            async with deadline.enforced():
                await self._fill(body, request)
            yield body
        finally:
            self._buffered -= len(body)

    async def _fill(self, body: bytearray, request: web.Request) -> None:
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._buffered += len(chunk)
                    check_size(len(body))
                    if self._buffered > BUFFER_LIMIT:
                        raise web.HTTPTooManyRequests(text="too many uploads at once: try again")
        except TimeoutError:
            raise BadInput(f"the body did not arrive within {UPLOAD_TIMEOUT:g} s") from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise BadInput("the request's body is malformed or cut short") from None


def check_size(size: int) -> None:
    if size > UPLOAD_LIMIT:
        text = f"larger than this server's limit of {UPLOAD_LIMIT // 2**20} MiB; use `rps produce`"
        raise web.HTTPRequestEntityTooLarge(UPLOAD_LIMIT, size, text=text)


def decompress(request: web.Request, body: bytearray) -> bytes:
    """Return the body with its Content-Encoding undone.

    aiohttp's own decoder is not used, because it accepts a gzip stream that is cut short.
    """
    encoding = request.headers.get("Content-Encoding", "").lower()
    try:
        match encoding:
            case "" | "identity":
                return bytes(body)
            case "gzip" | "x-gzip":
                data, whole = gzip.GzipFile(fileobj=io.BytesIO(body)).read(UPLOAD_LIMIT + 1), True
            case "deflate":
                stream = zlib.decompressobj()
                data = stream.decompress(body, UPLOAD_LIMIT + 1)
                whole = stream.eof and not stream.unused_data
            case _:
                raise BadInput(f"bad Content-Encoding '{printable(encoding)}': use gzip or deflate")
    except (EOFError, gzip.BadGzipFile, zlib.error):
        data, whole = b"", False
    check_size(len(data))
    if not whole:
        raise BadInput(f"the body is cut short, damaged, or not {encoding} data")
    return data


async def send(request: web.Request, response: web.StreamResponse, text: str) -> bool:
    """Write the next part of a response, and return whether the client took it.

    If it did not, the connection is aborted, so that the client cannot take a part for the whole.
    """
    with suppress(ConnectionError, TimeoutError):
        async with asyncio.timeout(SEND_TIMEOUT):
            await response.prepare(request)
            await response.write(text.encode())
        return True
    if request.transport:
        request.transport.abort()
    return False

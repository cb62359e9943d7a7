"""The time after which a request must change nothing, because its sender has stopped waiting.

A request can be held up in the network, or wait in the socket of a suspended server, so the time
of its arrival says nothing. Every response therefore gives this server's clock in `X-Server-Time`,
and a request may give its deadline by that clock in `X-Deadline`. Both are in Unix seconds: unlike
the monotonic clock, that one goes on while the machine sleeps, and across a restart.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Self

from aiohttp import web
from pydantic import FiniteFloat, TypeAdapter, ValidationError

from rps_core.errors import BadInput, NoConnection
from rps_core.text import printable

CLOCK_HEADER = "X-Server-Time"
DEADLINE_HEADER = "X-Deadline"
EXPIRED = "the request's time ran out before the server could act on it: try again"

_SECONDS = TypeAdapter(FiniteFloat)


@dataclass(frozen=True)
class Deadline:
    """The earlier of two limits: the sender's, and the server's own on waiting for its broker."""

    senders: float = math.inf  # in Unix seconds
    own: float = math.inf  # by the monotonic clock

    @classmethod
    def of(cls, request: web.Request) -> Self:
        """Return the deadline in the request's header. Without that header, it never passes."""
        if (text := request.headers.get(DEADLINE_HEADER)) is None:
            return cls()
        try:
            return cls(_SECONDS.validate_python(text))
        except ValidationError:
            problem = f"bad {DEADLINE_HEADER} '{printable(text)}': expected Unix seconds"
            raise BadInput(problem) from None

    def within(self, seconds: float) -> Self:
        """Return this deadline, but no later than that many seconds from now."""
        return replace(self, own=time.monotonic() + seconds)

    def seconds_left(self) -> float:
        return min(self.senders - time.time(), self.own - time.monotonic())

    def check(self) -> None:
        """Raise 504 if the sender's limit has passed, or `NoConnection` if the server's own has."""
        if self.seconds_left() <= 0:
            raise self._error()

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """Cancel the block and raise when the deadline passes. The block must change nothing."""
        left = self.seconds_left()
        try:
            async with asyncio.timeout(None if left == math.inf else left):
                yield
        except TimeoutError:
            raise self._error() from None

    def _error(self) -> Exception:
        if self.own - time.monotonic() < self.senders - time.time():
            return NoConnection("the broker does not answer")
        return web.HTTPGatewayTimeout(text=EXPIRED)  # not 408, which a browser answers by resending


NEVER = Deadline()

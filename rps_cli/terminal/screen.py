"""Keeps a drawing live on the terminal, and for the scoreboard takes its keys."""

import asyncio
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rich.console import Console, RenderableType
from rich.live import Live

from rps_cli.terminal import board
from rps_cli.terminal.keys import Keys, keyboard
from rps_core.tasks import side_tasks
from rps_live import Subscriber
from rps_live.pending_control import PendingControl
from rps_live.status_line import notice

FRAME = 0.1  # seconds
SHOWN = 5.0  # seconds for which a refusal stays, at least


@asynccontextmanager
async def live_board(
    subscriber: Subscriber, console: Console, ready: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    """Show what the subscriber has heard, once `ready`, and send it the keys' controls."""
    keys, standing = Keys(), subscriber.standing
    order: PendingControl | None = None

    def press(key: str) -> None:
        nonlocal order
        order = None
        if key == "q":
            signal.raise_signal(signal.SIGINT)
        elif ready() and standing.state and (control := keys.press(key, standing.state)):
            order = subscriber.order(control)

    def draw() -> RenderableType:
        if standing.stale:
            return f"Waiting for a new run of '{subscriber.name}'"
        if not ready():
            return ""
        trouble = notice(standing, subscriber.connection)
        if order and order.error and time.monotonic() < order.deadline + SHOWN:
            trouble = f"Not done: {order.error}"
        hint = keys.hint(standing.live) if listening else ""
        return board.draw(subscriber.name, standing, trouble, hint, console.size)

    with keyboard(press) as listening:
        async with live(console, draw, transient=False):
            yield


@asynccontextmanager
async def live(
    console: Console, draw: Callable[[], RenderableType], transient: bool
) -> AsyncIterator[None]:
    async def refresh() -> None:
        while True:
            drawing.refresh()
            await asyncio.sleep(FRAME)

    with Live(
        console=console,
        get_renderable=draw,
        auto_refresh=False,  # Rich's own thread would read the standing while the loop changes it
        transient=transient,
        redirect_stdout=False,
        redirect_stderr=sys.stderr.isatty(),
    ) as drawing:
        async with side_tasks() as start:
            start(refresh())
            yield

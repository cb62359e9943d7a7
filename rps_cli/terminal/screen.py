"""Redraws the terminal at intervals, and sends the scoreboard's key presses as controls."""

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
from rps_core.errors import BadInput
from rps_core.tasks import side_tasks
from rps_live import Subscriber
from rps_live.pending_control import PendingControl
from rps_live.status_line import notice

FRAME_SECONDS = 0.1
ERROR_SECONDS = 5.0  # seconds that a failed control's error stays on screen, at least


@asynccontextmanager
async def live_board(
    subscriber: Subscriber, console: Console, ready: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    """Draw the subscriber's tournament once `ready` is true, and let the keys steer it."""
    keys, view = Keys(), subscriber.standing
    pending: PendingControl | None = None

    def press(key: str) -> None:
        nonlocal pending
        pending = None
        if key == "q":
            signal.raise_signal(signal.SIGINT)
        elif ready() and view.state and (control := keys.press(key, view.state)):
            pending = subscriber.order(control)

    def draw() -> RenderableType:
        if view.stale:
            return f"Waiting for a new run of '{subscriber.name}'"
        if not ready():
            return ""
        warning = notice(view, subscriber.connection)
        if pending and pending.error and time.monotonic() < pending.deadline + ERROR_SECONDS:
            # A control that was sent may have been obeyed, unless it was seen to be refused.
            unsure = pending.sent and not isinstance(pending.error, BadInput)
            warning = f"{'Not confirmed' if unsure else 'Not done'}: {pending.error}"
        hint = keys.hint(view.live) if listening else ""
        return board.draw(subscriber.name, view, warning, hint, console.size)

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
            await asyncio.sleep(FRAME_SECONDS)

    with Live(
        console=console,
        get_renderable=draw,
        auto_refresh=False,  # Rich's own thread would read the view while the loop changes it
        transient=transient,
        redirect_stdout=False,
        redirect_stderr=sys.stderr.isatty(),
    ) as drawing:
        async with side_tasks() as start:
            start(refresh())
            yield

"""Keeps a scoreboard or a progress bar drawn on the terminal, and sends key presses as controls."""

import asyncio
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rps_cli.terminal import board
from rps_cli.terminal.keys import Keys, keyboard
from rps_core.errors import BadInput
from rps_core.mqtt.settings import Settings
from rps_core.protocol.timing import HEARTBEAT
from rps_core.tasks import side_tasks
from rps_live import Subscriber
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.status_line import notice
from rps_simulator.producer import Producer

FRAME_SECONDS = 0.1
ERROR_SECONDS = 5.0  # seconds that a failed control's error stays on screen, at least


@asynccontextmanager
async def live_board(
    subscriber: Subscriber, stderr: bool, ready: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    """Draw the subscriber's tournament once `ready` is true, and let the keys steer it."""
    keys, view, console = Keys(), subscriber.standing, Console(stderr=stderr)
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
        hint = keys.hint(view.loops or (view.live and not view.over)) if listening else ""
        return board.draw(subscriber.name, view, warning, hint, console.size)

    with keyboard(press) as listening:
        async with _live(console, draw, transient=False):
            yield


@asynccontextmanager
async def producer_board(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    """Draw the scoreboard from an ordinary subscriber, once that has seen this producer's run."""
    assert settings.name is not None
    subscriber = Subscriber(settings.broker, settings.name, settings.prefix)
    earlier = producer.state.run if producer.state else None

    def is_ours() -> bool:
        state = subscriber.standing.state
        return state is not None and state.producer == producer.id and state.run != earlier

    async def follow() -> None:
        async for _ in subscriber:
            if is_ours() and subscriber.standing.over:
                return

    drawing = live_board(subscriber, stderr=True, ready=is_ours)
    async with subscriber, side_tasks() as start, drawing:
        following = start(follow())
        try:
            yield
        finally:
            if producer.done:  # wait for the ending to arrive, so that the last frame shows it
                await asyncio.wait([following], timeout=HEARTBEAT)


def producer_bar(producer: Producer, settings: Settings) -> AbstractAsyncContextManager[None]:
    def draw() -> RenderableType:
        row = Table.grid(padding=(0, 2))
        if state := producer.state:
            done = ProgressBar(state.rounds, state.scored, width=40, complete_style="cyan")
            row.add_row(state.phase, done, Text(f"{state.scored:,} of {state.rounds:,}"))
        return row

    return _live(Console(stderr=True), draw, transient=True)


@asynccontextmanager
async def _live(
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

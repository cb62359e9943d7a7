"""Keeps a scoreboard or a progress bar live on a terminal."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from consumers.keys import Keys, keyboard
from consumers.subscriber import Subscriber
from consumers.terminal import scoreboard
from rps_cli.lifetime import side_tasks
from rps_core.role import HEARTBEAT
from rps_core.settings import Settings
from simulator.producer import Producer

FRAME = 0.1  # seconds


@asynccontextmanager
async def live_scoreboard(
    subscriber: Subscriber, console: Console, ready: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    """Show what the subscriber has heard, once `ready`, and send it the keys' controls."""
    keys = Keys()

    def press(key: str) -> None:
        state = subscriber.standing.state
        if key == "q":
            signal.raise_signal(signal.SIGINT)
        elif state and ready() and (control := keys.press(key, state)):
            subscriber.send(control)

    def draw() -> RenderableType:
        standing = subscriber.standing
        hint = keys.hint if listening and standing.state and not standing.over else ""
        return scoreboard(subscriber.name, standing, subscriber.connection, hint) if ready() else ""

    with keyboard(press) as listening:
        async with _live(console, draw, transient=False):
            yield


@asynccontextmanager
async def own_scoreboard(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    """The scoreboard of `rps play`. It is an ordinary subscriber, but shows no earlier run."""
    assert settings.name is not None
    subscriber = Subscriber(settings.broker, settings.name, settings.prefix)
    earlier = producer.state.run if producer.state else None
    over = asyncio.Event()

    def is_ours() -> bool:
        state = subscriber.standing.state
        return state is not None and state.producer == producer.id and state.run != earlier

    async def follow() -> None:
        async for _ in subscriber:
            if is_ours() and subscriber.standing.over:
                over.set()

    board = live_scoreboard(subscriber, Console(stderr=True), is_ours)
    async with subscriber, side_tasks() as start, board:
        start(follow())
        yield
        with suppress(TimeoutError):  # so that the last frame shows how it ended
            await asyncio.wait_for(over.wait(), HEARTBEAT)


@asynccontextmanager
async def progress_bar(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    def draw() -> RenderableType:
        row = Table.grid(padding=(0, 2))
        if state := producer.state:
            bar = ProgressBar(state.rounds, state.scored, width=40, complete_style="cyan")
            row.add_row(state.phase, bar, Text(f"{state.scored:,} of {state.rounds:,}"))
        return row

    async with _live(Console(stderr=True), draw, transient=True):
        yield


@asynccontextmanager
async def _live(
    console: Console, draw: Callable[[], RenderableType], transient: bool
) -> AsyncIterator[None]:
    async def refresh() -> None:
        while True:
            live.refresh()
            await asyncio.sleep(FRAME)

    with Live(
        console=console,
        get_renderable=draw,
        auto_refresh=False,  # Rich's own thread would read the standing while the loop changes it
        transient=transient,
        redirect_stdout=False,
        redirect_stderr=sys.stderr.isatty(),
    ) as live:
        async with side_tasks() as start:
            start(refresh())
            yield

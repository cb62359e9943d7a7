"""Shows the progress of this process's producer on a terminal, as a scoreboard or a bar."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from rich.console import Console, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rps_cli.terminal.screen import live, live_board
from rps_core.settings import Settings
from rps_core.tasks import Waiters, side_tasks
from rps_core.timing import HEARTBEAT
from rps_live import Subscriber
from simulator.producer import Producer


@asynccontextmanager
async def board(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    """Draw the scoreboard from an ordinary subscriber, once that has seen this producer's run."""
    assert settings.name is not None
    subscriber = Subscriber(settings.broker, settings.name, settings.prefix)
    waiters = Waiters()
    earlier = producer.state.run if producer.state else None

    def is_ours() -> bool:
        state = subscriber.standing.state
        return state is not None and state.producer == producer.id and state.run != earlier

    async def follow() -> None:
        async for _ in subscriber:
            waiters.notify()

    drawing = live_board(subscriber, Console(stderr=True), is_ours)
    async with subscriber, side_tasks() as start, drawing:
        start(follow())
        try:
            yield
        finally:
            if producer.done:  # wait for the ending to arrive, so that the last frame shows it
                await waiters.wait_until(
                    lambda: is_ours() and subscriber.standing.over, timeout=HEARTBEAT
                )


def bar(producer: Producer, settings: Settings) -> AbstractAsyncContextManager[None]:
    def draw() -> RenderableType:
        row = Table.grid(padding=(0, 2))
        if state := producer.state:
            done = ProgressBar(state.rounds, state.scored, width=40, complete_style="cyan")
            row.add_row(state.phase, done, Text(f"{state.scored:,} of {state.rounds:,}"))
        return row

    return live(Console(stderr=True), draw, transient=True)

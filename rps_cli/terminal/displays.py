"""What a terminal shows during a run: the scoreboard with its keys, or a progress bar."""

import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TextIO

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rps_cli.terminal import board
from rps_cli.terminal.keys import Keys
from rps_cli.terminal.screen import Screen
from rps_core.errors import BadInput
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Settings
from rps_core.mqtt.shell import running
from rps_live.subscriber import Follower
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.status_line import notice
from rps_simulator.producer import Producer

ERROR_SECONDS = 5.0  # seconds that a failed control's error stays on screen, at least


def live_board(
    follower: Follower, link: Link, stream: TextIO, producer: str | None = None
) -> AbstractAsyncContextManager[None]:
    """Return a block during which the follower's tournament is drawn, and the keys steer it.

    Given the id of a `producer`, it shows and steers only that producer's runs, and never an older
    run that the broker still retains.
    """
    keys = Keys()
    screen = Screen(stream)
    name = follower.tournament
    view = follower.view
    pending: PendingControl | None = None  # the control from the latest key press

    def is_wanted_run() -> bool:
        if producer is None:
            return True
        return view.state is not None and view.state.producer == producer

    def press(key: str) -> None:
        nonlocal pending
        pending = None
        if key == "q":
            signal.raise_signal(signal.SIGINT)
        elif is_wanted_run() and view.state and (control := keys.press(key, view.state)):
            pending = follower.order(PendingControl(name, control, time.monotonic()))
            link.wake()

    def draw() -> RenderableType:
        if view.stale:
            return f"Waiting for a new run of '{name}'"
        if not is_wanted_run():
            return ""
        warning = notice(view, follower.connection)
        if pending and pending.error and time.monotonic() < pending.deadline + ERROR_SECONDS:
            # A control that was sent may have been obeyed, unless it was seen to be refused.
            unsure = pending.sent and not isinstance(pending.error, BadInput)
            warning = f"{'Not confirmed' if unsure else 'Not done'}: {pending.error}"
        can_steer = view.loops or (view.live and not view.over)
        hint = keys.hint(can_steer) if screen.has_keys else ""
        return board.draw(name, view, warning, hint, screen.console.size)

    return screen.showing(draw, press)


@asynccontextmanager
async def producer_board(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    """Draw the scoreboard of the producer's runs on stderr, from a viewer's own connection."""
    follower = Follower(producer.name)
    async with (
        running(follower, settings) as link,
        live_board(follower, link, sys.stderr, producer.id),
    ):
        yield


def producer_bar(producer: Producer, settings: Settings) -> AbstractAsyncContextManager[None]:
    """Return a block during which the producer's progress is drawn on stderr as one bar."""

    def draw() -> RenderableType:
        row = Table.grid(padding=(0, 2))
        if state := producer.state:
            done = ProgressBar(state.rounds, state.scored, width=40, complete_style="cyan")
            row.add_row(state.phase, done, Text(f"{state.scored:,} of {state.rounds:,}"))
        return row

    return Screen(sys.stderr).showing(draw)

"""`rps produce`, which runs the producer alone, and `rps play`, which runs every role."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Annotated

from typer import Context, Option

from rps_cli import options, services
from rps_cli.lifetime import run
from rps_cli.output import can_draw_on, write
from rps_cli.pipeline import listen_or_move, pipeline, suggest_subscribing
from rps_cli.summary import state_line, summary
from rps_core.errors import Unfinished
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Settings
from rps_core.mqtt.shell import drive
from rps_core.protocol.messages import State
from rps_core.protocol.timing import HEARTBEAT
from rps_core.tasks import plain_errors, side_tasks
from rps_live.arguments import make_consumers, parse_roles
from rps_simulator.producer import Producer
from rps_web.options import WebOptions

PROGRESS_EVERY = 5.0  # seconds between progress lines, where there is no terminal
TIME_TO_SUBSCRIBE = 5.0  # seconds that a run must last for the hint on subscribing to be of use

# A display shows a run's progress on stderr for as long as its `async with` block lasts.
Display = Callable[[Producer, Settings], AbstractAsyncContextManager[None]]

log = logging.getLogger("rps")


def play(
    settings: Settings,
    web_options: WebOptions,
    producer: Producer,
    context: Context,
    as_json: options.Json = False,
    web: Annotated[bool, Option("--web", help="Also serve the scoreboard.")] = False,
    without: options.Without = None,
    qos: options.Qos = None,
    mqtt_port: options.MqttPort = None,
) -> None:
    """Play a guide, with every role at once.

    Starts an embedded broker unless --broker is given.
    """

    async def keep_scoreboard_up() -> None:
        """After a run with --web on a terminal, wait for Ctrl-C, so that the page stays usable."""
        if web and sys.stderr.isatty():
            log.info("the scoreboard stays up until you press Ctrl-C")
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            if task := asyncio.current_task():
                task.uncancel()  # Ctrl-C is the normal end here, so the run's exit code stands

    def on_start(state: State) -> None:
        """Show how to subscribe to the embedded broker, if the user will have time to do it."""
        is_slow = state.rate != "max" and state.rounds >= state.rate * TIME_TO_SUBSCRIBE
        may_last = is_slow or state.phase == "paused" or state.loop or without or web
        if embed and may_last:
            suggest_subscribing(settings)

    async def main() -> None:
        serving = web_options._replace(embedded=embed, uploads=False)
        async with consuming, services.scoreboard(settings, serving) if web else nullcontext():
            try:
                with plain_errors():
                    await _play_runs(producer, settings, as_json, qos is not None, on_start)
            except Unfinished:
                await keep_scoreboard_up()
                raise
            await keep_scoreboard_up()

    own_roles = parse_roles(without or ())
    consumers = make_consumers(own_roles, qos)
    embed = options.chosen(context, "broker", "mqtt_port") != "broker"
    listener = listen_or_move(mqtt_port, own_roles) if embed else None
    with pipeline(settings, consumers, listener) as (settings, consuming):
        run(main())


async def produce(settings: Settings, producer: Producer, as_json: options.Json = False) -> None:
    """Stream a guide to running consumers, and print the result."""
    await _play_runs(producer, settings, as_json, with_board=False)


async def _play_runs(
    producer: Producer,
    settings: Settings,
    as_json: bool,
    with_delivery: bool = False,
    on_start: Callable[[State], None] = lambda state: None,
    with_board: bool = True,
) -> None:
    """Play a run, or run after run in a loop, and print each result.

    Args:
        with_delivery: Print the delivery figures even if no round was resent.
        on_start: Called once, with the producer's first state.
        with_board: On a terminal, show the whole scoreboard instead of a progress bar.
    """
    display: Display = _progress_lines
    if can_draw_on(sys.stderr):
        from rps_cli.terminal import displays  # Rich is slow to import

        display = displays.producer_board if with_board else displays.producer_bar
    async with Link(producer, settings) as link:
        await drive(producer, link, until=lambda: producer.state)
        if producer.state:
            on_start(producer.state)
        while True:
            async with display(producer, settings):
                await drive(producer, link)
            result = producer.result()
            if producer.loop:
                producer.play_again(time.monotonic())
            write(summary(result, as_json, with_delivery))
            if producer.done:
                await link.confirm_saved("the run has finished")
                return


@asynccontextmanager
async def _progress_lines(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    """Log the progress every `PROGRESS_EVERY` seconds if it has changed, and a pause at once."""

    async def report() -> None:
        last_line = None
        logged_at = time.monotonic()
        while True:
            await asyncio.sleep(HEARTBEAT)
            state = producer.state
            if state is None or state.final or state_line(state) == last_line:
                continue
            if state.phase == "paused" or time.monotonic() - logged_at >= PROGRESS_EVERY:
                last_line = state_line(state)
                logged_at = time.monotonic()
                log.info("%s", last_line)

    async with side_tasks() as start:
        start(report())
        yield

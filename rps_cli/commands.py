"""The commands and their options. Each imports what it runs, so that the others start quickly."""

import logging
import math
import secrets
import sys
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option, Typer

from rps_cli import options as shared
from rps_cli.options import check_timeout, connects, parse_rate, parse_weights
from rps_cli.output import start_logging, write, write_verdict
from rps_core.rules import Interpretation
from rps_core.settings import DEFAULT_NAME, Settings
from simulator import generator, reader
from simulator.pace import Pace
from simulator.producer import Producer

TIMEOUT = 30.0
HOST, PORT = "127.0.0.1", 8080

app = Typer(
    help="Replay a Rock Paper Scissors strategy guide as a live tournament over MQTT.",
    epilog="Exit codes: 0 done, 2 bad input, 3 no connection, 4 unfinished, 5 name in use.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can show local variables, and so passwords
    context_settings={"help_option_names": ["-h", "--help"]},
)
log = logging.getLogger("rps")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        write(f"rps-live {version('rps-live')}")
        raise Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    start_logging()


@app.command()
@connects
def play(
    settings: Settings,
    context: Context,
    guide: shared.GuidePath,
    name: shared.Name = DEFAULT_NAME,
    rate: shared.RateText = "max",
    paused: shared.Paused = False,
    loop: shared.Loop = False,
    timeout: shared.Timeout = TIMEOUT,
    as_json: shared.Json = False,
    web: Annotated[bool, Option("--web", help="Also serve the browser scoreboard.")] = False,
    port: shared.WebPort = PORT,
    host: shared.WebHost = HOST,
    controls: shared.WebControls = None,
) -> None:
    """Play a guide, with every role at once.

    It starts an embedded broker, unless one is given.
    """
    from rps_cli import play, services

    producer = _producer(guide, name, rate, paused, loop, timeout)
    page = services.WebOptions(host, port, controls) if web else None
    play.play(producer, settings, context.params["broker"] is None, page, as_json)


@app.command()
@connects
def produce(
    settings: Settings,
    guide: shared.GuidePath,
    name: shared.Name = DEFAULT_NAME,
    rate: shared.RateText = "max",
    paused: shared.Paused = False,
    loop: shared.Loop = False,
    timeout: shared.Timeout = TIMEOUT,
    as_json: shared.Json = False,
) -> None:
    """Stream a guide to running consumers, and print the result."""
    from rps_cli import lifetime, play

    lifetime.run(
        play.produce(_producer(guide, name, rate, paused, loop, timeout), settings, as_json)
    )


@app.command()
@connects
def consume(
    settings: Settings,
    interpretation: Annotated[
        Interpretation, Argument(metavar="move|outcome", help="How to read column 2.")
    ],
    name: shared.OnlyName = None,
    as_json: shared.Json = False,
    health_file: shared.HealthFile = None,
) -> None:
    """Run the scorer for one interpretation: move or outcome."""
    from rps_cli import lifetime, services

    lifetime.run(services.consume(settings, interpretation, as_json, health_file), service=True)


@app.command()
@connects
def report(
    settings: Settings,
    name: shared.OnlyName = None,
    as_json: shared.Json = False,
    health_file: shared.HealthFile = None,
) -> None:
    """Run the reporter, which publishes the totals when a stream ends."""
    from rps_cli import lifetime, services

    lifetime.run(services.report(settings, as_json, health_file), service=True)


@app.command()
@connects
def watch(
    settings: Settings,
    name: shared.Name = DEFAULT_NAME,
    as_json: shared.Json = False,
    exit_at_end: Annotated[
        bool, Option("--exit", help="Exit when the tournament ends: 0 if it finished, else 4.")
    ] = False,
    timeout: Annotated[
        float,
        shared.option("--timeout", "SECONDS", "With --exit, give up after this much silence."),
    ] = TIMEOUT,
) -> None:
    """Follow a tournament in the terminal.

    It shows a scoreboard, or plain lines in a pipe.
    """
    from consumers.subscriber import Subscriber
    from rps_cli import lifetime, watch

    patience = check_timeout(timeout) if exit_at_end else math.inf
    subscriber = Subscriber(settings.broker, name, settings.prefix, patience)
    lifetime.run(watch.watch(subscriber, as_json, exit_at_end), service=not exit_at_end)


@app.command()
@connects
def web(
    settings: Settings,
    name: shared.OnlyName = None,
    port: shared.WebPort = PORT,
    host: shared.WebHost = HOST,
    controls: shared.WebControls = None,
    health_file: shared.HealthFile = None,
) -> None:
    """Serve the browser scoreboard."""
    from rps_cli import lifetime, services

    page = services.WebOptions(host, port, controls)
    lifetime.run(services.web(settings, page, health_file), service=True)


@app.command()
@connects
def control(
    settings: Settings,
    action: Annotated[
        Literal["pause", "resume", "step", "rate", "skip-to", "stop", "clear"],
        Argument(metavar="ACTION", help="`clear` removes an ended tournament from the broker."),
    ],
    value: Annotated[
        str | None, Argument(metavar="VALUE", help="Rounds a second or max; for skip-to, a round.")
    ] = None,
    name: shared.Name = DEFAULT_NAME,
    timeout: shared.Timeout = 5.0,
    as_json: shared.Json = False,
) -> None:
    """Steer a running tournament.

    ACTION is pause, resume, step, rate N, skip-to N, stop or clear.
    """
    from rps_cli import control, lifetime

    lifetime.run(control.control(settings, action, value, check_timeout(timeout), as_json))


@app.command()
def score(guide: shared.GuidePath, as_json: shared.Json = False) -> None:
    """Print a guide's totals at once, with no broker."""
    write_verdict(reader.load(guide).verdict(), as_json)


@app.command()
def generate(
    rounds: Annotated[int, Option(metavar="N", min=1, help="How many rounds.")] = 2500,
    seed: Annotated[
        int | None, Option(metavar="S", min=0, help="The same seed gives the same guide.")
    ] = None,
    opponent_weights: Annotated[str, Option(metavar="A,B,C", help="Odds in column 1.")] = "1,1,1",
    advice_weights: Annotated[str, Option(metavar="X,Y,Z", help="Odds in column 2.")] = "1,1,1",
) -> None:
    """Write a random guide to stdout."""
    opponent = parse_weights(opponent_weights, "--opponent-weights")
    advice = parse_weights(advice_weights, "--advice-weights")
    if seed is None:
        seed = secrets.randbelow(10**6)
        if sys.stdout.seekable():  # a guide in a pipe is used once, and needs no note
            log.info("using --seed %d", seed)
    for block in generator.generate(rounds, seed, opponent, advice):
        write(block, end="")


@app.command()
def broker(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 1883,
) -> None:
    """Run the embedded broker alone, on 127.0.0.1."""
    from rps_cli import broker, lifetime

    lifetime.run(broker.serve(port), service=True)


def _producer(
    guide: str, name: str, rate: str, paused: bool, loop: bool, timeout: float
) -> Producer:
    pace, timeout = Pace(parse_rate(rate), paused), check_timeout(timeout)
    return Producer(reader.load(guide), name, pace, timeout=timeout, loop=loop)

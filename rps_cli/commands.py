"""The commands and their options. Each imports what it runs, so that the others start quickly."""

import logging
import secrets
import sys
from collections.abc import Callable
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option, Typer

from rps_cli import lifetime, options
from rps_cli.output import start_logging, write, write_verdict
from rps_core.messages import Action
from rps_core.rules import Interpretation
from rps_core.settings import DEFAULT_NAME, Settings
from rps_core.text import parse_round
from rps_core.timing import DEFAULT_TIMEOUT
from rps_live.arguments import parse_qos
from rps_live.roles import make_consumers, parse_roles
from rps_web.options import WebOptions
from simulator import generator, reader
from simulator.producer import Producer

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


def command(function: Callable[..., None]) -> None:
    app.command()(options.with_options(function))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        write(f"rps-live {version('rps-live')}")
        raise Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    start_logging()


@command
def play(
    settings: Settings,
    web_options: WebOptions,
    producer: Producer,
    context: Context,
    as_json: options.Json = False,
    web: Annotated[bool, Option("--web", help="Also serve the scoreboard.")] = False,
    without: Annotated[
        list[str] | None,
        Option(metavar="ROLE", help="Leave move, outcome or reporter to you. Can be repeated."),
    ] = None,
    qos: options.Qos = None,
) -> None:
    """Play a guide, with every role at once.

    Starts an embedded broker unless --broker is given.
    """
    from rps_cli import play

    consumers = make_consumers(parse_roles(without or ()), parse_qos(qos))
    embed = context.params["broker"] is None
    scoreboard = web_options._replace(embedded=embed) if web else None
    play.play(producer, consumers, settings, embed, scoreboard, as_json)


@command
def serve(
    settings: Settings,
    web_options: WebOptions,
    context: Context,
    data: options.Data = None,
    health_file: options.HealthFile = None,
) -> None:
    """Run the consumers and the web scoreboard.

    Guides can be uploaded to it. Starts an embedded broker unless --broker is given.
    """
    from rps_cli import services

    embed = context.params["broker"] is None
    services.serve(settings, web_options._replace(data=data, embedded=embed), health_file)


@command
def produce(settings: Settings, producer: Producer, as_json: options.Json = False) -> None:
    """Stream a guide to running consumers, and print the result."""
    from rps_cli import play

    lifetime.run(play.produce(producer, settings, as_json))


@command
def consume(
    settings: Settings,
    interpretation: Annotated[
        Interpretation, Argument(metavar="move|outcome", help="How to read column 2.")
    ],
    qos: options.Qos = None,
    as_json: options.Json = False,
    health_file: options.HealthFile = None,
) -> None:
    """Run the scorer for one interpretation: move or outcome."""
    from rps_cli import services

    scoring = services.consume(settings, interpretation, parse_qos(qos), as_json, health_file)
    lifetime.run(scoring, service=True)


@command
def report(
    settings: Settings, as_json: options.Json = False, health_file: options.HealthFile = None
) -> None:
    """Run the reporter, which publishes the totals when a stream ends."""
    from rps_cli import services

    lifetime.run(services.report(settings, as_json, health_file), service=True)


@command
def web(
    settings: Settings,
    web_options: WebOptions,
    data: options.Data = None,
    health_file: options.HealthFile = None,
) -> None:
    """Serve the web scoreboard."""
    from rps_cli import services

    web_options = web_options._replace(data=data)
    services.check_data_folder(web_options)
    lifetime.run(services.web(settings, web_options, health_file), service=True)


@command
def watch(
    settings: Settings,
    name: options.Name = DEFAULT_NAME,
    as_json: options.Json = False,
    exit_at_end: Annotated[
        bool,
        Option("--exit", help="Exit at the end (0 if it finished, else 4), or after --timeout."),
    ] = False,
    new: options.New = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Follow a tournament in the terminal.

    Shows a scoreboard, or prints plain lines if stdout is not a terminal.
    """
    from rps_cli import watch
    from rps_live import Subscriber

    limit = timeout if exit_at_end else None
    subscriber = Subscriber(settings.broker, name, settings.prefix, limit, new=new)
    lifetime.run(watch.watch(subscriber, settings, as_json, exit_at_end), service=not exit_at_end)


@command
def rounds(
    settings: Settings,
    name: options.Name = DEFAULT_NAME,
    start: Annotated[str, Option("--from", metavar="ROUND", help="The first row.")] = "1",
    run: Annotated[
        str | None,
        Option(metavar="ID", help="Apply --from to this run only. Any other starts at round 1."),
    ] = None,
    as_json: options.Json = False,
    new: options.New = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Print every round of a tournament as CSV, following it to its end."""
    from rps_cli import tables
    from rps_live.readback import batches

    first = parse_round(start)
    source = batches(settings.broker, name, first, settings.prefix, new, timeout, run)
    lifetime.run(tables.rounds(source, as_json))


@command
def standings(
    settings: Settings,
    name: Annotated[str | None, Option(metavar="NAME", help="Only this tournament.")] = None,
    as_json: options.Json = False,
    timeout: options.Timeout = 10.0,
) -> None:
    """Rank the tournaments on the broker by the sum of their totals."""
    from rps_cli import tables

    lifetime.run(tables.standings(settings, timeout, as_json))


@command
def control(
    settings: Settings,
    action: Annotated[
        Literal[Action, "clear"],
        Argument(metavar="ACTION", help="`clear` removes an ended tournament from the broker."),
    ],
    value: Annotated[
        str | None, Argument(metavar="VALUE", help="Rounds a second or max; for skip-to, a round.")
    ] = None,
    name: options.Name = DEFAULT_NAME,
    timeout: options.Timeout = 5.0,
    as_json: options.Json = False,
) -> None:
    """Steer a running tournament.

    ACTION is pause, resume, step, rate N, skip-to N, stop or clear.
    """
    from rps_cli import control

    if action == "clear":
        lifetime.run(control.clear(settings, name, value, timeout, as_json))
    else:
        lifetime.run(control.steer(settings, name, action, value, timeout, as_json))


@command
def score(
    guide: options.GuidePath,
    as_json: options.Json = False,
    as_rows: Annotated[bool, Option("--rounds", help="Print every round, as CSV.")] = False,
) -> None:
    """Print a guide's totals at once, with no broker."""
    loaded = reader.load(guide)
    if not as_rows:
        write_verdict(loaded.verdict(), as_json)
        return
    from rps_live.rows import Table

    for block in Table(as_json, with_run=False).blocks("", loaded.codes):
        write(block, end="")


@command
def generate(
    rounds: Annotated[int, Option(metavar="N", min=1, help="How many rounds.")] = 2500,
    seed: Annotated[
        int | None, Option(metavar="S", min=0, help="The same seed gives the same guide.")
    ] = None,
    opponent_weights: Annotated[str, Option(metavar="A,B,C", help="Odds in column 1.")] = "1,1,1",
    advice_weights: Annotated[str, Option(metavar="X,Y,Z", help="Odds in column 2.")] = "1,1,1",
) -> None:
    """Write a random guide to stdout."""
    opponent = options.parse_weights(opponent_weights, "--opponent-weights")
    advice = options.parse_weights(advice_weights, "--advice-weights")
    if seed is None:
        seed = secrets.randbelow(10**6)
        if sys.stdout.seekable():  # a guide in a pipe is used once, and needs no note
            log.info("using --seed %d", seed)
    for block in generator.generate(rounds, seed, opponent, advice):
        write(block, end="")


@command
def broker(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 1883,
    data: options.Data = None,
) -> None:
    """Run the embedded broker alone, on 127.0.0.1."""
    from rps_live.embedded_broker import server as broker

    if data is None:
        log.info("nothing is kept when this broker stops; use --data DIR to keep results and logs")
    lifetime.run(broker.serve(port, data), service=True)

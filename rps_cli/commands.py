"""The `rps` command, and the list of its subcommands. Each is defined in the module named here."""

from typing import Annotated

from typer import Exit, Option, Typer

from rps_cli import control, guides, play, services, tables, watch
from rps_cli.options import with_options
from rps_cli.output import start_logging, write

app = Typer(
    help="Replay a Rock Paper Scissors strategy guide as a live tournament over MQTT.",
    epilog="Exit codes: 0 done, 2 bad input, 3 no connection, 4 unfinished, 5 name in use.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can show local variables, and so passwords
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(play.play, services.serve, play.produce, services.consume, services.report, services.web),
    *(watch.watch, tables.rounds, tables.standings, control.control),
    *(guides.score, guides.generate, services.broker),
):
    app.command()(with_options(command))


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

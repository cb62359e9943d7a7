"""The `rps` command and the list of its subcommands, which other modules define."""

from itertools import chain
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

from rps_cli import control, guides, play, services, tables, watch
from rps_cli.options import with_options
from rps_cli.output import start_logging, write

GROUPS: dict[str, list[Any]] = {
    "Play": [play.play, services.serve, play.produce],
    "Follow and steer": [watch.watch, tables.standings, tables.rounds, control.control],
    "Guides, with no broker": [guides.score, guides.generate],
    "Run one part alone": [services.consume, services.report, services.web, services.broker],
}


class _GroupedHelp(TyperGroup):
    """Lists the subcommands in `rps --help` under the headings of `GROUPS`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        # Each name is padded to the longest, so that the descriptions line up across the groups.
        name_width = max(map(len, self.commands))
        for title, commands in GROUPS.items():
            names = [each.__name__ for each in commands]
            rows = [
                (name.ljust(name_width), self.commands[name].get_short_help_str(limit=80))
                for name in names
            ]
            with formatter.section(title):
                formatter.write_dl(rows)


app = Typer(
    cls=_GroupedHelp,
    help="Replay a Rock Paper Scissors strategy guide as a live tournament over MQTT.",
    epilog="Exit codes: 0 done, 2 bad input, 3 no connection, 4 unfinished, 5 name in use.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Typer's tracebacks can show locals, such as a password
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in chain(*GROUPS.values()):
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

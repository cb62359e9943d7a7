"""Draws the terminal scoreboard, in full or for a small window."""

from rich.console import ConsoleDimensions, Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from rps_core.protocol.rules import INTERPRETATIONS, NOTHING, Interpretation
from rps_live.viewing.run_view import RECENT
from rps_live.viewing.status_line import player, status_line
from rps_live.viewing.tournament_view import TournamentView

TITLES = {"move": "Column 2 as a move", "outcome": "Column 2 as an outcome"}
STYLES = {"win": "green", "draw": "yellow", "loss": "red"}
MAX_WIDTH = 100
FULL_SIZE = ConsoleDimensions(76, 19)  # the smallest window that fits the full layout


def draw(
    name: str, view: TournamentView, notice: str, hint: str, size: ConsoleDimensions
) -> RenderableType:
    width = min(size.width, MAX_WIDTH)
    grid = Table.grid(Column(width=width))
    if view.state is None:
        grid.add_row(Text(f"Waiting for a tournament named '{name}'"))
    else:
        title = Text(name, "bold")
        title.truncate(width - len(view.phase) - 4, overflow="ellipsis")
        grid.add_row(Text.assemble(title, "  ", (f" {view.phase} ", "reverse")))
        grid.add_row(Text(", ".join(status_line(view))))
        grid.add_row(ProgressBar(view.state.rounds, view.progress, complete_style="cyan"))
        if size.width >= FULL_SIZE.width and size.height >= FULL_SIZE.height:
            sides = Table.grid(Column(ratio=1), Column(ratio=1), expand=True)
            sides.add_row(*(_panel(name, view, each) for each in INTERPRETATIONS))
            grid.add_row(sides)
        else:
            for each in INTERPRETATIONS:
                grid.add_row(Text.assemble(f"{each:<8}", _totals(view, each)))
                grid.add_row(Text.assemble(" " * 8, _lead(name, view, each)))
    if notice:
        warning = Text(notice, "bold yellow")
        warning.truncate(5 * width // 2, overflow="ellipsis")  # leave room for the prompt
        grid.add_row(warning)
    if hint:
        grid.add_row(Text(hint, "dim"))
    return grid


def _panel(name: str, view: TournamentView, interpretation: Interpretation) -> Panel:
    totals = view.totals(interpretation) or NOTHING
    rounds = Table.grid(*(Column(no_wrap=True) for _ in range(4)), padding=(0, 1), expand=True)
    played = [(each.round, each.last) for each in view.recent(interpretation) if each.last]
    for number, play in reversed(played):
        rounds.add_row(
            Text(f"{number:,}", "dim"),
            f"{play.shape:>8}",
            f"v {play.opponent_shape:<8}",
            Text(f"{play.outcome:<4} +{play.points}", STYLES[play.outcome]),
        )
    for _ in range(RECENT - len(played)):
        rounds.add_row(" ")
    lines = [
        Text.assemble(f"{_short_name(name)} ", _totals(view, interpretation), " Opponent"),
        _lead(name, view, interpretation),
        Text(f"{totals.wins:,} won, {totals.draws:,} drawn, {totals.losses:,} lost"),
    ]
    heading = Text("\n", justify="center").join(lines)
    return Panel(Group(heading, "", rounds), title=TITLES[interpretation], border_style="dim")


def _totals(view: TournamentView, interpretation: Interpretation) -> Text:
    totals = view.totals(interpretation) or NOTHING
    return Text(f"{totals.total:,} : {totals.opponent_total:,}", "bold")


def _lead(name: str, view: TournamentView, interpretation: Interpretation) -> Text:
    totals = view.totals(interpretation) or NOTHING
    lead, who = totals.total - totals.opponent_total, _short_name(name)
    verb_ending = "" if who == "You" else "s"
    if view.result:
        words = f"{who} win{verb_ending}" if lead > 0 else "the opponent wins" if lead else "a draw"
        words = words.upper()
    else:
        verb = "lead" if lead > 0 else "trail"
        words = f"{who} {verb}{verb_ending} by {abs(lead):,}" if lead else "level"
    return Text(words, f"bold {STYLES['win' if lead > 0 else 'loss' if lead else 'draw']}")


def _short_name(name: str) -> str:
    return player(name) if len(name) <= 12 else f"{name[:11]}…"

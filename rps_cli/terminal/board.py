"""Draws the terminal scoreboard, in full or for a small window."""

from rich.console import ConsoleDimensions, Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rps_core.rules import INTERPRETATIONS, NOTHING, Interpretation
from rps_live.status_line import player, status_line
from rps_live.tournament_view import RECENT, TournamentView

TITLES = {"move": "Column 2 as a move", "outcome": "Column 2 as an outcome"}
STYLES = {"win": "green", "draw": "yellow", "loss": "red"}
WIDEST = 100
FULL = ConsoleDimensions(76, 19)  # the least in which the full form fits


def draw(
    name: str, standing: TournamentView, notice: str, hint: str, size: ConsoleDimensions
) -> RenderableType:
    width = min(size.width, WIDEST)
    page = Table.grid()
    page.add_column(width=width)
    if standing.state is None:
        page.add_row(Text(f"Waiting for a tournament named '{name}'"))
    else:
        title = Text(name, "bold")
        title.truncate(width - len(standing.phase) - 4, overflow="ellipsis")
        page.add_row(Text.assemble(title, "  ", (f" {standing.phase} ", "reverse")))
        page.add_row(Text(", ".join(status_line(standing))))
        page.add_row(ProgressBar(standing.state.rounds, standing.progress, complete_style="cyan"))
        if size.width >= FULL.width and size.height >= FULL.height:
            sides = Table.grid(expand=True)
            for _ in INTERPRETATIONS:
                sides.add_column(ratio=1)
            sides.add_row(*(_panel(name, standing, each) for each in INTERPRETATIONS))
            page.add_row(sides)
        else:
            for each in INTERPRETATIONS:
                page.add_row(Text.assemble(f"{each:<8}", _totals(standing, each)))
                page.add_row(Text.assemble(" " * 8, _verdict(name, standing, each)))
    if notice:
        warning = Text(notice, "bold yellow")
        warning.truncate(5 * width // 2, overflow="ellipsis")  # it must not push the prompt out
        page.add_row(warning)
    if hint:
        page.add_row(Text(hint, "dim"))
    return page


def _panel(name: str, standing: TournamentView, interpretation: Interpretation) -> Panel:
    totals = standing.totals(interpretation) or NOTHING
    rounds = Table.grid(padding=(0, 1), expand=True)
    for _ in range(4):
        rounds.add_column(no_wrap=True)
    played = [(each.round, each.last) for each in standing.recent(interpretation) if each.last]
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
        Text.assemble(f"{_short(name)} ", _totals(standing, interpretation), " Opponent"),
        _verdict(name, standing, interpretation),
        Text(f"{totals.wins:,} won, {totals.draws:,} drawn, {totals.losses:,} lost"),
    ]
    for line in lines:
        line.justify = "center"
    return Panel(Group(*lines, "", rounds), title=TITLES[interpretation], border_style="dim")


def _totals(standing: TournamentView, interpretation: Interpretation) -> Text:
    totals = standing.totals(interpretation) or NOTHING
    return Text(f"{totals.total:,} : {totals.opponent_total:,}", "bold")


def _verdict(name: str, standing: TournamentView, interpretation: Interpretation) -> Text:
    totals = standing.totals(interpretation) or NOTHING
    lead, who = totals.total - totals.opponent_total, _short(name)
    s = "" if who == "You" else "s"
    if standing.result:
        words = f"{who} win{s}" if lead > 0 else "the opponent wins" if lead else "a draw"
        words = words.upper()
    else:
        words = f"{who} {'lead' if lead > 0 else 'trail'}{s} by {abs(lead):,}" if lead else "level"
    return Text(words, f"bold {STYLES['win' if lead > 0 else 'loss' if lead else 'draw']}")


def _short(name: str) -> str:
    return player(name) if len(name) <= 12 else f"{name[:11]}…"

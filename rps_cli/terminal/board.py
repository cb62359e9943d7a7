"""Draws the terminal scoreboard, in full or for a small window."""

from rich.console import ConsoleDimensions, Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from rps_core.protocol.rules import INTERPRETATIONS, NOTHING, Interpretation, Outcome
from rps_live.viewing.run_view import RECENT
from rps_live.viewing.status_line import player, status_line
from rps_live.viewing.tournament_view import TournamentView

TITLES = {"move": "Column 2 as a move", "outcome": "Column 2 as an outcome"}
STYLES = {"win": "green", "draw": "yellow", "loss": "red"}
MAX_WIDTH = 100
MAX_NAME_LENGTH = 12  # characters of a name that are shown beside its totals
MAX_NOTICE_LINES = 2.5  # a longer notice is cut, to leave room for the hint below it
FULL_SIZE = ConsoleDimensions(76, 19)  # the smallest window that fits the full layout


def draw(
    name: str, view: TournamentView, notice: str, hint: str, size: ConsoleDimensions
) -> RenderableType:
    """Return one frame of the scoreboard, for a window of this size.

    `notice` says what is wrong, and `hint` lists the keys. Either may be empty.
    """
    width = min(size.width, MAX_WIDTH)
    grid = Table.grid(Column(width=width))
    if view.state is None:
        grid.add_row(Text(f"Waiting for a tournament named '{name}'"))
    else:
        title = Text(name, "bold")
        badge = Text.assemble("  ", (f" {view.phase} ", "reverse"))
        title.truncate(width - len(badge), overflow="ellipsis")
        grid.add_row(Text.assemble(title, badge))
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
        warning.truncate(int(MAX_NOTICE_LINES * width), overflow="ellipsis")
        grid.add_row(warning)
    if hint:
        grid.add_row(Text(hint, "dim"))
    return grid


def _panel(name: str, view: TournamentView, interpretation: Interpretation) -> Panel:
    """Return one interpretation's box in the full layout: its totals, then its latest rounds."""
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
        rounds.add_row(" ")  # blank rows keep the panel's height constant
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
    """Return a coloured line that says who leads or, once there is a result, who has won."""
    totals = view.totals(interpretation) or NOTHING
    lead = totals.total - totals.opponent_total
    who = _short_name(name)
    verb_ending = "" if who == "You" else "s"
    outcome: Outcome
    if lead > 0:
        outcome = "win"
        so_far = f"{who} lead{verb_ending} by {lead:,}"
        final = f"{who} win{verb_ending}"
    elif lead < 0:
        outcome = "loss"
        so_far = f"{who} trail{verb_ending} by {-lead:,}"
        final = "the opponent wins"
    else:
        outcome = "draw"
        so_far = "level"
        final = "a draw"
    return Text(final.upper() if view.result else so_far, f"bold {STYLES[outcome]}")


def _short_name(name: str) -> str:
    return player(name) if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 1]}…"

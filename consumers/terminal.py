"""Draws the terminal scoreboard."""

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from consumers.standing import RECENT, Standing
from consumers.summary import rate_words
from rps_core.role import Connection
from rps_core.rules import INTERPRETATIONS, NOTHING, Final, Interpretation, Totals
from rps_core.text import printable

TITLES = {"move": "Column 2 as a move", "outcome": "Column 2 as an outcome"}
WINNERS = {"you": "YOU WIN", "opponent": "THE OPPONENT WINS", "draw": "A DRAW"}
STYLES = {"win": "green", "draw": "yellow", "loss": "red"}
WIDTH = 100


def scoreboard(name: str, standing: Standing, connection: Connection, hint: str) -> RenderableType:
    state = standing.state
    parts: list[RenderableType] = []
    if state is None:
        parts.append(Text(f"Waiting for a tournament named '{name}'"))
    else:
        sides = Table.grid(expand=True)
        for _ in INTERPRETATIONS:
            sides.add_column(ratio=1)
        sides.add_row(*(_side(standing, each) for each in INTERPRETATIONS))
        facts = [f"round {standing.progress:,} of {state.rounds:,}"]
        if not standing.over:
            facts.append(rate_words(state))
        if (left := standing.seconds_left) is not None:
            facts.append(f"{int(left // 60)}:{int(left % 60):02} left")
        if result := standing.result:
            facts.append(f"{result.delivery.rate:,.1f} rounds/s")
        parts += [
            Text.assemble(
                (name, "bold"), "  ", (f" {standing.phase} ", "reverse"), "  ", ", ".join(facts)
            ),
            ProgressBar(state.rounds, standing.progress, complete_style="cyan"),
            sides,
        ]
        if state.reason:
            parts.append(Text(printable(state.reason), "yellow"))
    if not connection.up:
        parts.append(Text(printable(connection.reason or ""), "bold yellow"))
    elif standing.away:
        parts.append(Text(f"Waiting for {' and '.join(standing.away)}", "bold yellow"))
    if hint:
        parts.append(Text(hint, "dim"))
    page = Table.grid(expand=False)
    page.add_column(width=WIDTH)
    for part in parts:
        page.add_row(part)
    return page


def _side(standing: Standing, interpretation: Interpretation) -> Panel:
    final: Final | None = getattr(standing.result, interpretation, None)
    totals: Totals = final or standing.score(interpretation) or NOTHING
    lead = totals.total - totals.opponent_total
    if final:
        verdict = WINNERS[final.winner]
    else:
        verdict = f"{'you lead' if lead > 0 else 'you trail'} by {abs(lead):,}" if lead else "level"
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
        Text.assemble(
            "You ", (f"{totals.total:,} : {totals.opponent_total:,}", "bold"), " Opponent"
        ),
        Text(verdict, f"bold {STYLES['win' if lead > 0 else 'loss' if lead else 'draw']}"),
        Text(f"{totals.wins:,} won, {totals.draws:,} drawn, {totals.losses:,} lost"),
    ]
    for line in lines:
        line.justify = "center"
    return Panel(Group(*lines, "", rounds), title=TITLES[interpretation], border_style="dim")

"""Formats messages as plain text, for stdout and for logs."""

from collections.abc import Sequence

from rps_core.protocol.messages import Delivery, Result, Score, State, Verdict
from rps_core.protocol.rules import Final
from rps_core.text import count_of, printable


def summary(verdict: Verdict, as_json: bool = False, with_delivery: bool = False) -> str:
    """Format both interpretations' totals as a table, or as one line of JSON.

    A `Result` gets a second table about its delivery, if rounds were resent or with
    `with_delivery`.
    """
    if as_json:
        return verdict.model_dump_json()
    header = [_rounds(verdict.rounds), "total", "opponent", "wins", "draws", "losses", "winner"]
    text = table(header, _row("move", verdict.move), _row("outcome", verdict.outcome))
    if isinstance(verdict, Result):
        delivery = verdict.delivery
        if with_delivery or delivery.move.resent or delivery.outcome.resent:
            text += f"\n\n{_delivery(delivery)}"
    return text


def score_line(score: Score) -> str:
    line = (
        f"{score.interpretation:<7} round {score.round}: you {score.total}, opponent "
        f"{score.opponent_total} ({score.wins} won, {score.draws} drawn, {score.losses} lost)"
    )
    if last := score.last:
        line += f"; {last.shape} against {last.opponent_shape}, {last.outcome}, +{last.points}"
    return line


def state_line(state: State) -> str:
    line = f"run {state.run}: {state.phase}, {state.scored} of {_rounds(state.rounds)} scored"
    return f"{line}: {printable(state.reason)}" if state.reason else line


def _rounds(number: int) -> str:
    """Return words such as "2500 rounds", with no thousands separator, since scripts read them."""
    return count_of(number, "round").replace(",", "")


def _row(label: str, final: Final) -> list[object]:
    outcomes = final.wins, final.draws, final.losses
    return [label, final.total, final.opponent_total, *outcomes, final.winner]


def _delivery(delivery: Delivery) -> str:
    """Format how the rounds reached each scorer as a table, with the achieved rate below it."""
    header = ["delivery", "resent", "duplicates", "p50 latency", "p99 latency", "QoS"]
    rows = []
    for label, each in {"move": delivery.move, "outcome": delivery.outcome}.items():
        latencies = [None if ms is None else f"{ms:.1f} ms" for ms in (each.p50_ms, each.p99_ms)]
        rows.append([label, each.resent, each.duplicates, *latencies, each.qos])
    rate = f"{delivery.rate:,.0f}" if delivery.rate >= 100 else f"{delivery.rate:.3g}"
    unit = "round/s" if rate == "1" else "rounds/s"
    return f"{table(header, *rows)}\n{rate} {unit} over {delivery.seconds:.2f} s"


def table(*rows: Sequence[object]) -> str:
    """Format rows as a table, with the first column aligned left and the others right.

    A cell that is None is shown as a dash.
    """
    texts = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*texts, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first_width), *map(str.rjust, cells, widths)]).rstrip()
        for label, *cells in texts
    )

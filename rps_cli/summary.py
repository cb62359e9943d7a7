"""Formats messages as plain text, for stdout and for logs."""

from rps_core.messages import Reception, Result, Score, State, Verdict
from rps_core.rules import Final
from rps_core.text import count_of, printable


def summary(verdict: Verdict) -> str:
    """Format both totals as a table. A `Result` also gets a table of delivery statistics."""
    lines = [
        table(
            [_rounds(verdict.rounds), "total", "opponent", "wins", "draws", "losses", "winner"],
            _row("move", verdict.move),
            _row("outcome", verdict.outcome),
        )
    ]
    if isinstance(verdict, Result):
        delivery = verdict.delivery
        rows = [_delivery_row("move", delivery.move), _delivery_row("outcome", delivery.outcome)]
        rate = f"{delivery.rate:,.0f}" if delivery.rate >= 100 else f"{delivery.rate:.3g}"
        lines += [
            "",
            table(["delivery", "resent", "duplicates", "p50 latency", "p99 latency", "QoS"], *rows),
            f"{rate} {'round' if rate == '1' else 'rounds'}/s over {delivery.seconds:.2f} s",
        ]
    return "\n".join(lines)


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
    """Without thousands separators, like every other number here, since scripts read this text."""
    return count_of(number, "round").replace(",", "")


def _row(label: str, final: Final) -> list[object]:
    outcomes = final.wins, final.draws, final.losses
    return [label, final.total, final.opponent_total, *outcomes, final.winner]


def _delivery_row(label: str, reception: Reception) -> list[object]:
    latencies = _ms(reception.p50_ms), _ms(reception.p99_ms)
    qos = "-" if reception.qos is None else reception.qos
    return [label, reception.resent, reception.duplicates, *latencies, qos]


def _ms(milliseconds: float | None) -> str:
    return "-" if milliseconds is None else f"{milliseconds:.1f} ms"


def table(*rows: list[object] | list[str]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            [str(label).ljust(widths[0])]
            + [str(cell).rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        )
        for label, *cells in rows
    )

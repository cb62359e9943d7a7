"""The nine lines under both interpretations, against values written out here."""

import pytest
from oracle import EXAMPLE, assert_exact, codes, random_lines

from rps_consumers.tally import Latencies
from rps_core.protocol.rules import PLAYS, checksum
from rps_simulator.guide import Guide


@pytest.mark.parametrize(
    ("interpretation", "line", "expected"),
    [
        ("move", "A X", ("rock", "rock", "draw", 4, 4)),
        ("move", "A Y", ("paper", "rock", "win", 8, 1)),
        ("move", "A Z", ("scissors", "rock", "loss", 3, 7)),
        ("move", "B X", ("rock", "paper", "loss", 1, 8)),
        ("move", "B Y", ("paper", "paper", "draw", 5, 5)),
        ("move", "B Z", ("scissors", "paper", "win", 9, 2)),
        ("move", "C X", ("rock", "scissors", "win", 7, 3)),
        ("move", "C Y", ("paper", "scissors", "loss", 2, 9)),
        ("move", "C Z", ("scissors", "scissors", "draw", 6, 6)),
        ("outcome", "A X", ("scissors", "rock", "loss", 3, 7)),
        ("outcome", "A Y", ("rock", "rock", "draw", 4, 4)),
        ("outcome", "A Z", ("paper", "rock", "win", 8, 1)),
        ("outcome", "B X", ("rock", "paper", "loss", 1, 8)),
        ("outcome", "B Y", ("paper", "paper", "draw", 5, 5)),
        ("outcome", "B Z", ("scissors", "paper", "win", 9, 2)),
        ("outcome", "C X", ("paper", "scissors", "loss", 2, 9)),
        ("outcome", "C Y", ("scissors", "scissors", "draw", 6, 6)),
        ("outcome", "C Z", ("rock", "scissors", "win", 7, 3)),
    ],
)
def test_each_line(interpretation, line, expected):
    assert tuple(PLAYS[interpretation][codes([line])[0]].model_dump().values()) == expected


def test_the_example_is_a_draw_as_moves_and_lost_as_outcomes():
    verdict = Guide(codes(EXAMPLE)).verdict()
    assert (verdict.move.total, verdict.move.opponent_total, verdict.move.winner) == (
        15,
        15,
        "draw",
    )
    assert (verdict.outcome.total, verdict.outcome.opponent_total) == (12, 15)
    assert verdict.outcome.winner == "opponent"
    assert Guide(codes(["A Y"])).verdict().move.winner == "you"


def test_a_long_guide_adds_up():
    lines = random_lines(5000)
    assert_exact(Guide(codes(lines)).verdict().model_dump(), lines)


@pytest.mark.parametrize("rounds", [0, 1, 1023, 1024, 1025, 2047, 2048])
def test_the_checksum_at_any_round_is_that_of_the_rounds_so_far(rounds):
    whole = codes(random_lines(2048))
    assert Guide(whole).checksum(rounds) == checksum(whole[:rounds])


def test_latency_percentiles_are_within_three_percent():
    latencies = Latencies()
    assert latencies.percentile_ms(50) is None
    for milliseconds in range(1, 1001):
        latencies.add(milliseconds / 1000)
    assert latencies.percentile_ms(50) == pytest.approx(500, rel=0.03)
    assert latencies.percentile_ms(99) == pytest.approx(990, rel=0.03)

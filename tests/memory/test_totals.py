"""The topic `totals` holds checked values, once each."""

from itertools import pairwise

import pytest
from oracle import EXAMPLE, random_lines, running
from outside_roles import WrongScorer
from simulation import Simulation

from rps_simulator.cleaner import Cleaner

LINES = random_lines(300)


def steps(sim, lines=LINES):
    """(round, phase) of each message, after a check of its totals."""
    move, outcome = running(lines, "move"), running(lines, "outcome")
    for each in sim.messages("totals"):
        assert (each.move_total, each.move_opponent_total) == move[each.round][:2]
        assert (each.outcome_total, each.outcome_opponent_total) == outcome[each.round][:2]
    return [(each.round, each.phase) for each in sim.messages("totals")]


@pytest.mark.parametrize("rate", [5.0, 100.0, 101.0, "max"])
def test_an_undisturbed_run_has_no_repeat_and_one_finished_message(rate):
    sim = Simulation()
    sim.finish(sim.producer(LINES, rate), LINES, within=100)
    seen = steps(sim)
    assert (seen[0], seen[-1]) == ((0, "waiting"), (300, "finished"))
    assert len(seen) == len(set(seen))
    assert [number for number, _ in seen] == sorted(number for number, _ in seen)
    assert [phase for _, phase in seen].count("finished") == 1


def test_each_round_of_a_slow_run_gets_a_message_even_if_its_score_is_lost():
    sim = Simulation()
    sim.lose(
        lambda envelope, to: envelope.channel == "score/move" and envelope.message.round % 7 == 1
    )
    sim.finish(sim.producer(LINES, 100.0), LINES)
    assert {number for number, _ in steps(sim)} == set(range(301))


def test_a_fast_run_gets_at_most_20_a_second():
    sim, lines = Simulation(), random_lines(20_000)
    sim.finish(sim.producer(lines, 10_000.0), lines)
    times = [each.sent_at for each in sim.messages("totals") if each.phase == "playing"]
    assert len(times) > 20
    assert min(later - earlier for earlier, later in pairwise(times)) > 0.0499


def test_a_pause_is_silent_until_a_reconnection():
    sim = Simulation()
    producer = sim.producer(LINES, paused=True)
    sim.control("skip-to", 200)
    sim.run(5)
    before = steps(sim)
    assert before[-1] == (200, "paused")
    sim.run(5)
    assert steps(sim) == before
    sim.restart_broker({})
    sim.run(5)
    assert (steps(sim), sim.stored("totals").run) == ([*before, before[-1]], producer.state.run)


def test_a_resumed_run_does_not_start_again_from_round_0():
    sim = Simulation()
    producer = sim.producer(LINES, 50.0)
    sim.run(3)
    sim.kill(producer)
    count = len(steps(sim))
    sim.finish(sim.producer(LINES), LINES)
    assert steps(sim)[count][0] >= producer.state.scored > 100


def test_a_wrong_scorer_never_shows():
    sim = Simulation()
    sim.start(WrongScorer(since=50))
    sim.producer(LINES, 100.0, own_roles=["move"])
    sim.run(5)
    assert steps(sim)[-1] == (49, "failed")


def test_only_a_removal_empties_it():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    count = len(steps(sim, EXAMPLE))
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert steps(sim, EXAMPLE)[count] == (0, "waiting")
    sim.start(Cleaner("default", timeout=1))
    sim.run(2)
    assert sim.stored("totals") is None

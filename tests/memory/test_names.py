"""Who may take a tournament's name, and who gives way."""

import pytest
from network import LATENCY
from oracle import EXAMPLE, random_lines
from simulation import Simulation

from rps_core.errors import NameInUse

LINES = random_lines(200)


def assert_refused(sim, lines):
    published = len(sim.published)
    producer = sim.producer(lines, replace=False)
    assert sim.run(3, until=lambda: producer.done)
    assert isinstance(producer.ending, NameInUse)
    for words in ("move 15, outcome 12, in 3 rounds", "--name", "--replace"):
        assert words in str(producer.ending)
    assert sim.published[published:] == []


def test_only_replace_takes_a_name_from_a_result_with_other_totals():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE, replace=False), EXAMPLE)
    assert_refused(sim, LINES)
    last = sim.finish(sim.producer(EXAMPLE, replace=False), EXAMPLE)
    sim.finish(sim.producer(LINES, replace=True), LINES)
    assert sim.stored("previous") == last


def test_a_result_behind_a_stopped_run_still_holds_the_name():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    sim.producer(LINES, paused=True)
    sim.run(1)
    sim.control("stop")
    sim.run(1)
    assert_refused(sim, ["A X"])


def test_resuming_a_run_that_replaced_another_guide_needs_no_option():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    killed = sim.producer(LINES, rate=50.0)
    sim.run(1)
    sim.kill(killed)
    assert sim.finish(sim.producer(LINES, replace=False), LINES).run == killed.state.run
    assert sim.stored("state").first_round_at == killed.state.first_round_at > 0


@pytest.mark.parametrize("clock_ahead", [0, -3600])
@pytest.mark.parametrize("rate", ["max", 20.0])
@pytest.mark.parametrize("outage", ["stall", "cut"])
def test_a_producer_whose_lease_was_taken_over_gives_way(outage, rate, clock_ahead):
    sim = Simulation()
    old = sim.producer(EXAMPLE, paused=True)
    _, view = sim.viewer()
    sim.run(1)
    if outage == "cut":
        sim.cut(old)
        sim.after(5, sim.connect, old)
    else:
        until = sim.now + 5

        def carry(envelope, payload, to):
            is_stalled = to is old or (
                not to and getattr(envelope.message, "producer", 0) == old.id
            )
            return [
                (
                    max(LATENCY, until - sim.now + LATENCY * sim.now) if is_stalled else LATENCY,
                    payload,
                )
            ]

        sim.carry = carry
    sim.run(2)
    new = sim.producer(LINES, rate, wall_clock=sim.clock(clock_ahead))
    result = sim.finish(new, LINES)
    sim.run(10)
    assert isinstance(old.ending, NameInUse)
    assert (sim.stored("state").phase, sim.stored("result"), view.result) == (
        "finished",
        result,
        result,
    )


def test_a_producer_leaves_a_run_alone_that_began_on_an_empty_broker_while_it_was_away():
    sim = Simulation()
    old = sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    sim.cut(old)
    sim.restart_broker({})
    result = sim.finish(sim.producer(LINES), LINES)
    sim.connect(old)
    sim.run(2)
    assert (type(old.ending), sim.stored("result")) == (NameInUse, result)

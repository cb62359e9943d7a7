"""What protects a name from a new run. `test_fence.py` has who may write under it."""

import pytest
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


def test_an_unfinished_run_of_another_guide_holds_the_name():
    sim = Simulation()
    killed = sim.producer(LINES, paused=True)
    sim.run(1)
    sim.kill(killed)
    refused = sim.producer(EXAMPLE, replace=False)
    assert sim.run(3, until=lambda: refused.done)
    assert type(refused.ending) is NameInUse
    assert "unfinished run of another guide (0 of 200 rounds scored)" in str(refused.ending)
    assert sim.stored("state").producer == killed.id
    sim.finish(sim.producer(EXAMPLE, replace=True), EXAMPLE)


@pytest.mark.parametrize("phase", ["stopped", "failed"])
def test_a_run_that_was_cut_short_protects_nothing(phase):
    sim = Simulation(consumers=["move", "outcome"])
    sim.producer(LINES, timeout=1)
    sim.run(0.5)
    if phase == "stopped":
        sim.control("stop")
    sim.run(2)
    assert sim.stored("state").phase == phase
    sim.consumer("reporter")
    sim.finish(sim.producer(EXAMPLE, replace=False), EXAMPLE)


def test_a_run_that_has_its_result_protects_the_name_only_by_its_totals():
    sim, reordered = Simulation(), EXAMPLE[::-1]
    sim.lose(lambda envelope, to: getattr(envelope.message, "final", False), times=1)
    killed = sim.producer(EXAMPLE)
    assert sim.run(1, until=lambda: sim.lost)
    sim.kill(killed)
    sim.finish(sim.producer(reordered, replace=False), reordered)

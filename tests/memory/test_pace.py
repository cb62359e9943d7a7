"""The rate and the controls, on the simulated clock."""

import itertools
import random

import pytest
from oracle import EXAMPLE, random_lines
from simulation import Simulation

from rps_core.errors import BadInput, Unfinished
from rps_core.protocol.messages import Control
from rps_core.protocol.topics import Envelope
from rps_simulator.pace import Pace

LINES = random_lines(1000)


def sent(sim):
    return len(sim.messages("rounds"))


@pytest.mark.parametrize("rate", [0.5, 50.0, 3000.0])
def test_late_wakeups_do_not_add_up(rate):
    pace, chance, now, taken = Pace(rate), random.Random(1), 0.0, 0
    pace.restart(now)
    while taken < 10_000:
        now = pace.due_at(taken + 1) + chance.uniform(0, 0.05)
        while pace.take(taken + 1, now):
            taken += 1
    assert taken / now == pytest.approx(rate, rel=0.001)


def test_no_burst_after_a_freeze():
    pace = Pace(10.0)
    pace.restart(0)
    assert [pace.take(1, 60), pace.take(2, 60)] == [True, False]


@pytest.mark.parametrize("interruption", ["pause", "outage", "full window"])
def test_no_burst_after_an_interruption(interruption):
    sim = Simulation()
    producer = sim.producer(LINES, rate=50.0)
    sim.run(1)
    begin, end = {
        "pause": (lambda: sim.control("pause"), lambda: sim.control("resume")),
        "outage": (lambda: sim.cut(producer), lambda: sim.connect(producer)),
        "full window": (lambda: sim.kill(sim.roles["move"]), lambda: sim.restart("move")),
    }[interruption]
    begin()
    sim.run(20)
    end()
    sim.finish(producer, LINES)
    gaps = [b.sent_at - a.sent_at for a, b in itertools.pairwise(sim.messages("rounds"))]
    assert max(gaps) > 5
    assert min(gaps) > 0.0199


def test_a_pause_counts_toward_neither_the_timeout_nor_the_rate():
    sim = Simulation()
    producer = sim.producer(LINES, rate=100.0, paused=True, timeout=2)
    sim.run(100)
    assert (sent(sim), sim.stored("state").phase) == (0, "paused")
    sim.control("resume")
    assert sim.finish(producer, LINES).delivery.rate == pytest.approx(100, rel=0.01)


def test_step_plays_one_round_and_stays_paused():
    sim = Simulation()
    sim.producer(LINES, paused=True)
    sim.run(1)
    sim.control("step")
    sim.control("step", id="twice")
    sim.control("step", id="twice")
    sim.run(5)
    assert (sent(sim), sim.stored("score/move").round, sim.stored("state").phase) == (
        2,
        2,
        "paused",
    )


def test_skip_to_goes_at_full_speed_and_then_at_the_rate():
    sim = Simulation()
    producer = sim.producer(LINES, rate=2.0)
    sim.run(0.1)
    sim.control("skip-to", 900)
    sim.run(1.1)
    assert sim.stored("score/move").round == sent(sim) == 902
    sim.control("skip-to", 5)
    sim.control("rate", 20)
    sim.run(1.01)
    assert sent(sim) == 922
    sim.control("skip-to", 10**9)
    sim.finish(producer, LINES, within=0.1)


def test_a_stored_control_is_ignored():
    sim = Simulation()
    sim.retained["rps/default/control"] = b'{"action": "stop"}'
    producer = sim.producer(LINES, rate=100.0)
    sim.run(1)
    sim.cut(producer)
    sim.connect(producer)
    sim.finish(producer, LINES)


def test_a_loop_plays_a_new_run_and_keeps_the_rate():
    sim = Simulation()
    producer = sim.producer(EXAMPLE, rate=1.0, loop=True)
    sim.run(0.1)
    sim.control("rate", 10)
    first = sim.finish(producer, EXAMPLE)
    producer.play_again(sim.now)
    sim.start(producer)
    sim.run(2)
    assert sim.stored("result") == first
    second = sim.finish(producer, EXAMPLE)
    assert second.run != first.run
    assert second.delivery.rate == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("lost", ["control", "state"])
def test_a_pending_control_repeats_a_lost_step_and_it_counts_once(lost):
    sim = Simulation()
    sim.producer(LINES, paused=True)
    sim.run(1.1)
    sim.lose_once(lambda envelope, to: envelope.channel == lost)
    pending = sim.confirmed_control("step")
    sim.run(6)
    assert (len(sim.lost), pending.done, pending.error, sent(sim)) == (1, True, None, 1)


def test_a_pending_control_refuses_to_skip_back():
    sim = Simulation()
    sim.producer(LINES, rate=100.0)
    sim.run(1)
    pending = sim.confirmed_control("skip-to", 5)
    sim.run(1)
    assert isinstance(pending.error, BadInput)


def test_a_pending_control_is_not_fooled_by_a_dead_producers_state():
    sim = Simulation()
    producer = sim.producer(LINES, paused=True)
    sim.run(1)
    sim.kill(producer)
    pending = sim.confirmed_control("pause")
    sim.run(6)
    assert isinstance(pending.error, Unfinished)
    assert "nothing is playing" in str(pending.error)


def test_a_pending_control_does_not_confirm_what_came_too_late():
    sim = Simulation()
    producer = sim.producer(EXAMPLE, rate=10.0)
    sim.run(0.1)
    sim.carry = lambda envelope, payload, to: (
        [] if envelope.channel == "control" else [(0.001, payload)]
    )
    pending = sim.confirmed_control("pause")
    sim.finish(producer, EXAMPLE)
    sim.run(6)
    assert "nothing is playing" in str(pending.error)


def test_a_control_before_the_name_is_taken_is_ignored():
    sim = Simulation()
    producer = sim.producer(EXAMPLE, connect=False)
    producer.receive(Envelope("default", "control", Control(action="stop")), 0)
    sim.connect(producer)
    sim.finish(producer, EXAMPLE)


def test_stop_between_the_runs_of_a_loop_ends_it_and_keeps_the_result():
    sim = Simulation()
    producer = sim.producer(EXAMPLE, loop=True)
    result = sim.finish(producer, EXAMPLE)
    producer.play_again(sim.now)
    sim.start(producer)
    pending = sim.confirmed_control("stop")
    sim.run(10)
    assert (pending.done, pending.error, producer.done) == (True, None, True)
    assert (sim.stored("state").phase, sim.stored("result")) == ("finished", result)


def test_a_paused_producer_without_scorers_settles_to_its_heartbeat():
    sim = Simulation(consumers=[])
    sim.producer(EXAMPLE, paused=True)
    sim.run(10)
    assert 20 <= len(sim.messages("state")) <= 25


@pytest.mark.parametrize("held_up", ["producer", "broker"])
def test_a_pending_control_that_was_reported_as_not_done_is_never_obeyed(held_up):
    sim = Simulation()
    producer = sim.producer(LINES, rate=10.0, wall_clock=sim.clock(ahead=-3600))
    sim.run(1)
    if held_up == "producer":
        sim.freeze(producer)
        sim.after(5.01, sim.thaw, producer)
    else:
        sim.carry = lambda envelope, payload, to: [
            (5 if envelope.channel == "control" and to else 0.001, payload)
        ]
    pending = sim.confirmed_control("stop")
    sim.run(15)
    assert isinstance(pending.error, Unfinished)
    assert sim.stored("state").phase == "playing"


def test_a_pending_control_for_one_producer_never_reaches_the_next():
    sim = Simulation()
    first = sim.producer(EXAMPLE)
    sim.finish(first, EXAMPLE)
    second = sim.producer(LINES, rate=100.0)
    sim.run(1)
    sim.control("stop", producer=first.id)
    pending = sim.confirmed_control("stop", producer=first.id)
    sim.finish(second, LINES)
    assert "no longer the one that is playing" in str(pending.error)


@pytest.mark.parametrize(("action", "phase"), [("pause", "paused"), ("stop", "stopped")])
def test_two_controls_at_once_are_both_confirmed(action, phase):
    sim = Simulation()
    sim.producer(LINES, rate=10.0)
    sim.run(1)
    controls = [sim.confirmed_control(action), sim.confirmed_control(action)]
    sim.run(1)
    assert [(each.done, each.error) for each in controls] == [(True, None)] * 2
    assert sim.stored("state").phase == phase


def test_a_step_ends_a_paused_skip():
    sim = Simulation()
    sim.producer(LINES, paused=True, window=lambda: 10)
    sim.control("skip-to", 900)
    sim.run(0.2)
    before = sent(sim)
    sim.control("step")
    sim.run(5)
    assert 0 < before < sent(sim) <= before + 11


def test_a_control_expires_although_the_producers_clock_was_set_back():
    sim, ahead = Simulation(), [0]
    sim.producer(LINES, rate=10.0, wall_clock=lambda: sim.clock(ahead[0])())
    sim.run(1)
    ahead[0] = -60
    sim.carry = lambda envelope, payload, to: [
        (10 if envelope.channel == "control" and to else 0.001, payload)
    ]
    pending = sim.confirmed_control("stop")
    sim.run(20)
    assert isinstance(pending.error, Unfinished)
    assert sim.stored("state").phase == "playing"


def test_a_control_for_one_run_of_a_loop_never_reaches_the_next():
    sim = Simulation()
    producer = sim.producer(EXAMPLE, rate=1.0, loop=True)
    first = sim.finish(producer, EXAMPLE)
    producer.play_again(sim.now)
    sim.start(producer)
    assert sim.run(5, until=lambda: producer.state.run != first.run)
    sim.run(0.1)
    sim.control("stop", run=first.run)
    pending = sim.confirmed_control("stop", run=first.run)
    sim.finish(producer, EXAMPLE)
    assert (pending.sent, "no longer the one" in str(pending.error)) == (False, True)


@pytest.mark.parametrize("lost_before", ["broker", "producer"])
def test_the_login_is_suspected_only_if_the_broker_drops_the_control(lost_before):
    sim = Simulation()
    producer = sim.producer(LINES, paused=True)
    recipient = producer if lost_before == "producer" else None
    sim.lose(lambda envelope, to: envelope.channel == "control" and to is recipient)
    pending = sim.confirmed_control("step")
    sim.run(6)
    assert pending.sent
    assert "did not confirm" in str(pending.error)
    assert ("login" in str(pending.error)) == (lost_before == "broker")

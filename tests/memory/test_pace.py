"""The rate and the controls, on the simulated clock."""

import itertools
import random

import pytest
from oracle import EXAMPLE, random_lines
from simulation import Stage

from rps_core.errors import BadInput, Unfinished
from rps_core.messages import Control
from rps_core.topics import Envelope
from simulator.pace import Pace

LINES = random_lines(1000)


def sent(stage):
    return len(stage.messages("rounds"))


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
    stage = Stage()
    producer = stage.producer(LINES, rate=50.0)
    stage.run(1)
    begin, end = {
        "pause": (lambda: stage.control("pause"), lambda: stage.control("resume")),
        "outage": (lambda: stage.cut(producer), lambda: stage.connect(producer)),
        "full window": (lambda: stage.kill(stage.roles["move"]), lambda: stage.restart("move")),
    }[interruption]
    begin()
    stage.run(20)
    end()
    stage.finish(producer, LINES)
    gaps = [b.sent_at - a.sent_at for a, b in itertools.pairwise(stage.messages("rounds"))]
    assert max(gaps) > 5
    assert min(gaps) > 0.0199


def test_a_pause_counts_toward_neither_the_timeout_nor_the_rate():
    stage = Stage()
    producer = stage.producer(LINES, rate=100.0, paused=True, timeout=2)
    stage.run(100)
    assert (sent(stage), stage.stored("state").phase) == (0, "paused")
    stage.control("resume")
    assert stage.finish(producer, LINES).delivery.rate == pytest.approx(100, rel=0.01)


def test_step_plays_one_round_and_stays_paused():
    stage = Stage()
    stage.producer(LINES, paused=True)
    stage.run(1)
    stage.control("step")
    stage.control("step", id="twice")
    stage.control("step", id="twice")
    stage.run(5)
    assert (sent(stage), stage.stored("score/move").round, stage.stored("state").phase) == (
        2,
        2,
        "paused",
    )


def test_skip_to_goes_at_full_speed_and_then_at_the_rate():
    stage = Stage()
    producer = stage.producer(LINES, rate=2.0)
    stage.run(0.1)
    stage.control("skip-to", 900)
    stage.run(1.1)
    assert stage.stored("score/move").round == sent(stage) == 902
    stage.control("skip-to", 5)
    stage.control("rate", 20)
    stage.run(1.01)
    assert sent(stage) == 922
    stage.control("skip-to", 10**9)
    stage.finish(producer, LINES, within=0.1)


def test_a_stored_control_is_ignored():
    stage = Stage()
    stage.retained["rps/default/control"] = b'{"action": "stop"}'
    producer = stage.producer(LINES, rate=100.0)
    stage.run(1)
    stage.cut(producer)
    stage.connect(producer)
    stage.finish(producer, LINES)


def test_a_loop_plays_a_new_run_and_keeps_the_rate():
    stage = Stage()
    producer = stage.producer(EXAMPLE, rate=1.0, loop=True)
    stage.run(0.1)
    stage.control("rate", 10)
    first = stage.finish(producer, EXAMPLE)
    producer.play_again(stage.now)
    stage.start(producer)
    stage.run(2)
    assert stage.stored("result") == first
    second = stage.finish(producer, EXAMPLE)
    assert second.run != first.run
    assert second.delivery.rate == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("lost", ["control", "state"])
def test_an_order_repeats_a_lost_step_and_it_counts_once(lost):
    stage = Stage()
    stage.producer(LINES, paused=True)
    stage.run(1.1)
    stage.lose_once(lambda envelope, to: envelope.channel == lost)
    order = stage.order("step")
    stage.run(6)
    assert (len(stage.lost), order.done, order.error, sent(stage)) == (1, True, None, 1)


def test_an_order_refuses_to_skip_back():
    stage = Stage()
    stage.producer(LINES, rate=100.0)
    stage.run(1)
    order = stage.order("skip-to", 5)
    stage.run(1)
    assert isinstance(order.error, BadInput)


def test_an_order_is_not_fooled_by_a_dead_producers_state():
    stage = Stage()
    producer = stage.producer(LINES, paused=True)
    stage.run(1)
    stage.kill(producer)
    order = stage.order("pause")
    stage.run(6)
    assert isinstance(order.error, Unfinished)
    assert "nothing is playing" in str(order.error)


def test_an_order_does_not_confirm_what_came_too_late():
    stage = Stage()
    producer = stage.producer(EXAMPLE, rate=10.0)
    stage.run(0.1)
    stage.carry = lambda envelope, payload, to: (
        [] if envelope.channel == "control" else [(0.001, payload)]
    )
    order = stage.order("pause")
    stage.finish(producer, EXAMPLE)
    stage.run(6)
    assert "nothing is playing" in str(order.error)


def test_a_control_before_the_name_is_taken_is_ignored():
    stage = Stage()
    producer = stage.producer(EXAMPLE, connect=False)
    producer.receive(Envelope("default", "control", Control(action="stop")), 0)
    stage.connect(producer)
    stage.finish(producer, EXAMPLE)


def test_stop_between_the_runs_of_a_loop_ends_it_and_keeps_the_result():
    stage = Stage()
    producer = stage.producer(EXAMPLE, loop=True)
    result = stage.finish(producer, EXAMPLE)
    producer.play_again(stage.now)
    stage.start(producer)
    order = stage.order("stop")
    stage.run(10)
    assert (order.done, order.error, producer.done) == (True, None, True)
    assert (stage.stored("state").phase, stage.stored("result")) == ("finished", result)


def test_a_paused_producer_without_scorers_settles_to_its_heartbeat():
    stage = Stage(consumers=[])
    stage.producer(EXAMPLE, paused=True)
    stage.run(10)
    assert 20 <= len(stage.messages("state")) <= 25


@pytest.mark.parametrize("held_up", ["producer", "broker"])
def test_an_order_that_was_reported_as_not_done_is_never_obeyed(held_up):
    stage = Stage()
    producer = stage.producer(LINES, rate=10.0, wall_clock=stage.clock(ahead=-3600))
    stage.run(1)
    if held_up == "producer":
        stage.freeze(producer)
        stage.after(5.01, stage.thaw, producer)
    else:
        stage.carry = lambda envelope, payload, to: [
            (5 if envelope.channel == "control" and to else 0.001, payload)
        ]
    order = stage.order("stop")
    stage.run(15)
    assert isinstance(order.error, Unfinished)
    assert stage.stored("state").phase == "playing"


def test_an_order_for_one_producer_never_reaches_the_next():
    stage = Stage()
    first = stage.producer(EXAMPLE)
    stage.finish(first, EXAMPLE)
    second = stage.producer(LINES, rate=100.0)
    stage.run(1)
    stage.control("stop", producer=first.id)
    order = stage.order("stop", producer=first.id)
    stage.finish(second, LINES)
    assert "no longer the one that is playing" in str(order.error)


@pytest.mark.parametrize(("action", "phase"), [("pause", "paused"), ("stop", "stopped")])
def test_two_orders_at_once_are_both_confirmed(action, phase):
    stage = Stage()
    stage.producer(LINES, rate=10.0)
    stage.run(1)
    orders = [stage.order(action), stage.order(action)]
    stage.run(1)
    assert [(each.done, each.error) for each in orders] == [(True, None)] * 2
    assert stage.stored("state").phase == phase

"""Brokers that replay retained messages late, cancel the replay, or drop a SUBACK."""

import pytest
from network import Replay
from oracle import EXAMPLE, codes, random_lines, true_rows
from simulation import Simulation

from rps_core.errors import NameInUse
from rps_core.mqtt.subscriptions import QUIET_PERIOD, RESEND_AFTER, Subscriptions, Unsubscribe
from rps_core.protocol.role import Connection, Fetch, Fetched, Subscribed
from rps_simulator.cleaner import Cleaner

LINES = random_lines(1700)


@pytest.fixture(params=[False, True], ids=["200 ms late", "cancelled by UNSUBSCRIBE"])
def sim(request):
    return Simulation(replay=Replay(False, lambda: 0.2, cancelled_by_unsubscribe=request.param))


def test_a_killed_run_is_resumed(sim):
    first = sim.producer(LINES, rate=500.0)
    sim.run(2)
    sim.kill(first)
    assert sim.finish(sim.producer(LINES), LINES).run == first.state.run


@pytest.mark.parametrize("state_survives", [True, False])
def test_a_shorter_guide_removes_the_old_pages(sim, state_survives):
    sim.finish(sim.producer(LINES), LINES)
    if not state_survives:
        del sim.retained["rps/default/state"]
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert sim.stored_log() == (codes(EXAMPLE), {result.run})


def test_clear_refuses_a_live_tournament_and_removes_all_of_a_finished_one(sim):
    producer = sim.producer(LINES, rate=500.0)
    sim.run(1)
    refused = sim.start(Cleaner("default", timeout=5))
    sim.finish(producer, LINES)
    assert isinstance(refused.error, NameInUse)
    assert sim.stored_log()[0] == codes(LINES)
    cleaner = sim.start(Cleaner("default", timeout=5))
    assert sim.run(5, until=lambda: cleaner.done)
    assert (cleaner.error, [each for each in sim.retained if "log" in each]) == (None, [])
    assert sim.stored("state") is sim.stored("result") is None


def test_a_viewer_has_the_result_when_its_link_comes_up(sim):
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    viewer, view = sim.viewer()
    assert sim.run(1, until=lambda: viewer.connection.up)
    assert view.result == result


def test_a_reader_gets_every_row_without_waiting_for_a_quiet_period(sim):
    sim.finish(sim.producer(LINES), LINES)
    reader = sim.reader()
    assert sim.run(0.42, until=lambda: reader.done)  # two replays, of 200 ms each
    assert reader.rows == true_rows(LINES)
    sim.run(0.01)
    assert sim.extra_subscriptions(reader) == set()


@pytest.mark.parametrize("delay", [0.2, 2.0])
def test_new_skips_a_finished_run_however_late_it_is_replayed(delay):
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    sim.replay = Replay(False, lambda: delay)
    reader = sim.reader(new=True)
    sim.run(5)
    assert (reader.done, reader.rows) == (False, [])
    sim.replay = Replay()
    sim.finish(sim.producer(LINES), LINES)
    assert sim.run(5, until=lambda: reader.done)
    assert reader.rows == true_rows(LINES)


def test_a_run_of_half_a_second_costs_one_quiet_period():
    def seconds(replay):
        sim = Simulation(replay=replay)
        sim.finish(sim.producer(LINES, rate=4000.0), LINES)
        return sim.now

    assert QUIET_PERIOD < seconds(Replay(sends_marker=False)) - seconds(Replay()) < 0.3


def test_clearing_a_long_log_waits_for_few_quiet_periods():
    sim = Simulation(consumers=[], replay=Replay(sends_marker=False))
    for number in range(1000):
        page = f'{{"run":"old","first":{500 * number + 1},"codes":"1","checksum":1}}'
        sim.retained[f"rps/default/log/{number}"] = page.encode()
    cleaner = sim.start(Cleaner("default", timeout=5))
    assert sim.run(6 * QUIET_PERIOD, until=lambda: cleaner.done)
    assert (cleaner.error, sim.retained) == (None, {})


def test_a_lost_suback_is_asked_for_again():
    losses = iter([True] * 6)
    sim = Simulation(replay=Replay(False, drops_suback=lambda: next(losses, False)))
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert next(losses, None) is None


def opened(*filters, qos=0):
    subscriptions = Subscriptions("rps", filters, "marker", QUIET_PERIOD)
    return subscriptions, subscriptions.open(qos, now=0)[0]


def test_silence_before_the_trailing_suback_is_not_absence():
    subscriptions, packet = opened("rps/a/state")
    again, trailer = subscriptions.tick(RESEND_AFTER)
    assert again is packet
    subscriptions.on_suback(packet, [0], now=4)
    assert subscriptions.tick(5) == []  # the link may have stalled just before a retained message
    subscriptions.on_suback(trailer, [0], now=5)
    assert subscriptions.tick(5 + QUIET_PERIOD) == [Subscribed(0), Connection()]


def test_a_long_replay_keeps_the_quiet_period_from_ending():
    subscriptions, packet = opened("rps/+/state")
    subscriptions.on_suback(packet, [0], now=0)
    for tenth in range(1, 20):
        subscriptions.on_message(f"rps/{tenth}/state", b"{}", True, tenth / 10)
        assert subscriptions.tick(tenth / 10) == []


def test_a_retained_message_that_a_live_one_has_overtaken_is_dropped():
    subscriptions, _ = opened("rps/+/result")
    subscriptions.on_message("rps/a/result", b"{}", False, 0)
    assert subscriptions.is_outdated("rps/a/result")
    assert not subscriptions.is_outdated("rps/b/result")


@pytest.mark.parametrize(("payload", "is_outdated"), [(b"", True), (b"{}", False)])
def test_a_fetch_does_not_bring_back_what_was_cleared_meanwhile(payload, is_outdated):
    subscriptions, _ = opened("rps/a/state")
    subscriptions.on_message("rps/a/state", b"{}", True, 0)
    subscriptions.request(Fetch("a", ("state",)), 0)
    subscriptions.on_message("rps/a/state", payload, False, 0)
    assert subscriptions.is_outdated("rps/a/state") == is_outdated


def test_a_refused_filter_is_tried_at_qos_0_and_then_reported():
    subscriptions, packet = opened("rps/a/state", qos=1)
    [retry] = subscriptions.on_suback(packet, [0x80], now=0)
    assert (retry.topics, retry.qos, subscriptions.forbidden) == (("rps/a/state",), 0, None)
    subscriptions.on_suback(retry, [0x80], now=0)
    assert subscriptions.forbidden == "rps/a/state"


def test_a_fetch_leaves_the_subscriptions_that_others_still_use():
    subscriptions, _ = opened("rps/a/state")
    subscriptions.on_message("rps/a/state", b"{}", True, 0)
    short, long = Fetch("a", ("state", "log/0")), Fetch("a", ("log/0", "log/1"))
    subscriptions.request(short, 0), subscriptions.request(long, 0)
    subscriptions.on_message("rps/a/log/0", b"{}", True, 0)
    assert subscriptions.on_message("rps/a/state", b"{}", True, 0) == [Fetched(short)]
    assert subscriptions.on_message("rps/a/log/1", b"{}", True, 0) == [
        Unsubscribe(("rps/a/log/0", "rps/a/log/1")),
        Fetched(long),
    ]


def test_an_old_page_that_is_replayed_after_the_quiet_period_is_removed_when_it_is_seen():
    sim = Simulation()
    sim.retained["rps/default/log/4"] = b'{"run":"old","first":2001,"codes":"1","checksum":1}'
    sim.replay = Replay(sends_marker=False, delay=lambda: 1.0)
    sim.producer(LINES, paused=True)
    sim.run(2)
    assert "rps/default/log/4" not in sim.retained

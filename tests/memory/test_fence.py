"""One writer for each name: a scenario for each rule in `lease.py`.

In all of them, the network also checks that no producer's message lands after a newer one's state.
"""

import pytest
from network import Replay
from oracle import EXAMPLE, codes, random_lines
from simulation import Simulation

from rps_core.errors import NameInUse, NoConnection
from rps_core.protocol.messages import Result
from rps_core.protocol.role import TakeOver, Watching
from rps_core.protocol.timing import SILENCE
from rps_core.protocol.topics import Envelope
from rps_simulator.cleaner import Cleaner
from rps_simulator.lease import Lease

LINES = random_lines(1200)
REPLAYS = {
    "embedded": Replay(),
    "prompt": Replay(sends_marker=False),
    "late": Replay(sends_marker=False, delay=lambda: 0.2),
}


@pytest.fixture(params=REPLAYS)
def sim(request):
    sim = Simulation(replay=REPLAYS[request.param])
    sim.run(1)
    return sim


def assert_untouched(sim, result, lines):
    sim.run(10)
    assert (sim.stored("state").phase, sim.stored("result")) == ("finished", result)
    assert sim.stored_log() == (codes(lines), {result.run})
    totals = [each.message for _, _, each in sim.landed if each.channel == "totals"]
    assert [each.run for each in totals if each and each.phase == "finished"][-1:] == [result.run]
    assert [(each.run, each.phase) for each in totals if each].count((result.run, "finished")) == 1


@pytest.mark.parametrize("clock_ahead", [0, -3600])
@pytest.mark.parametrize("outage", ["freeze", "stall", "cut"])
def test_a_producer_that_returns_after_another_has_finished_changes_nothing(
    sim, outage, clock_ahead
):
    old = sim.producer(random_lines(2500, seed=1), rate=500.0)
    _, view = sim.viewer()
    sim.run(2)
    getattr(sim, outage)(old)
    result = sim.finish(sim.producer(LINES, wall_clock=sim.clock(clock_ahead)), LINES)
    {"freeze": sim.thaw, "stall": sim.release, "cut": sim.connect}[outage](old)
    assert_untouched(sim, result, LINES)
    assert (type(old.ending), view.result) == (NameInUse, result)


def test_a_loser_that_returns_does_not_disconnect_the_winner(sim):
    old = sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    sim.cut(old)
    winner = sim.producer(LINES, paused=True)
    sim.run(3)
    connection = sim.connected[winner]
    sim.connect(old)
    sim.run(2)
    assert (type(old.ending), sim.connected[winner]) == (NameInUse, connection)


def test_first_messages_that_are_held_up_never_replace_a_later_result(sim):
    stalled = sim.producer(LINES, connect=False)
    publish = sim.publish

    def stall_at_its_first_message(envelope, sender=None):
        sim.publish = publish
        sim.stall(stalled)
        sim._hold(stalled, sim.publish, envelope, sender)

    sim.publish = stall_at_its_first_message
    sim.connect(stalled)
    assert sim.run(1, until=lambda: stalled.state)
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    sim.release(stalled)
    assert_untouched(sim, result, EXAMPLE)
    assert type(stalled.ending) is NameInUse


def test_a_clear_that_is_held_up_never_removes_a_later_result(sim):
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    cleaner = sim.start(Cleaner("default", timeout=30), connect=False)
    tick = cleaner.tick

    def stall_once_it_writes(now):
        effects = tick(now)
        if cleaner.has_begun:
            cleaner.tick = tick
            sim.stall(cleaner)
        return effects

    cleaner.tick = stall_once_it_writes
    sim.connect(cleaner)
    assert sim.run(1, until=lambda: cleaner.has_begun)
    result = sim.finish(sim.producer(LINES), LINES)
    sim.release(cleaner)
    assert_untouched(sim, result, LINES)
    assert type(cleaner.error) is NameInUse


def test_a_newcomer_forgets_the_result_that_it_read_before_its_link_dropped():
    sim = Simulation(replay=REPLAYS["prompt"])
    for _ in range(2):  # the second run leaves a `previous`
        sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    newcomer = sim.producer(LINES, replace=False)
    sim.run(0.1)  # it has read the result, and the quiet period is not over
    sim.restart_broker({})
    sim.finish(newcomer, LINES)
    assert sim.stored("previous") is None


def test_a_newcomer_leaves_a_live_producer_its_name(sim):
    first = sim.producer(LINES, rate=200.0)
    sim.run(1)
    second = sim.producer(LINES)
    assert_untouched(sim, sim.finish(first, LINES), LINES)
    assert (type(second.ending), second.state) == (NameInUse, None)


def test_a_newcomer_that_was_disconnected_lets_the_other_one_play():
    sim = Simulation(replay=REPLAYS["prompt"])
    first = sim.producer(EXAMPLE)
    sim.run(0.1)
    second = sim.producer(LINES)
    assert_untouched(sim, sim.finish(second, LINES), LINES)
    assert (type(first.ending), first.state) == (NameInUse, None)


def test_a_newcomer_accepts_the_ending_of_the_producer_that_it_found(sim):
    first = sim.producer(LINES, paused=True)
    sim.run(1)
    assert sim.run(1, until=lambda: sim.published[-1].channel == "state")
    sim.freeze(first)
    sim.run(0.01)
    second = sim.producer(EXAMPLE)
    sim.run(0.3)
    for envelope in first.stop("interrupted"):
        sim.publish(envelope)
    sim.kill(first)
    sim.finish(second, EXAMPLE)


def test_a_producer_gives_way_to_one_that_resumed_its_run_meanwhile(sim):
    first = sim.producer(LINES, paused=True)
    sim.run(1)
    sim.cut(first)
    second = sim.producer(LINES)
    sim.run(3)
    sim.connect(first)
    sim.run(1)
    assert second.state.run == first.state.run
    assert (type(first.ending), second.done) == (NameInUse, False)


@pytest.mark.parametrize(("producers_back", "goes_on"), [(1, True), (2, False)])
def test_a_broker_that_returns_to_the_save_of_an_earlier_producer(sim, producers_back, goes_on):
    saves = []
    for _ in range(2):
        sim.finish(sim.producer(EXAMPLE), EXAMPLE)
        saves.append(dict(sim.retained))
    live = sim.producer(LINES, rate=400.0)
    sim.run(1)
    sim.restart_broker(saves[-producers_back])
    assert sim.run(10, until=lambda: live.done)
    assert type(live.ending) is (Result if goes_on else NameInUse)
    assert sim.stored("result").rounds == (1200 if goes_on else 3)


def test_a_replaced_run_does_not_protect_the_name_when_an_old_save_undoes_its_stop(sim):
    sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    save = dict(sim.retained)
    sim.control("stop")
    sim.run(1)
    live = sim.producer(LINES, rate=400.0, replace=False)
    sim.run(1)
    sim.restart_broker(save)
    assert_untouched(sim, sim.finish(live, LINES), LINES)


def test_a_producer_leaves_a_run_alone_that_began_on_an_empty_broker_while_it_was_away(sim):
    old = sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    sim.cut(old)
    sim.restart_broker({})
    result = sim.finish(sim.producer(LINES), LINES)
    sim.connect(old)
    assert_untouched(sim, result, LINES)
    assert type(old.ending) is NameInUse


def test_of_two_producers_that_write_past_the_fence_the_lower_id_wins(sim):
    """As across a bridge, or on a broker that assigns the client ids itself."""
    sim._take_over = lambda ordinary: sim._open(type(ordinary)(ordinary.role, is_fenced=True))
    sim.is_displaced = sim.before_landing = lambda *_: False
    lower, higher = (sim.producer(LINES, rate=400.0) for _ in range(2))
    assert_untouched(sim, sim.finish(lower, LINES), LINES)
    assert (type(higher.ending), bool(higher.state)) == (NameInUse, True)


def test_a_takeover_during_the_last_messages_does_not_leave_the_run_at_ended(sim):
    producer = sim.producer(EXAMPLE)
    assert sim.run(2, until=lambda: producer.state and producer.state.final)
    assert not producer.done
    sim._fenced["default"] = None  # as if a loser's CONNECT had arrived just now
    sim.cut(producer)
    sim.after(0.1, sim.connect, producer)
    assert_untouched(sim, sim.finish(producer, EXAMPLE), EXAMPLE)


def test_an_ending_that_arrived_before_an_outage_is_not_published_twice(sim):
    producer = sim.producer(EXAMPLE)
    assert sim.run(2, until=lambda: producer.state and producer.state.final)
    sim.cut(producer)
    sim.after(0.1, sim.connect, producer)
    assert_untouched(sim, sim.finish(producer, EXAMPLE), EXAMPLE)


def test_a_producer_whose_ending_is_never_echoed_says_so(sim):
    sim.lose(lambda envelope, to: getattr(envelope.message, "final", False))
    producer = sim.producer(EXAMPLE, timeout=5)
    assert sim.run(10, until=lambda: producer.done)
    assert type(producer.ending) is NoConnection
    assert "has not confirmed its last messages" in str(producer.ending)


def test_listening_for_a_heartbeat_does_not_count_toward_the_timeout(sim):
    killed = sim.producer(LINES, rate=100.0)
    sim.run(1)
    sim.kill(killed)
    sim.finish(sim.producer(LINES, timeout=1), LINES)


def test_a_state_that_comes_just_after_the_look_still_makes_a_newcomer_listen():
    sim = Simulation()
    live = sim.producer(LINES, paused=True)
    lease = Lease("newcomer")
    lease.receive(Watching(), 0)
    lease.receive(Envelope("default", "state", live.state, stored=True), 0)
    assert (lease.tick(SILENCE - 0.01), lease.tick(SILENCE)) == ([], [TakeOver()])


def test_a_rival_that_is_leaving_the_name_wins_no_tie(sim):
    producer = sim.producer(LINES, rate=400.0)
    sim.run(1)
    last_words = producer.state.model_copy(update={"producer": "a", "run": "a", "phase": "stopped"})
    assert last_words.producer < producer.id
    sim.publish(Envelope("default", "state", last_words))
    assert_untouched(sim, sim.finish(producer, LINES), LINES)


def test_a_producer_gives_way_to_an_ending_that_its_predecessor_wrote_later(sim):
    """The broker returns to a save in which the predecessor, which was only away, still plays."""
    first = sim.producer(LINES, paused=True)
    sim.run(1)
    save = dict(sim.retained)
    sim.cut(first)
    second = sim.producer(EXAMPLE, paused=True)
    sim.run(3)
    sim.cut(second)
    sim.restart_broker(save)
    sim.connect(first)
    sim.run(1)
    sim.control("resume")
    result = sim.finish(first, LINES)
    sim.connect(second)
    assert_untouched(sim, result, LINES)
    assert type(second.ending) is NameInUse


def test_a_newcomer_that_saw_the_name_empty_does_not_replace_what_was_played_since():
    sim = Simulation()
    slow = sim.producer(LINES, connect=False)
    sim.freeze(slow)
    sim.connect(slow)
    sim.stall(slow)
    sim.thaw(slow)  # it has looked, and its fenced connection is held up
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    sim.release(slow)
    assert_untouched(sim, result, EXAMPLE)
    assert type(slow.ending) is NameInUse


def test_a_producer_that_reconnects_reacts_to_nothing_before_it_has_the_name_again(sim):
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    old = sim.producer(LINES, paused=True)
    sim.run(1)
    sim.cut(old)
    result = sim.finish(sim.producer(["A X"]), ["A X"])
    assert old.receive(Envelope("default", "result", result, stored=True), sim.now) == []


def test_a_broker_that_refuses_the_log_is_sent_no_page_with_the_ending(sim):
    """It may hang up on each page, and would then never get the last state."""
    sim.lose(lambda envelope, to: envelope.channel.startswith("log/"))
    producer = sim.producer(EXAMPLE)
    assert sim.run(20, until=lambda: sim.stored("result"))
    published = len(sim.published)
    sim.finish(producer, EXAMPLE)
    assert [each for each in sim.published[published:] if each.channel.startswith("log/")] == []

"""What viewers derive from the messages: the current run only, in bounded memory."""

import itertools
import json

import pytest
from network import Replay
from oracle import EXAMPLE, random_lines, running
from simulation import Simulation

from rps_cli.terminal.keys import Keys
from rps_core.protocol.messages import Status
from rps_core.protocol.topics import Envelope, decode
from rps_live.viewing.status_line import clock, notice, status_line
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.view_table import IN_USE_FOR
from rps_live.viewing.viewer import Viewer
from rps_web.cached_log import POINTS, CachedLog
from rps_web.view_routes import current_board

LINES = random_lines(3000)


def stored(sim):
    return [
        decode("rps", topic, payload, True)
        for topic, payload in sim.retained.items()
        if "status" not in topic
    ]


def test_stored_messages_in_any_order_give_the_same_view():
    sim = Simulation()
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    for order in itertools.permutations(stored(sim)):
        view = TournamentView()
        for envelope in order:
            view.apply(envelope)
        assert (view.result, view.score("move").total, view.progress) == (result, 15, 3)


def test_an_old_result_is_never_shown_as_the_new_one():
    sim, view = Simulation(), TournamentView()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    old = stored(sim)
    sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    for envelope in [*old, *stored(sim), *(each for each in old if each.channel != "state")]:
        view.apply(envelope)
    assert (view.result, view.phase, view.progress) == (None, "unknown", 0)
    assert (view.state.phase, view.score("move").round) == ("paused", 0)


def test_a_role_is_away_only_if_no_copy_is_online():
    sim, view = Simulation(), TournamentView()
    sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    view.apply(Envelope("default", "state", sim.stored("state")))
    view.apply(Envelope("default", "status/move", Status(role="move", status="offline")))
    assert view.away == ["the move scorer"]
    view.apply(Envelope("@all", "status/move", Status(role="move", status="online")))
    assert view.away == []


@pytest.mark.parametrize("rate", [100.0, 900.0, "max"])
def test_the_chart_and_the_last_rounds_are_whole_true_and_bounded(rate):
    sim, truth = Simulation(), running(LINES, "outcome")
    viewer, view = sim.viewer()
    producer = sim.producer(LINES, rate=rate)
    assert sim.run(20, until=lambda: view.progress > 1000)
    history = viewer.read("default", CachedLog)
    sim.finish(producer, LINES)
    board = current_board("default", view, history)
    assert board["leads"]["outcome"] == [
        (number, truth[number][0] - truth[number][1]) for number in range(0, 3001, 3000 // POINTS)
    ]
    assert [row["round"] for row in board["last"]] == [3000, 2999, 2998, 2997, 2996]
    assert history.sheet.rows(1234, 1234)[0].outcome_total == truth[1234][0]
    assert len(json.dumps(board)) < 20_000


def test_the_newest_are_listed_and_any_is_found_by_name():
    sim = Simulation()
    for name in "cadeb":
        sim.finish(sim.producer(EXAMPLE, name=name), EXAMPLE)
    sim.retained = dict(sorted(sim.retained.items()))
    viewer = sim.start(Viewer(None, most=3))
    sim.run(0.1)
    assert {name: each.phase for name, each in viewer.tournaments.items() if each.result} == {
        "d": "finished",
        "e": "finished",
        "b": "finished",
    }
    viewer.track("c", sim.now)
    assert not viewer.knows("c")
    sim.run(0.2)
    assert viewer.knows("c")
    assert viewer.track("c", sim.now).result.move.total == 15
    assert len(viewer.tournaments) == 3


def test_it_asks_a_few_times_when_a_run_goes_silent_without_an_ending():
    sim = Simulation()
    viewer = sim.start(Viewer(None))
    sim.finish(sim.producer(EXAMPLE, name="whole"), EXAMPLE)
    producer = sim.producer(EXAMPLE, paused=True)
    sim.run(10)
    assert [fetch for role, fetch in sim.fetches if role is viewer] == []
    sim.kill(producer)
    sim.run(600)
    assert [fetch.name for role, fetch in sim.fetches if role is viewer] == ["default"] * 3


def test_only_heartbeats_make_a_run_live():
    sim = Simulation()
    producer = sim.producer(LINES, rate=25.0)
    sim.run(1)
    saved = dict(sim.retained)  # it says `playing` and `online`
    sim.kill(producer)
    sim.restart_broker(saved)
    viewer, view = sim.viewer()
    assert (view.phase, len(status_line(view))) == ("unknown", 1)
    sim.run(2)
    assert (view.phase, view.live, len(status_line(view))) == ("interrupted", False, 1)
    assert "No word from the producer" in notice(view, viewer.connection)
    sim.producer(LINES, rate=25.0)
    sim.run(2)
    assert (view.phase, status_line(view)[1]) == ("playing", "25 rounds/s")
    assert notice(view, viewer.connection) == ""


@pytest.mark.parametrize("ahead", [0, -3600])
@pytest.mark.parametrize("joins_late", [False, True])
def test_an_older_run_never_displaces_the_live_one(ahead, joins_late):
    sim = Simulation()
    _, view = sim.viewer()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    old = [each for each in sim.published if each.channel == "state"]
    producer = sim.producer(LINES, rate=25.0, wall_clock=sim.clock(ahead))
    sim.run(3)
    view = sim.viewer()[1] if joins_late else view
    sim.run(1)
    for envelope in [old[0], *(each._replace(stored=True) for each in old), *reversed(old)]:
        view.apply(envelope, sim.now)
        assert (view.state.run, view.phase) == (producer.state.run, "playing")


def test_a_new_producer_displaces_one_whose_last_heartbeat_came_late():
    sim = Simulation()
    old = sim.producer(LINES, paused=True)
    sim.run(1)
    sim.kill(old)
    sim.run(2)
    start = len(sim.published)
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    view = TournamentView()
    for envelope in [Envelope("default", "state", old.state), *sim.published[start:]]:
        view.apply(envelope, sim.now)
    assert (view.phase, view.result.run) == ("finished", result.run)


def test_a_restored_state_does_not_displace_a_run_whose_producer_is_reconnecting():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    saved, producer = dict(sim.retained), sim.producer(LINES, rate=25.0)
    sim.run(1)
    viewer, view = sim.viewer()
    sim.run(1)
    sim.cut(producer)
    sim.restart_broker(saved)
    sim.run(10)
    assert viewer.connection.up
    assert view.state.run == producer.state.run


def test_a_skip_says_that_it_is_one_with_its_real_time_left():
    sim, lines = Simulation(), random_lines(20_000)
    sim.carry = lambda envelope, payload, to: [(0.125, payload)]  # so 1,000 rounds a second
    _, view = sim.viewer()
    sim.producer(lines, rate=1.0)
    sim.run(2)
    assert status_line(view)[1:] == ["1 round/s", clock(20_000 - view.progress) + " left"]
    sim.control("skip-to", 15_000)
    sim.run(5.1)
    assert status_line(view)[1:] == ["skipping to round 15,000", "0:11 left"]


def test_no_time_left_is_shown_while_a_scorer_is_away():
    sim = Simulation()
    viewer, view = sim.viewer()
    sim.producer(LINES, rate=25.0, loop=True)
    sim.run(1)
    sim.kill(sim.roles["move"])
    sim.run(0.1)
    assert status_line(view)[1:] == ["loops"]
    assert notice(view, viewer.connection) == "Waiting for the move scorer."


def test_long_times_have_hours():
    assert [clock(each) for each in (0, 59.2, 3599, 3600, 2_500_000)] == [
        "0:00",
        "1:00",
        "59:59",
        "1:00:00",
        "694:26:40",
    ]


def test_each_key_gives_its_control():
    sim, keys = Simulation(), Keys()
    sim.producer(random_lines(200), rate=25.0, paused=True)
    sim.run(1)
    pressed = [keys.press(key, sim.stored("state")) for key in " n+-mfg129\x7f\ng5\x1bs?"]
    assert [(each.action, each.value) for each in pressed if each] == [
        ("resume", None),
        ("step", None),
        ("rate", 50),
        ("rate", 10),
        ("rate", "max"),
        ("skip-to", 20),
        ("skip-to", 12),
        ("stop", None),
    ]


def test_a_viewers_scores_never_go_backwards():
    sim = Simulation()
    _, view = sim.viewer()
    sim.producer(LINES, rate=100.0)
    sim.run(1)
    sim.control("pause")
    sim.run(0.1)
    latest = view.score("move")
    for score in sim.messages("score/move"):  # as from a scorer that starts again from nothing
        view.apply(Envelope("default", "score/move", score), sim.now)
        assert view.score("move") == latest
    assert latest.round > 90


def test_the_previous_result_is_the_last_one_although_the_broker_lost_it():
    sim = Simulation()
    _, view = sim.viewer()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    second = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    sim.restart_broker({})
    sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    assert (view.result, view.previous, view.last_result) == (None, second, second)


def test_a_silent_broker_is_not_blamed_on_the_producer():
    sim = Simulation()
    viewer, view = sim.viewer()
    sim.producer(LINES, rate=25.0)
    sim.run(1)
    sim.lose(lambda envelope, to: True)
    sim.replay = Replay(sends_marker=False, drops_suback=lambda: True)
    assert not sim.run(20, until=lambda: view.phase == "interrupted")
    assert (view.phase, view.live) == ("unknown", False)
    assert notice(view, viewer.connection) == "The broker does not answer."


def test_a_tournament_is_kept_while_it_is_looked_up_and_released_afterwards(monkeypatch):
    monkeypatch.setattr("rps_live.viewing.view_table.ALWAYS_IN_USE", 1)
    sim = Simulation()
    viewer = sim.start(Viewer(None, most=3))
    sim.finish(sim.producer(EXAMPLE, name="held"), EXAMPLE)
    view, reader = viewer.track("held", sim.now), viewer.read("held", CachedLog)
    assert not viewer.tournaments.overflowed
    for name in "abcd":
        sim.finish(sim.producer(EXAMPLE, name=name), EXAMPLE)
        viewer.track("held", sim.now)
        viewer.track(name, sim.now)
        sim.run(IN_USE_FOR - 1)
    assert (viewer.tournaments["held"], viewer.log_readers["held"]) == (view, reader)
    assert viewer.tournaments.overflowed
    sim.run(2)
    assert "held" not in viewer.log_readers


def test_names_are_looked_up_concurrently():
    sim = Simulation(replay=Replay(sends_marker=False))
    viewer, names = sim.start(Viewer(None)), [f"cup-{number}" for number in range(60)]
    sim.run(1)
    for name in names:
        viewer.track(name, sim.now)
    assert not any(map(viewer.knows, names))
    assert sim.run(0.5, until=lambda: all(map(viewer.knows, names)))


def test_a_run_stays_live_while_its_scores_rise_although_heartbeats_are_late():
    sim = Simulation()
    viewer, view = sim.viewer()
    sim.producer(LINES, rate=25.0)
    sim.run(1)
    sim.lose(lambda envelope, to: envelope.channel == "state" and to is viewer)
    assert not sim.run(3, until=lambda: not view.live)


@pytest.mark.parametrize("ahead", [0, -3600])
def test_the_scores_of_a_resumed_run_do_not_keep_its_dead_producer_live(ahead):
    sim = Simulation()
    viewer, view = sim.viewer()
    first = sim.producer(LINES, rate=100)
    sim.run(1)
    sim.freeze(viewer)  # so that it gets the last heartbeat late
    sim.run(0.6)
    sim.kill(first)
    second = sim.producer(LINES, rate=100, wall_clock=sim.clock(ahead))
    sim.run(1)
    sim.thaw(viewer)
    sim.run(3)
    assert (view.state.run, view.state.producer) == (first.state.run, second.id)
    assert view.phase == "playing"

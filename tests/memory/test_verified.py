"""A viewer shows a result only if the producer's state confirms it."""

import json

import pytest
from network import Replay
from oracle import EXAMPLE, assert_exact, random_lines
from outside_roles import WrongReporter, WrongScorer, unsealed
from simulation import Simulation

from rps_consumers.reporter import Reporter
from rps_core.protocol.messages import State
from rps_core.protocol.topics import Envelope
from rps_live.viewing.leaderboard import entries

LINES = random_lines(200)
any_broker = pytest.mark.parametrize("replay", [Replay(), Replay(sends_marker=False)])


def results_shown(sim, view, seconds):
    shown = set()
    sim.run(seconds, until=lambda: shown.update({view.result, view.last_result}))
    return shown - {None}


def finished(replay=None):
    sim = Simulation(replay=replay)
    producer = sim.producer(LINES)
    result = sim.finish(producer, LINES)
    for role in (producer, *sim.roles.values()):
        sim.kill(role)
    return sim, result


def edit_retained(sim, channel, edit):
    fields = json.loads(sim.retained[f"rps/default/{channel}"])
    edit(fields)
    sim.retained[f"rps/default/{channel}"] = json.dumps(fields).encode()


def assert_a_late_viewer_gets_the_totals(sim, lines=LINES):
    _, view = sim.viewer()
    [result] = results_shown(sim, view, 2)
    assert_exact(result.model_dump(), lines)
    assert view.phase == "finished"


def test_a_wrong_reporter_alone_gives_no_result_and_no_rank():
    sim = Simulation(consumers=["move", "outcome"])
    sim.start(WrongReporter())
    viewer, view = sim.viewer()
    sim.producer(LINES)
    assert results_shown(sim, view, 5) == set()
    assert any(sim.messages("result"))
    [entry] = entries(viewer.tournaments)
    assert (entry["phase"], entry["rank"], entry["last_rank"]) == ("failed", None, None)


@any_broker
@pytest.mark.parametrize("order", [(Reporter, WrongReporter), (WrongReporter, Reporter)])
def test_a_wrong_reporter_beside_ours_changes_no_total(order, replay):
    sim = Simulation(consumers=["move", "outcome"], replay=replay)
    for reporter in order:
        sim.start(reporter())
    _, view = sim.viewer()
    sim.producer(LINES)
    [result] = results_shown(sim, view, 5)
    assert_exact(result.model_dump(), LINES)
    assert_a_late_viewer_gets_the_totals(sim)
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert_exact(sim.stored("previous").model_dump(), LINES)


@any_broker
@pytest.mark.parametrize("is_cleared", [True, False])
def test_a_result_that_is_cleared_or_overwritten_later_comes_from_the_state(is_cleared, replay):
    sim, result = finished(replay)
    _, early = sim.viewer()
    sim.run(1)
    sim.publish(
        Envelope("default", "result", None if is_cleared else unsealed(result, "move.total"))
    )
    assert results_shown(sim, early, 1) == {result}
    assert_a_late_viewer_gets_the_totals(sim)
    sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    assert_exact(sim.stored("previous").model_dump(), LINES)
    assert sim.stored("result") is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["totals"]["move"].update(total=1),
        lambda state: state.update(totals=None),
        lambda state: state.update(totals_checksum=1),
    ],
)
def test_damage_to_a_states_totals_hides_no_true_result(damage):
    sim, _ = finished()
    edit_retained(sim, "state", damage)
    assert_a_late_viewer_gets_the_totals(sim)


def test_damaged_totals_never_become_a_result():
    sim, _ = finished()
    edit_retained(sim, "state", lambda state: state["totals"]["move"].update(total=1))
    del sim.retained["rps/default/result"]
    assert results_shown(sim, sim.viewer()[1], 5) == set()


@pytest.mark.parametrize("phase", ["ended", "finished"])
@pytest.mark.parametrize("key", ["totals", "totals_checksum"])
def test_a_state_with_a_damaged_key_does_not_pass_for_an_earlier_releases(phase, key):
    sim, result = finished()
    state = next(each for each in sim.messages("state") if each.phase == phase)
    damaged = State.model_validate_json(state.model_dump_json().replace(f'"{key}"', '"other"'))
    assert state.confirms(result)
    # An `ended` state has no checksum to fall back on, but the next heartbeat replaces it.
    assert damaged.confirms(result) == ((phase, key) != ("ended", "totals"))
    assert not damaged.confirms(unsealed(result, "move.total"))


def test_the_result_of_a_release_without_totals_is_shown():
    sim, _ = finished()
    edit_retained(sim, "state", lambda state: state.update(totals=None, totals_checksum=None))
    assert_a_late_viewer_gets_the_totals(sim)


def test_a_result_published_for_a_stopped_run_is_neither_shown_nor_kept():
    sim, result = finished()
    sim.consumer("move"), sim.consumer("outcome")
    producer = sim.producer(LINES, paused=True)
    sim.run(1)
    sim.control("stop")
    sim.run(1)
    forged = unsealed(result.model_copy(update={"run": producer.state.run}))
    sim.publish(Envelope("default", "result", forged))
    assert results_shown(sim, sim.viewer()[1], 2) == {result}  # as the previous one
    sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    assert sim.stored("previous") == result


def test_a_failed_run_keeps_no_total_of_its_wrong_scorer():
    sim = Simulation(consumers=["outcome", "reporter"])
    sim.start(WrongScorer(since=200))
    early, _ = sim.viewer()
    sim.producer(LINES)
    sim.run(5)
    late, _ = sim.viewer()
    sim.run(1)
    for viewer in (early, late):
        [entry] = entries(viewer.tournaments)
        assert (entry["phase"], entry["move_total"]) == ("failed", None)


def test_a_restarted_scorer_does_not_adopt_a_wrong_retained_score():
    sim = Simulation()
    producer = sim.producer(LINES, rate=100.0)
    sim.run(1)
    sim.kill(sim.roles["move"])
    sim.run(0.1)
    wrong = unsealed(sim.stored("score/move"), "total")
    sim.retained["rps/default/score/move"] = wrong.model_dump_json().encode()
    sim.restart("move")
    sim.finish(producer, LINES)
    assert producer.junk.count == 0

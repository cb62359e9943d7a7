"""A viewer shows a result only if the producer's state confirms it."""

import json

import pytest
from network import Replay
from oracle import EXAMPLE, assert_exact, random_lines, row, running
from outside_roles import WrongReporter, WrongScorer, unsealed
from simulation import Simulation

from rps_consumers.reporter import Reporter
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
    [entry] = entries(viewer)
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


def test_damaged_totals_never_become_a_result():
    sim, _ = finished()
    edit_retained(sim, "state", lambda state: state["totals"]["move"].update(total=1))
    del sim.retained["rps/default/result"]
    assert results_shown(sim, sim.viewer()[1], 5) == set()


def test_the_result_of_a_release_without_totals_is_shown():
    sim, _ = finished()
    edit_retained(sim, "state", lambda state: state.update(totals=None, seal=12345))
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


def assert_only_true_scores_are_shown(viewer):
    [entry], view = entries(viewer), viewer.tournaments["default"]
    truth = running(LINES, "move")
    assert entry["move_total"] == truth[entry["scored"]][0]
    assert row(vars(view.totals("move"))) == truth[entry["scored"]]
    for score in view.recent("move"):
        assert (row(vars(score)), score.round <= entry["scored"]) == (truth[score.round], True)


@pytest.mark.parametrize("ending", ["stopped", "failed"])
def test_a_run_that_is_cut_short_keeps_no_total_of_its_wrong_scorer(ending):
    sim = Simulation()
    sim.start(WrongScorer(since=50))
    early, view = sim.viewer()
    sim.producer(LINES, rate=100.0, own_roles=["move"])
    assert sim.run(5, until=lambda: view.score("move") and view.score("move").round >= 50)
    if ending == "stopped":
        sim.control("stop")
    sim.run(5)
    late, _ = sim.viewer()
    sim.run(1)
    assert (view.phase, view.progress) == (ending, 49)
    assert_only_true_scores_are_shown(early)
    assert_only_true_scores_are_shown(late)


@pytest.mark.parametrize("number", [120, 200])
def test_a_late_reader_gets_no_wrong_retained_score_of_a_finished_run(number):
    sim = Simulation()
    sim.finish(sim.producer(LINES, rate=100.0), LINES)
    score = next(each for each in sim.messages("score/move") if each.round == number)
    sim.publish(Envelope("default", "score/move", unsealed(score, "total")))
    sim.run(1)
    viewer, view = sim.viewer()
    sim.run(1)
    assert (view.score("move"), view.score("outcome").round) == (None, 200)
    assert_only_true_scores_are_shown(viewer)


def test_a_confirmed_result_is_not_displaced_by_a_later_claim():
    sim, result = finished()
    sim.producer(EXAMPLE, paused=True)
    sim.run(1)
    sim.publish(Envelope("default", "result", unsealed(result, "move.total")))
    sim.run(1)
    assert set(sim.messages("previous")) == {result}

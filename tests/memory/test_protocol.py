"""Awkward cases, one named scenario each, with the real roles on the in-memory network."""

import pytest
from oracle import EXAMPLE, random_lines
from simulation import Stage

from consumers import runs
from rps_core.errors import NameInUse, NoConnection, Unfinished
from rps_core.messages import Result, Round, Score, State
from rps_core.role import WINDOW
from rps_core.topics import Envelope

LINES = random_lines(200)


def is_round(envelope, number):
    return isinstance(envelope.message, Round) and envelope.message.round == number


def half_played(stage):
    producer = stage.producer(LINES, rate=100.0)
    stage.run(1)
    return producer


def test_a_clean_run_sends_each_round_once_through_its_phases():
    stage = Stage()
    result = stage.finish(stage.producer(LINES, rate=100.0), LINES)
    assert [each.round for each in stage.messages("rounds")] == list(range(1, 201))
    assert list(dict.fromkeys(each.phase for each in stage.messages("state"))) == [
        "waiting",
        "playing",
        "ended",
        "finished",
    ]
    assert (result.delivery.move.resent, result.delivery.move.duplicates) == (0, 0)
    assert result.delivery.move.p50_ms == pytest.approx(2, rel=0.03)
    assert result.delivery.rate == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize(("rate", "each_round"), [(100.0, True), (101.0, False), ("max", False)])
def test_each_round_has_its_own_score_up_to_100_a_second(rate, each_round):
    stage = Stage()
    stage.finish(stage.producer(LINES, rate=rate), LINES)
    scored = {each.round for each in stage.messages("score/move")}
    assert scored == set(range(201)) if each_round else len(scored) < 50


def test_duplicate():
    stage = Stage()
    stage.carry = lambda envelope, payload, to: (
        [(0.001, payload)] * (2 if to and is_round(envelope, 7) else 1)
    )
    assert stage.finish(stage.producer(LINES), LINES).delivery.move.duplicates == 1


def test_a_gap_is_filled_from_the_log_by_that_scorer_alone():
    stage = Stage()
    stage.lose_once(lambda envelope, to: is_round(envelope, 151) and to is stage.roles["move"])
    delivery = stage.finish(stage.producer(LINES), LINES).delivery
    assert (delivery.move.resent, delivery.outcome.resent) == (50, 0)
    assert len(stage.messages("rounds")) == 200
    assert {role.title for role, _ in stage.fetches} == {"producer", "move"}


@pytest.mark.parametrize(
    "lost",
    [
        lambda message: isinstance(message, Round) and message.round == 200,
        lambda message: isinstance(message, Score) and message.round == 200,
        lambda message: isinstance(message, State) and message.scored == 200,
        lambda message: isinstance(message, Result),
    ],
    ids=["round", "score", "state", "result"],
)
def test_losing_the_last(lost):
    stage = Stage()
    stage.lose_once(lambda envelope, to: lost(envelope.message))
    result = stage.finish(stage.producer(LINES), LINES)
    assert stage.lost
    assert stage.stored("result") == result


def test_changed_letters_are_rejected_and_resent():
    stage = Stage()
    stage.carry = lambda envelope, payload, to: [
        (0.001, payload.replace(b'"advice":"X"', b'"advice":"Z"'))
    ]
    assert stage.finish(stage.producer(EXAMPLE), EXAMPLE).delivery.move.resent == 2
    assert stage.roles["move"].junk.count == 1


def test_late_joiner_holds_the_start():
    stage = Stage(consumers=["move", "reporter"])
    producer = stage.producer(LINES)
    stage.run(5)
    assert stage.messages("rounds") == []
    assert stage.stored("state").waiting_for == ("outcome",)
    stage.consumer("outcome")
    stage.finish(producer, LINES)


def test_the_producer_stays_within_a_window_of_the_slower_scorer():
    stage, lines = Stage(), random_lines(2000)
    producer = stage.producer(lines, rate=1000.0)
    stage.run(0.3)
    stage.kill(stage.roles["move"])
    stage.run(5)
    assert len(stage.messages("rounds")) == stage.stored("score/move").round + WINDOW
    stage.restart("move")
    stage.finish(producer, lines)


def test_restart_resumes_from_the_retained_score():
    stage = Stage()
    producer = half_played(stage)
    reached, before = stage.stored("score/move").round, len(stage.messages("score/move"))
    stage.restart("move")
    stage.finish(producer, LINES)
    assert min(each.round for each in stage.messages("score/move")[before:]) >= reached > 90


def test_restart_from_nothing_catches_up_in_chunks(monkeypatch):
    monkeypatch.setattr("rps_core.cursor.AHEAD", 2)
    stage, lines = Stage(), random_lines(3000)
    producer = stage.producer(lines, paused=True)
    stage.control("skip-to", 2400)
    stage.run(1)
    stage.kill(stage.roles["move"])
    stage.run(0.01)
    stage.retained.clear()
    stage.restart("move")
    stage.run(5)
    stage.control("resume")
    assert stage.finish(producer, lines).delivery.move.resent == 2400
    asked = [fetch.channels for role, fetch in stage.fetches if role is stage.roles["move"]]
    assert (asked[0], max(map(len, asked))) == (("log/0", "log/1"), 2)


@pytest.mark.parametrize("scores_survive", [True, False])
def test_nobody_answers_a_stored_state(scores_survive):
    stage = Stage()
    stage.kill(half_played(stage))
    stage.run(1)
    if not scores_survive:
        del stage.retained["rps/default/score/move"]
    before = len(stage.published)
    for title in stage.roles:
        stage.restart(title)
    stage.run(5)
    assert len(stage.published) == before


def test_stale_run():
    stage = Stage()
    first = stage.finish(stage.producer(LINES), LINES)
    stale = [each for each in stage.published if each.channel in ("rounds", "result", "score/move")]
    producer = stage.producer(EXAMPLE, rate=1.0)
    stage.run(0.1)
    assert stage.stored("result") is None
    for envelope in stale:
        stage.publish(envelope)
    stage.run(1)
    assert stage.stored("result") is None
    assert stage.stored("score/move").run != first.run
    assert stage.finish(producer, EXAMPLE).run != first.run
    assert stage.roles["move"].junk.count == 200


def test_a_repeat_of_an_earlier_producers_heartbeat_is_no_rival():
    stage = Stage()
    stage.finish(stage.producer(EXAMPLE), EXAMPLE)
    ghost = stage.published[0]
    stage.run(10)
    producer = half_played(stage)
    stage.publish(ghost)
    assert not ghost.message.final
    stage.finish(producer, LINES)


def test_the_same_guide_resumes_its_run():
    stage = Stage()
    first = half_played(stage)
    stage.kill(first)
    result = stage.finish(stage.producer(LINES, rate=100.0), LINES)
    assert result.run == first.state.run
    assert [each.round for each in stage.messages("rounds")] == list(range(1, 201))


def test_another_guide_starts_a_new_run():
    stage, other = Stage(), random_lines(200, seed=1)
    first = half_played(stage)
    stage.kill(first)
    assert stage.finish(stage.producer(other), other).run != first.state.run


def test_a_stopped_run_is_not_resumed():
    stage = Stage()
    first = half_played(stage)
    stage.control("stop")
    stage.run(0.1)
    assert isinstance(first.ending, Unfinished)
    assert stage.stored("state").phase == "stopped"
    assert stage.finish(stage.producer(LINES), LINES).run != first.state.run


def test_a_run_with_a_result_is_not_resumed():
    stage = Stage()
    stage.lose_once(lambda envelope, to: getattr(envelope.message, "phase", "") == "finished")
    first = stage.finish(stage.producer(LINES), LINES)
    assert stage.stored("state").phase == "ended"
    assert stage.finish(stage.producer(LINES), LINES).run != first.run


@pytest.mark.parametrize("head_start", [0, 0.0005, 1])
def test_a_second_producer_is_refused(head_start):
    stage = Stage()
    first = stage.producer(LINES, rate=100.0)
    if head_start:
        stage.run(head_start)
    second = stage.producer(EXAMPLE)
    result = stage.finish(first, LINES)
    assert isinstance(second.ending, NameInUse)
    assert {each.run for each in stage.messages("rounds")} == {result.run}


@pytest.mark.parametrize(
    ("absent", "words"), [("move", "move scorer"), ("reporter", "the reporter")]
)
def test_it_gives_up_and_says_for_whom_it_waited(absent, words):
    stage = Stage()
    stage.kill(stage.roles[absent])
    producer = stage.producer(EXAMPLE, timeout=10)
    assert stage.run(11, until=lambda: producer.done)
    assert stage.now >= 10
    stage.run(1)
    assert isinstance(producer.ending, Unfinished)
    assert words in str(producer.ending)
    assert "outcome" not in str(producer.ending)
    assert (stage.stored("state").phase, stage.stored("result")) == ("failed", None)


def test_it_gives_up_on_a_broker_that_stays_away():
    stage = Stage()
    producer = half_played(stage)
    stage.cut(producer)
    assert stage.run(31, until=lambda: producer.done)
    assert isinstance(producer.ending, NoConnection)


def test_a_slow_rate_is_no_stall():
    stage = Stage()
    stage.finish(stage.producer(EXAMPLE, rate=0.1, timeout=1), EXAMPLE)


def test_the_reporter_refuses_a_score_with_another_checksum():
    stage = Stage(consumers=["move", "outcome"])
    stage.producer(EXAMPLE)
    stage.run(1)
    reporter, state, score = (
        stage.consumer("reporter", connect=False),
        stage.stored("state"),
        stage.stored("score/move"),
    )
    for channel, message in [
        ("score/outcome", stage.stored("score/outcome")),
        ("score/move", score.model_copy(update={"checksum": 1})),
        ("state", state),
    ]:
        assert reporter.receive(Envelope("default", channel, message), 1) == []
    assert len(reporter.receive(Envelope("default", "score/move", score), 1)) == 1


def test_consumers_forget_finished_and_abandoned_runs():
    stage = Stage()
    stage.finish(stage.producer(EXAMPLE, name="finished"), EXAMPLE)
    stage.kill(half_played(stage))
    stage.producer(LINES, paused=True, name="paused")
    stage.run(1)
    assert [len(role.runs) for role in stage.roles.values()] == [3, 3, 3]
    stage.run(2 * runs.FORGET_AFTER)
    assert [len(role.runs) for role in stage.roles.values()] == [1, 1, 1]


def test_consumers_keep_a_bounded_number_of_runs(monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 5)
    stage = Stage()
    for _ in range(8):
        stage.finish(stage.producer(EXAMPLE), EXAMPLE)
    assert [len(role.runs) for role in stage.roles.values()] == [5, 5, 5]


@pytest.mark.parametrize("ending", ["finished", "stopped"])
def test_a_run_that_was_over_is_resumed_from_a_broker_that_lost_its_end(ending):
    stage = Stage()
    first = half_played(stage)
    saved = dict(stage.retained)
    if ending == "stopped":
        stage.control("stop")
    assert stage.run(5, until=lambda: first.done)
    stage.run(1)
    stage.restart_broker(saved)
    assert stage.finish(stage.producer(LINES), LINES, within=3).run == first.state.run


@pytest.mark.parametrize("ahead", [-3600, 3600])
def test_of_two_producers_with_unequal_clocks_one_gives_way(ahead):
    stage = Stage()
    both = [stage.producer(LINES, rate=50.0, wall_clock=stage.clock(each)) for each in (0, ahead)]
    stage.run(1)
    [winner] = [each for each in both if not isinstance(each.ending, NameInUse)]
    stage.finish(winner, LINES)


def test_a_loop_keeps_its_name_between_runs():
    stage = Stage()
    producer = stage.producer(EXAMPLE, loop=True)
    stage.finish(producer, EXAMPLE)
    producer.play_again(stage.now)
    stage.start(producer)
    second = stage.producer(LINES)
    stage.finish(producer, EXAMPLE)
    assert isinstance(second.ending, NameInUse)


def test_a_producer_keeps_to_a_narrower_window_that_it_is_given():
    stage = Stage()
    producer = stage.producer(LINES, window=lambda: 30)
    stage.finish(producer, LINES, within=1)
    assert max(state.sent - state.scored for state in stage.messages("state")) == 30

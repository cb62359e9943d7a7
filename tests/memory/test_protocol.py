"""One named scenario for each awkward case, with the real roles on the in-memory network."""

import pytest
from oracle import EXAMPLE, codes, random_lines
from simulation import Simulation

from rps_consumers import run_table
from rps_core.errors import NameInUse, NoConnection, Unfinished
from rps_core.protocol.messages import Result, Round, Score, State
from rps_core.protocol.timing import WINDOW
from rps_core.protocol.topics import Envelope
from rps_simulator.cleaner import Cleaner

LINES = random_lines(200)


def is_round(envelope, number):
    return isinstance(envelope.message, Round) and envelope.message.round == number


def play_half(sim):
    producer = sim.producer(LINES, rate=100.0)
    sim.run(1)
    return producer


def test_a_clean_run_sends_each_round_once_through_its_phases():
    sim = Simulation()
    result = sim.finish(sim.producer(LINES, rate=100.0), LINES)
    assert [each.round for each in sim.messages("rounds")] == list(range(1, 201))
    assert list(dict.fromkeys(each.phase for each in sim.messages("state"))) == [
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
    sim = Simulation()
    sim.finish(sim.producer(LINES, rate=rate), LINES)
    scored = {each.round for each in sim.messages("score/move")}
    assert scored == set(range(201)) if each_round else len(scored) < 50


def test_a_duplicate_round_is_counted_and_ignored():
    sim = Simulation()
    sim.carry = lambda envelope, payload, to: (
        [(0.001, payload)] * (2 if to and is_round(envelope, 7) else 1)
    )
    assert sim.finish(sim.producer(LINES), LINES).delivery.move.duplicates == 1


def test_a_gap_is_filled_from_the_log_by_that_scorer_alone():
    sim = Simulation()
    sim.lose_once(lambda envelope, to: is_round(envelope, 151) and to is sim.roles["move"])
    delivery = sim.finish(sim.producer(LINES), LINES).delivery
    assert (delivery.move.resent, delivery.outcome.resent) == (50, 0)
    assert len(sim.messages("rounds")) == 200
    assert {role.title for role, _ in sim.fetches} == {"producer", "move"}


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
def test_a_run_survives_losing_its_last(lost):
    sim = Simulation()
    sim.lose_once(lambda envelope, to: lost(envelope.message))
    result = sim.finish(sim.producer(LINES), LINES)
    assert sim.lost
    assert sim.stored("result") == result


def test_changed_letters_are_rejected_and_resent():
    sim = Simulation()
    sim.carry = lambda envelope, payload, to: [
        (0.001, payload.replace(b'"advice":"X"', b'"advice":"Z"'))
    ]
    assert sim.finish(sim.producer(EXAMPLE), EXAMPLE).delivery.move.resent == 2
    assert sim.roles["move"].junk.count == 1


def test_late_joiner_holds_the_start():
    sim = Simulation(consumers=["move", "reporter"])
    producer = sim.producer(LINES)
    sim.run(5)
    assert sim.messages("rounds") == []
    assert sim.stored("state").waiting_for == ("outcome",)
    sim.consumer("outcome")
    sim.finish(producer, LINES)


def test_the_producer_stays_within_a_window_of_the_slower_scorer():
    sim, lines = Simulation(), random_lines(2000)
    producer = sim.producer(lines, rate=1000.0)
    sim.run(0.3)
    sim.kill(sim.roles["move"])
    sim.run(5)
    assert len(sim.messages("rounds")) == sim.stored("score/move").round + WINDOW
    sim.restart("move")
    sim.finish(producer, lines)


def test_restart_resumes_from_the_retained_score():
    sim = Simulation()
    producer = play_half(sim)
    reached, before = sim.stored("score/move").round, len(sim.messages("score/move"))
    sim.restart("move")
    sim.finish(producer, LINES)
    assert min(each.round for each in sim.messages("score/move")[before:]) >= reached > 90


def test_restart_from_nothing_catches_up_in_chunks(monkeypatch):
    monkeypatch.setattr("rps_core.protocol.cursor.PAGES_PER_FETCH", 2)
    sim, lines = Simulation(), random_lines(3000)
    producer = sim.producer(lines, paused=True)
    sim.control("skip-to", 2400)
    sim.run(1)
    sim.kill(sim.roles["move"])
    sim.run(0.01)
    sim.retained.clear()
    sim.restart("move")
    sim.run(5)
    sim.control("resume")
    assert sim.finish(producer, lines).delivery.move.resent == 2400
    asked = [fetch.channels for role, fetch in sim.fetches if role is sim.roles["move"]]
    assert (asked[0], max(map(len, asked))) == (("log/0", "log/1"), 2)


@pytest.mark.parametrize("scores_survive", [True, False])
def test_nobody_answers_a_stored_state(scores_survive):
    sim = Simulation()
    sim.kill(play_half(sim))
    sim.run(1)
    if not scores_survive:
        del sim.retained["rps/default/score/move"]
    before = len(sim.published)
    for title in sim.roles:
        sim.restart(title)
    sim.run(5)
    assert len(sim.published) == before


def test_messages_of_an_earlier_run_change_nothing():
    sim = Simulation()
    first = sim.finish(sim.producer(LINES), LINES)
    stale = [each for each in sim.published if each.channel in ("rounds", "result", "score/move")]
    producer = sim.producer(EXAMPLE, rate=1.0)
    sim.run(0.1)
    assert sim.stored("result") is None
    for envelope in stale:
        sim.publish(envelope)
    sim.run(1)
    assert sim.stored("result") is None
    assert sim.stored("score/move").run != first.run
    assert sim.finish(producer, EXAMPLE).run != first.run
    assert sim.roles["move"].junk.count == 200


def test_a_repeat_of_an_earlier_producers_heartbeat_is_no_rival():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    old_heartbeat = next(each for each in sim.published if each.channel == "state")
    sim.run(10)
    producer = play_half(sim)
    sim.publish(old_heartbeat)
    assert not old_heartbeat.message.final
    sim.finish(producer, LINES)


def test_the_same_guide_resumes_its_run():
    sim = Simulation()
    first = play_half(sim)
    sim.kill(first)
    result = sim.finish(sim.producer(LINES, rate=100.0), LINES)
    assert result.run == first.state.run
    assert [each.round for each in sim.messages("rounds")] == list(range(1, 201))


def test_another_guide_starts_a_new_run():
    sim, other = Simulation(), random_lines(200, seed=1)
    first = play_half(sim)
    sim.kill(first)
    assert sim.finish(sim.producer(other), other).run != first.state.run


def test_a_stopped_run_is_not_resumed():
    sim = Simulation()
    first = play_half(sim)
    sim.control("stop")
    sim.run(0.1)
    assert isinstance(first.ending, Unfinished)
    assert sim.stored("state").phase == "stopped"
    assert sim.finish(sim.producer(LINES), LINES).run != first.state.run


def test_a_run_with_a_result_is_not_resumed():
    sim = Simulation()
    sim.lose_once(lambda envelope, to: getattr(envelope.message, "final", False))
    first = sim.producer(LINES)
    assert sim.run(1, until=lambda: sim.lost)
    sim.kill(first)
    sim.run(0.1)
    assert (sim.stored("state").phase, sim.stored("result").run) == ("ended", first.state.run)
    assert sim.finish(sim.producer(LINES), LINES).run != first.state.run


@pytest.mark.parametrize("head_start", [0.002, 1])
def test_a_second_producer_is_refused(head_start):
    sim = Simulation()
    first = sim.producer(LINES, rate=100.0)
    sim.run(head_start)
    second = sim.producer(EXAMPLE)
    result = sim.finish(first, LINES)
    assert isinstance(second.ending, NameInUse)
    assert {each.run for each in sim.messages("rounds")} == {result.run}


@pytest.mark.parametrize(
    ("absent", "words"), [("move", "move scorer"), ("reporter", "the reporter")]
)
def test_it_gives_up_and_says_which_role_it_waited_for(absent, words):
    sim = Simulation()
    sim.kill(sim.roles[absent])
    producer = sim.producer(EXAMPLE, timeout=10)
    assert sim.run(11, until=lambda: producer.done)
    assert sim.now >= 10
    sim.run(1)
    assert isinstance(producer.ending, Unfinished)
    assert words in str(producer.ending)
    assert "outcome" not in str(producer.ending)
    assert (sim.stored("state").phase, sim.stored("result")) == ("failed", None)


def test_it_gives_up_on_a_broker_that_stays_away():
    sim = Simulation()
    producer = play_half(sim)
    sim.cut(producer)
    assert sim.run(31, until=lambda: producer.done)
    assert isinstance(producer.ending, NoConnection)


def test_a_slow_rate_is_no_stall():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE, rate=0.1, timeout=1), EXAMPLE)


def test_the_reporter_refuses_a_score_with_another_checksum():
    sim = Simulation(consumers=["move", "outcome"])
    sim.producer(EXAMPLE)
    sim.run(1)
    reporter, state, score = (
        sim.consumer("reporter", connect=False),
        sim.stored("state"),
        sim.stored("score/move"),
    )
    for channel, message in [
        ("score/outcome", sim.stored("score/outcome")),
        ("score/move", score.model_copy(update={"checksum": 1})),
        ("state", state),
    ]:
        assert reporter.receive(Envelope("default", channel, message), 1) == []
    assert len(reporter.receive(Envelope("default", "score/move", score), 1)) == 1


def test_consumers_forget_finished_and_abandoned_runs():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE, name="finished"), EXAMPLE)
    sim.kill(play_half(sim))
    sim.producer(LINES, paused=True, name="paused")
    sim.run(1)
    assert [len(role.runs) for role in sim.roles.values()] == [3, 3, 3]
    sim.run(2 * run_table.FORGET_AFTER)
    assert [len(role.runs) for role in sim.roles.values()] == [1, 1, 1]


def test_consumers_keep_a_bounded_number_of_runs(monkeypatch):
    monkeypatch.setattr(run_table, "MAX_RUNS", 5)
    sim = Simulation()
    for _ in range(8):
        sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert [len(role.runs) for role in sim.roles.values()] == [5, 5, 5]


@pytest.mark.parametrize("ending", ["finished", "stopped"])
def test_a_run_that_was_over_is_resumed_from_a_broker_that_lost_its_end(ending):
    sim = Simulation()
    first = play_half(sim)
    saved = dict(sim.retained)
    if ending == "stopped":
        sim.control("stop")
    assert sim.run(5, until=lambda: first.done)
    sim.run(1)
    sim.restart_broker(saved)
    assert sim.finish(sim.producer(LINES), LINES, within=3).run == first.state.run


@pytest.mark.parametrize("ahead", [-3600, 3600])
def test_of_two_producers_with_unequal_clocks_one_gives_way(ahead):
    sim = Simulation()
    both = [sim.producer(LINES, rate=50.0, wall_clock=sim.clock(each)) for each in (0, ahead)]
    sim.run(1)
    [winner] = [each for each in both if not isinstance(each.ending, NameInUse)]
    sim.finish(winner, LINES)


def test_a_loop_keeps_its_name_between_runs():
    sim = Simulation()
    producer = sim.producer(EXAMPLE, loop=True)
    sim.finish(producer, EXAMPLE)
    producer.play_again(sim.now)
    sim.start(producer)
    second = sim.producer(LINES)
    sim.finish(producer, EXAMPLE)
    assert isinstance(second.ending, NameInUse)


def test_a_producer_keeps_to_a_narrower_window_that_it_is_given():
    sim = Simulation()
    producer = sim.producer(LINES, window=lambda: 30)
    sim.finish(producer, LINES, within=1)
    assert max(state.sent - state.scored for state in sim.messages("state")) == 30


def test_the_lease_ignores_a_repeat_of_a_heartbeat_that_the_retained_state_has_superseded():
    sim = Simulation()
    sim.kill(play_half(sim))
    old_heartbeat = next(each for each in sim.published if each.channel == "state")
    producer = sim.producer(LINES)
    sim.run(0.1)  # it is still listening for the old producer
    sim.publish(old_heartbeat)
    sim.finish(producer, LINES)


def test_a_frozen_producer_whose_tournament_was_cleared_writes_its_log_again():
    sim, lines = Simulation(), random_lines(1700)
    producer = sim.producer(lines, paused=True)
    sim.control("skip-to", 1200)
    sim.run(1)
    sim.freeze(producer)
    cleaner = sim.start(Cleaner("default", timeout=5))
    assert sim.run(5, until=lambda: cleaner.done)
    assert (cleaner.error, sim.stored_log()[0]) == (None, b"")
    sim.thaw(producer)
    sim.run(1)
    assert sim.stored_log()[0] == codes(lines[:1200])


def test_a_loop_whose_result_arrives_with_a_reconnection_plays_on():
    sim = Simulation(consumers=["move", "outcome"])
    producer = sim.producer(EXAMPLE, loop=True)
    sim.run(1)
    sim.lose(lambda envelope, to: envelope.channel == "result" and to is producer)
    sim.consumer("reporter")
    sim.run(1)
    sim.cut(producer)
    sim.connect(producer)  # the retained result comes before the link is up
    sim.lose(lambda envelope, to: False)
    assert sim.run(1, until=lambda: producer.done)
    producer.play_again(sim.now)
    sim.finish(sim.start(producer), EXAMPLE)

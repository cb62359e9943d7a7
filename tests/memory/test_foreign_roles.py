"""Scorers and reporters that someone else wrote: wrong, incomplete, or unable to catch up."""

import json

import pytest
from network import LATENCY
from oracle import EXAMPLE, assert_exact, random_lines, running
from oracle import LINES as EACH_KIND
from outside_roles import WrongScorer, unsealed
from simulation import Simulation

from rps_consumers.scorer import Scorer
from rps_core.errors import Unfinished
from rps_core.protocol.messages import ROLES, Round
from rps_core.protocol.topics import Envelope
from rps_live.viewing.status_line import notice

LINES = random_lines(200)
TRUE_TOTALS = [totals[0] for totals in running(LINES, "move")]


def change(sim, channel, edit, times=None):
    """Publish that channel without seals, as another program would, and edit the first few."""
    sim.edits = 0

    def carry(envelope, payload, to):
        if envelope.channel == channel and payload and to is None:
            fields = json.loads(payload)
            del fields["seal"]
            if sim.edits != times and edit(fields) is not False:
                sim.edits += 1
            payload = json.dumps(fields).encode()
        return [(LATENCY, payload)]

    sim.carry = carry


def error_of(sim, producer, within=5):
    assert sim.run(within, until=lambda: producer.done)
    sim.run(1)
    assert isinstance(producer.ending, Unfinished)
    assert (sim.stored("state").phase, sim.stored("result")) == ("failed", None)
    assert sim.stored("state").reason == str(producer.ending)
    return str(producer.ending)


@pytest.mark.parametrize("since", [50, 200])
def test_a_wrong_total_fails_the_run_and_names_the_round_and_both_values(since):
    sim = Simulation(consumers=["outcome", "reporter"])
    sim.start(WrongScorer(since))
    assert error_of(sim, sim.producer(LINES, rate=100.0)) == (
        f"the move scorer is wrong at round {since}: "
        f"its total is {TRUE_TOTALS[since] + 1}, but the guide gives {TRUE_TOTALS[since]}"
    )
    assert sim.messages("result") == []


@pytest.mark.parametrize("field", ["checksum", "opponent_total", "last.points"])
def test_the_producer_checks_each_field_of_a_score(field):
    sim = Simulation(consumers=["outcome", "reporter"])
    sim.start(WrongScorer(field=field))
    assert f"its {field} is" in error_of(sim, sim.producer(LINES))


def test_a_wrong_scorer_at_a_slow_rate_is_found_at_once():
    sim = Simulation(consumers=["outcome", "reporter"])
    sim.start(WrongScorer(since=1))
    assert "wrong at round 1:" in error_of(sim, sim.producer(LINES, rate=30.0), within=0.3)


@pytest.mark.parametrize("wrong_one_is_last", [True, False])
def test_a_wrong_score_beside_a_correct_copy_never_becomes_a_result(wrong_one_is_last):
    sim = Simulation(consumers=["outcome", "reporter"])
    copies = [Scorer("move"), WrongScorer(since=200)]
    for scorer in copies if wrong_one_is_last else reversed(copies):
        sim.start(scorer)
    producer = sim.producer(LINES)
    sim.finish(producer, LINES)
    assert producer.junk.count >= 1
    for result in sim.messages("result"):
        assert_exact(result.model_dump(), LINES)


def test_unsealed_scores_that_are_damaged_on_the_way_cost_nothing():
    sim = Simulation()

    def damage(score):
        return score["round"] > 50 and score.update(total=score["total"] - sim.edits - 1)

    change(sim, "score/move", damage, times=3)
    result = sim.finish(sim.producer(LINES, rate=100.0), LINES)
    assert sim.edits == 3
    assert result.delivery.rate == pytest.approx(100, rel=0.02)


def test_a_wrong_result_is_removed_and_fails_the_run():
    sim = Simulation()
    change(sim, "result", lambda result: result["outcome"].update(winner="you"))
    assert error_of(sim, sim.producer(EXAMPLE)) == (
        "the reporter is wrong at round 3: its outcome.winner is you, but the guide gives opponent"
    )


def test_refused_messages_are_reported_with_every_missing_field():
    sim = Simulation()
    change(sim, "score/move", lambda score: [score.pop(k) for k in ("last", "behind", "delivery")])
    viewer, view = sim.viewer()
    producer = sim.producer(LINES, timeout=5)
    sim.run(4)
    words = "the messages of the move scorer are being refused: missing last, behind, delivery"
    assert words in notice(view, viewer.connection)
    assert error_of(sim, producer) == f"gave up after 5 s: {words}"


def test_a_scorer_whose_messages_were_refused_and_that_has_left_is_only_absent():
    sim = Simulation()
    change(sim, "score/move", lambda score: score.pop("last"))
    producer = sim.producer(LINES, timeout=5)
    sim.run(1)
    sim.kill(sim.roles["move"])
    assert error_of(sim, producer).endswith("waiting for the move scorer (rps consume move)")


def test_a_scorer_that_cannot_catch_up_is_not_said_to_be_absent():
    sim = Simulation()

    def is_lost(envelope, to):
        message = envelope.message
        missed = "log/" in envelope.channel or (isinstance(message, Round) and message.round == 7)
        return missed and to is sim.roles["move"]

    sim.lose(is_lost)
    error = error_of(sim, sim.producer(LINES, timeout=8), within=9)
    assert "the move scorer is running, but has missed round 7" in error
    assert "waiting for" not in error


@pytest.mark.parametrize("qos", [0, 1])
def test_delivery_reports_the_qos_of_each_scorer(qos):
    sim = Simulation(consumers=["outcome", "reporter"])
    sim.start(Scorer("move", qos=qos))
    assert sim.finish(sim.producer(EXAMPLE), EXAMPLE).delivery.move.qos == qos


@pytest.mark.parametrize("has_a_good_copy", [False, True])
def test_a_scorer_that_stays_behind_causes_no_flood_of_heartbeats(has_a_good_copy):
    sim = Simulation(consumers=["outcome"])
    stuck = sim.consumer("move")
    if has_a_good_copy:
        sim.consumer("move")
    sim.lose(lambda envelope, to: to is stuck and envelope.channel != "state")
    producer = sim.producer(LINES)
    assert not sim.run(3, until=lambda: len(sim.messages("state")) > 20)
    assert producer.state.sent == len(LINES)


class Swapped(WrongScorer):
    """It counts wins as losses, which cancels out over one line of each kind."""

    def _score(self, run, tally):
        score = Scorer._score(self, run, tally)
        return unsealed(score.model_copy(update={"wins": score.losses, "losses": score.wins}))


@pytest.mark.parametrize(
    ("lines", "first_wrong"),
    [(EACH_KIND, 2), (["A X"] * 700 + EACH_KIND * 3, 702), (["B Y", "C Z", "A Z", "A Y"], 3)],
)
def test_a_wrong_rule_fails_at_the_first_round_that_shows_it(lines, first_wrong):
    sim = Simulation()  # its built-in scorer must not answer in the user's place
    sim.start(Swapped())
    error = error_of(sim, sim.producer(lines, own_roles=["move"]))
    assert error.startswith(f"the move scorer is wrong at round {first_wrong}: its wins")


def test_a_right_scorer_is_held_up_only_around_the_first_round_of_each_kind():
    sim, lines = Simulation(), random_lines(2500)
    sim.start(WrongScorer(since=10**6))
    assert sim.finish(sim.producer(lines, own_roles=["move"]), lines).delivery.seconds < 18 * 0.06


@pytest.mark.parametrize("role", ["move", "outcome", "reporter"])
def test_a_built_in_role_leaves_a_run_to_the_user_and_still_serves_the_others(role):
    sim = Simulation()
    producer = sim.producer(EXAMPLE, own_roles=[role], timeout=3)
    sim.finish(sim.producer(EXAMPLE, name="other"), EXAMPLE)
    assert error_of(sim, producer).endswith(f"waiting for {ROLES[role]}")


@pytest.mark.parametrize("times", [1, 3])
def test_a_stray_wrong_result_holds_back_no_round(times):
    other = Simulation()
    stray = other.finish(other.producer(EXAMPLE), EXAMPLE)
    sim, lines = Simulation(), random_lines(200)
    producer = sim.producer(lines, rate=20.0, timeout=5)
    sim.run(0.5)
    wrong = unsealed(stray.model_copy(update={"run": producer.state.run}))
    for _ in range(times):
        sim.publish(Envelope("default", "result", wrong))
    sim.run(0.1)
    assert sim.stored("result") is None
    sim.finish(producer, lines, within=10)

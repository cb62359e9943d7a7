"""Small safeguards that no larger scenario depends on. Each test fails without its safeguard."""

import pytest
from network import LATENCY, Replay
from oracle import EXAMPLE, codes, random_lines
from simulation import Simulation

from rps_core.errors import NameInUse, Unfinished
from rps_core.protocol.cursor import MAX_EARLY, Cursor
from rps_core.protocol.messages import Control, Page, Status
from rps_core.protocol.role import Junk
from rps_core.protocol.rules import checksum
from rps_core.protocol.topics import Envelope, encode
from rps_simulator.cleaner import Cleaner
from rps_simulator.guide import Guide
from rps_simulator.producer import INTERMISSION
from rps_simulator.progress import Progress

LINES = random_lines(200)


def paused_at(number, lines=LINES):
    sim = Simulation()
    producer = sim.producer(lines, paused=True)
    sim.control("skip-to", number)
    sim.run(1.1)
    return sim, producer


def live(channel, message):
    return Envelope("default", channel, message)


def changed(message, **fields):
    """A copy with other values, and a seal that fits them."""
    copy = type(message)(**dict(message) | fields | {"seal": None})
    return type(message).model_validate_json(copy.model_dump_json())


def retain(sim, channel, message):
    topic, payload = encode("rps", live(channel, message))
    sim.retained[topic] = payload.encode()


def test_consumers_do_not_answer_a_late_heartbeat_of_a_run_that_is_over():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    ended = [each for each in sim.messages("state") if each.phase == "ended"][-1]
    for role in sim.roles.values():
        assert role.receive(live("state", ended), sim.now) == []


def test_a_scorer_does_not_continue_from_a_score_beyond_the_guide():
    sim, producer = paused_at(10)
    score = sim.stored("score/move")
    beyond = changed(score, round=201, draws=201 - score.wins - score.losses)
    sim.roles["move"].receive(live("score/move", beyond), sim.now)
    sim.control("resume")
    sim.finish(producer, LINES)


def test_a_scorer_that_continues_from_a_copys_score_publishes_it_again():
    sim, _ = paused_at(10)
    checkpoint, scorer = sim.stored("score/move"), sim.consumer("move", connect=False)
    [own] = scorer.receive(live("state", sim.stored("state")), sim.now)
    scorer.receive(live("score/move", checkpoint), sim.now)
    [again] = [each for each in scorer.tick(sim.now + 0.1) if isinstance(each, Envelope)]
    assert (own.message.round, again.message.round) == (0, 10)


def test_a_scorer_reports_a_gap_without_waiting_for_a_heartbeat():
    sim = Simulation()
    sim.lose_once(lambda envelope, to: envelope.channel == "rounds" and to is sim.roles["move"])
    sim.producer(LINES, rate=100.0)
    sim.run(0.03)
    assert any(score.behind for score in sim.messages("score/move"))


def test_a_scorer_ignores_a_round_that_someone_retained():
    sim, _ = paused_at(10)
    scorer = sim.roles["move"]
    scorer.receive(Envelope("default", "rounds", sim.messages("rounds")[0], stored=True), sim.now)
    sim.run(1)
    assert sim.stored("score/move").delivery.duplicates == 0


def test_a_retained_score_is_no_sign_that_its_scorer_is_running():
    sim, producer = paused_at(10)
    sim.kill(producer)
    sim.kill(sim.roles["move"])
    producer = sim.producer(LINES)
    sim.run(2)
    sim.cut(producer)
    sim.run(0.1)
    sim.connect(producer)
    sim.control("resume")
    sim.run(1)
    assert (producer.state.phase, producer.state.sent) == ("waiting", 10)


def test_a_run_that_is_stopped_writes_its_unverified_pages_once_more():
    sim, lines = Simulation(), random_lines(600)
    sim.lose(lambda envelope, to: envelope.channel == "log/0")
    producer = sim.producer(lines, paused=True)
    sim.control("skip-to", 550)
    sim.run(1)
    assert "log/0" in [each.channel for each in producer.stop("stopped")]


def test_a_result_does_not_finish_a_run_before_its_log_is_checked():
    sim, producer = paused_at(10)
    finished = Simulation()
    result = finished.finish(finished.producer(LINES), LINES)
    producer.receive(live("result", changed(result, run=producer.state.run)), sim.now)
    assert not producer.done


def test_a_resumed_run_counts_the_rounds_that_were_sent_after_the_last_heartbeat():
    sim = Simulation()
    first = sim.producer(LINES, rate=100.0)
    sim.run(0.9)
    sim.kill(first)
    sim.run(0.1)
    assert sim.stored("state").sent < sim.stored("score/move").round
    sim.finish(sim.producer(LINES), LINES)
    assert [each.round for each in sim.messages("rounds")] == list(range(1, 201))


def test_a_new_run_removes_pages_that_the_old_state_does_not_count():
    sim, producer = paused_at(1000, random_lines(1100))
    sim.kill(producer)
    retain(sim, "log/2", Page(run=producer.state.run, first=1001, codes="1", checksum=1))
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert sim.stored_log() == (codes(EXAMPLE), {result.run})


def test_time_spent_frozen_does_not_count_toward_the_timeout():
    sim = Simulation(consumers=[])
    producer = sim.producer(EXAMPLE, timeout=5)
    sim.run(1)
    sim.freeze(producer)
    sim.run(60)
    sim.thaw(producer)
    assert not producer.done


def test_a_paused_run_is_resumed_paused():
    sim, producer = paused_at(10)
    sim.kill(producer)
    second = sim.producer(LINES)
    sim.run(3)
    assert (second.state.run, second.state.phase) == (producer.state.run, "paused")


def test_a_cursor_buffers_a_bounded_number_of_early_rounds():
    cursor, stream = Cursor("default", Junk()), Progress(Guide(b"1" * (MAX_EARLY + 2)), "run")
    first, *early = [stream.next_round(0) for _ in range(MAX_EARLY + 2)]
    for each in early:
        cursor.take(each, 0)
    assert cursor.take(first, 0) == b"1"  # round 2 was dropped, and must come from the log


@pytest.mark.parametrize("is_own_run", [False, True])
def test_a_reader_does_not_pass_off_another_guides_page_as_its_run(is_own_run):
    sim = Simulation()
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    run = result.run if is_own_run else "other"
    retain(sim, "log/0", Page(run=run, first=1, codes="111", checksum=checksum(b"111")))
    reader = sim.reader()
    assert sim.run(10, until=lambda: reader.done)
    assert ("is not that of run" if is_own_run else "has no log") in str(reader.error)


def test_a_viewer_ignores_an_older_state_of_the_same_producer():
    sim, _ = paused_at(10)
    _, view = sim.viewer()
    view.apply(live("state", sim.messages("state")[0]), sim.now)
    assert view.state.sent == 10


def test_a_viewer_keeps_the_first_result_of_a_run():
    sim = Simulation()
    _, view = sim.viewer()
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    view.apply(live("result", changed(result, finished_at=1.0)), sim.now)  # a second reporter's
    assert view.result == result


def test_clear_listens_for_a_heartbeat_before_it_removes_anything():
    sim, _ = paused_at(10)
    cleaner = sim.start(Cleaner("default", timeout=5))
    assert sim.run(2, until=lambda: cleaner.done)
    assert isinstance(cleaner.error, NameInUse)
    assert not [each for each in sim.published if each.message is None]


def test_a_stop_just_before_a_loops_next_run_ends_the_loop():
    sim = Simulation()
    producer = sim.producer(EXAMPLE, loop=True)
    first = sim.finish(producer, EXAMPLE)
    producer.play_again(sim.now)
    sim.start(producer)
    sim.after(INTERMISSION - 3 * LATENCY, sim.control, "stop")  # its echo comes too late
    assert sim.run(5, until=lambda: producer.done)
    assert (type(producer.ending), producer.state.run) == (Unfinished, first.run)


def test_clear_leaves_the_status_of_a_role_that_comes_online_meanwhile():
    sim = Simulation(consumers=[], replay=Replay(sends_marker=False))
    retain(sim, "status/move", Status(role="move", status="offline"))
    cleaner = sim.start(Cleaner("default", timeout=5))
    sim.run(0.1)  # it has read the status, and the quiet period is not over
    sim.publish(live("status/move", Status(role="move", status="online")))
    assert sim.run(2, until=lambda: cleaner.done)
    assert (cleaner.error, sim.stored("status/move").status) == (None, "online")


def test_a_stopped_run_counts_the_rounds_that_were_scored_and_not_those_sent():
    sim, producer = paused_at(36)
    sim.freeze(sim.roles["move"])
    sim.control("skip-to", 70)
    sim.run(1)
    sim.control("stop")
    sim.run(1)
    assert (producer.state.sent, producer.state.checked.round) == (70, 36)
    assert producer.state.reason == "stopped by a control after 36 of 200 rounds"


def test_a_producers_states_rise_strictly_even_when_its_clock_stands_still():
    """Readers tell a new heartbeat from a repeat by `sent_at`, and the lease does too."""
    sim, producer = paused_at(10)
    controls = [Control(action=action, id=action) for action in ("resume", "pause")]
    out = [
        effect for each in controls for effect in producer.receive(live("control", each), sim.now)
    ]
    first, second = (each.message for each in out if getattr(each, "channel", "") == "state")
    assert first.sent_at < second.sent_at

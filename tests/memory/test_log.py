"""The log: how the producer keeps it whole, and how readers get through it."""

import pytest
from oracle import EXAMPLE, codes, random_lines, true_rows
from simulation import Stage

from rps_core.cursor import AHEAD
from rps_core.errors import NoConnection
from rps_core.messages import Page, Round
from rps_core.role import Listen
from rps_core.topics import Envelope, decode, encode
from simulator.cleaner import Sweeper

LINES = random_lines(1700)


def is_page(envelope):
    return envelope.channel.startswith("log/")


def paused_at(stage, number, lines=LINES):
    producer = stage.producer(lines, paused=True)
    stage.control("skip-to", number)
    stage.run(1)
    return producer


def test_a_page_holds_only_what_was_played():
    stage = Stage()
    paused_at(stage, 620)
    assert stage.stored_log()[0] == codes(LINES[:620])


def test_a_page_is_under_a_kibibyte_with_the_longest_of_everything():
    page = Page(run="r" * 64, first=2**39 // 500 * 500 + 1, codes="9" * 500, checksum=2**32 - 1)
    topic, payload = encode("p" * 200, Envelope("n" * 64, f"log/{page.number}", page))
    assert len(topic) + len(payload) + 7 < 1024
    assert decode("p" * 200, topic, payload.encode(), True).message == page


@pytest.mark.parametrize("channel", ["log/0", "log/3"])
def test_a_page_is_repeated_until_it_has_been_seen_on_the_broker(channel):
    stage = Stage()
    stage.lose(lambda envelope, to: envelope.channel == channel and to is None, times=4)
    result = stage.finish(stage.producer(LINES), LINES)
    assert (len(stage.lost), stage.stored_log()) == (4, (codes(LINES), {result.run}))


def test_no_result_is_published_ahead_of_its_log():
    stage = Stage()
    stage.lose(lambda envelope, to: is_page(envelope))
    producer = stage.producer(EXAMPLE)
    stage.run(2)
    assert (stage.stored("result"), stage.stored("state").waiting_for) == (None, ())
    stage.lose(lambda envelope, to: False)
    stage.finish(producer, EXAMPLE)
    assert stage.stored_log()[0] == codes(EXAMPLE)


def test_a_log_that_the_broker_forgot_is_written_again():
    stage = Stage()
    paused_at(stage, 1200)
    stage.restart_broker({})
    stage.run(1)
    assert stage.stored_log()[0] == codes(LINES[:1200])


def test_a_resumed_run_mends_its_log():
    stage = Stage()
    stage.kill(paused_at(stage, 1200))
    del stage.retained["rps/default/log/1"]
    producer = stage.producer(LINES)
    stage.after(2, stage.control, "resume")
    assert stage.stored_log() == (codes(LINES[:500] + LINES[1000:1200]), {"id1"})
    assert stage.finish(producer, LINES).run == "id1"
    assert stage.stored_log() == (codes(LINES), {"id1"})


@pytest.mark.parametrize("state_survives", [True, False])
def test_a_new_run_removes_the_pages_left_over(monkeypatch, state_survives):
    monkeypatch.setattr("simulator.log_writer.BLIND", 2)
    stage = Stage()
    stage.finish(stage.producer(LINES), LINES)
    if not state_survives:
        del stage.retained["rps/default/state"]
    result = stage.finish(stage.producer(EXAMPLE), EXAMPLE)
    assert stage.stored_log() == (codes(EXAMPLE), {result.run})


def test_clear_removes_pages_of_which_the_state_does_not_tell():
    stage = Stage()
    producer = stage.producer(LINES)
    stage.run(1, until=lambda: "rps/default/log/2" in stage.retained)
    stage.kill(producer)
    stage.run(1)
    assert stage.stored("state").sent < 1000
    sweeper = stage.start(Sweeper("default", timeout=5))
    assert stage.run(5, until=lambda: sweeper.done)
    assert (sweeper.error, [each for each in stage.retained if "@all" not in each]) == (None, [])


def test_a_scorer_that_needs_a_log_which_the_broker_refuses_is_not_blamed():
    stage = Stage()
    stage.lose(lambda envelope, to: is_page(envelope) or getattr(envelope.message, "round", 0) == 7)
    producer = stage.producer(LINES, timeout=10)
    assert stage.run(11, until=lambda: producer.done)
    assert isinstance(producer.ending, NoConnection)
    assert "does not keep the log" in str(producer.ending)


def test_a_reader_fetches_a_bounded_number_of_pages_and_each_once():
    stage, lines = Stage(), random_lines(25_000)
    stage.finish(stage.producer(lines), lines)
    before, reader = len(stage.published), stage.reader()
    assert stage.run(1, until=lambda: reader.done)
    assert (reader.error, reader.rows) == (None, true_rows(lines))
    assert [len(fetch.channels) for role, fetch in stage.fetches if role is reader] == [AHEAD, 10]
    assert len(stage.published) == before


def test_a_reader_listens_to_a_slow_stream_and_not_to_a_fast_one():
    stage = Stage()
    producer, reader = stage.producer(LINES, rate=10.0), stage.reader()
    stage.run(1.25)
    assert len(reader.rows) == len(stage.messages("rounds")) == 12  # it waited for no heartbeat
    assert stage.connected[reader] == {("default", "rounds")}
    stage.control("rate", 1000)
    stage.run(0.1)
    assert stage.connected[reader] == set()
    stage.finish(producer, LINES)
    assert (reader.done, reader.error, reader.rows) == (True, None, true_rows(LINES))
    assert not any(isinstance(each, Listen) for each in reader.tick(stage.now))


def test_after_a_gap_a_distant_scorer_gets_back_to_the_live_rounds():
    stage = Stage()
    stage.carry = lambda envelope, payload, to: (
        [] if isinstance(envelope.message, Round) and envelope.message.round == 50 else
        [(0.05 if is_page(envelope) and to is None else 0.001, payload)]
    )  # fmt: skip
    assert 1 <= stage.finish(stage.producer(LINES, rate=200.0), LINES).delivery.move.resent < 30


def test_previous_holds_the_result_that_was_displaced():
    stage = Stage()
    first = stage.finish(stage.producer(EXAMPLE), EXAMPLE)
    assert stage.stored("previous") is None
    stopped = paused_at(stage, 1)
    stage.restart_broker({})
    stage.control("stop")
    stage.run(1)
    assert (stopped.done, stage.stored("previous")) == (True, first)
    producer = stage.producer(EXAMPLE, loop=True)
    second = stage.finish(producer, EXAMPLE)
    assert stage.stored("previous") == first
    producer.play_again(stage.now)
    stage.finish(stage.start(producer), EXAMPLE)
    assert stage.stored("previous") == second

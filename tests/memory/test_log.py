"""The log: how the producer keeps it whole, and how readers get through it."""

import pytest
from oracle import EXAMPLE, codes, random_lines, true_rows
from simulation import Simulation

from rps_core.errors import NoConnection
from rps_core.protocol.cursor import PAGES_PER_FETCH
from rps_core.protocol.messages import Page, Round
from rps_core.protocol.role import Listen
from rps_core.protocol.topics import Envelope, decode, encode
from rps_simulator.cleaner import Cleaner

LINES = random_lines(1700)


def is_page(envelope):
    return envelope.channel.startswith("log/")


def paused_at(sim, number, lines=LINES):
    producer = sim.producer(lines, paused=True)
    sim.control("skip-to", number)
    sim.run(1)
    return producer


def test_a_page_holds_only_what_was_played():
    sim = Simulation()
    paused_at(sim, 620)
    assert sim.stored_log()[0] == codes(LINES[:620])


def test_a_page_is_under_a_kibibyte_with_the_longest_of_everything():
    page = Page(run="r" * 64, first=2**39 // 500 * 500 + 1, codes="9" * 500, checksum=2**32 - 1)
    topic, payload = encode("p" * 200, Envelope("n" * 64, f"log/{page.number}", page))
    assert len(topic) + len(payload) + 7 < 1024
    assert decode("p" * 200, topic, payload.encode(), True).message == page


@pytest.mark.parametrize("channel", ["log/0", "log/3"])
def test_a_page_is_repeated_until_it_has_been_seen_on_the_broker(channel):
    sim = Simulation()
    sim.lose(lambda envelope, to: envelope.channel == channel and to is None, times=4)
    result = sim.finish(sim.producer(LINES), LINES)
    assert (len(sim.lost), sim.stored_log()) == (4, (codes(LINES), {result.run}))


def test_no_result_is_published_ahead_of_its_log():
    sim = Simulation()
    sim.lose(lambda envelope, to: is_page(envelope))
    producer = sim.producer(EXAMPLE)
    sim.run(2)
    assert (sim.stored("result"), sim.stored("state").waiting_for) == (None, ())
    sim.lose(lambda envelope, to: False)
    sim.finish(producer, EXAMPLE)
    assert sim.stored_log()[0] == codes(EXAMPLE)


def test_a_log_that_the_broker_forgot_is_written_again():
    sim = Simulation()
    paused_at(sim, 1200)
    sim.restart_broker({})
    sim.run(1)
    assert sim.stored_log()[0] == codes(LINES[:1200])


@pytest.mark.parametrize("keeps_pages", [True, False])
def test_a_result_that_the_broker_forgot_before_its_echo_follows_its_log_again(keeps_pages):
    sim = Simulation()
    producer = sim.producer(LINES, timeout=2)
    assert sim.run(5, until=lambda: producer.state and producer.state.final)
    sim.stop_broker({})
    sim.lose(lambda envelope, to: is_page(envelope) and not keeps_pages)
    sim.after(0.1, sim.start_broker)
    assert sim.run(60, until=lambda: sim.stored("result"))
    assert sim.stored_log()[0] == (codes(LINES) if keeps_pages else b"")
    sim.finish(producer, LINES)


def test_a_resumed_run_repairs_its_log():
    sim = Simulation()
    sim.kill(paused_at(sim, 1200))
    del sim.retained["rps/default/log/1"]
    producer = sim.producer(LINES)
    sim.after(2, sim.control, "resume")
    assert sim.stored_log() == (codes(LINES[:500] + LINES[1000:1200]), {"id1"})
    assert sim.finish(producer, LINES).run == "id1"
    assert sim.stored_log() == (codes(LINES), {"id1"})


@pytest.mark.parametrize("state_survives", [True, False])
def test_a_new_run_removes_the_pages_left_over(monkeypatch, state_survives):
    monkeypatch.setattr("rps_simulator.log_writer.MAX_BLIND_REMOVALS", 2)
    sim = Simulation()
    sim.finish(sim.producer(LINES), LINES)
    if not state_survives:
        del sim.retained["rps/default/state"]
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert sim.stored_log() == (codes(EXAMPLE), {result.run})


def test_clear_removes_pages_that_the_state_does_not_count():
    sim = Simulation()
    producer = sim.producer(LINES)
    sim.run(1, until=lambda: "rps/default/log/2" in sim.retained)
    sim.kill(producer)
    sim.run(1)
    assert sim.stored("state").sent < 1000
    cleaner = sim.start(Cleaner("default", timeout=5))
    assert sim.run(5, until=lambda: cleaner.done)
    assert (cleaner.error, [each for each in sim.retained if "@all" not in each]) == (None, [])


def test_a_scorer_that_needs_a_log_which_the_broker_refuses_is_not_blamed():
    sim = Simulation()
    sim.lose(lambda envelope, to: is_page(envelope) or getattr(envelope.message, "round", 0) == 7)
    producer = sim.producer(LINES, timeout=10)
    assert sim.run(11, until=lambda: producer.done)
    assert isinstance(producer.ending, NoConnection)
    assert "does not keep the log" in str(producer.ending)


def test_a_reader_fetches_a_bounded_number_of_pages_and_each_once():
    sim, lines = Simulation(), random_lines(25_000)
    sim.finish(sim.producer(lines), lines)
    before, reader = len(sim.published), sim.reader()
    assert sim.run(1, until=lambda: reader.done)
    assert (reader.error, reader.rows) == (None, true_rows(lines))
    assert [len(fetch.channels) for role, fetch in sim.fetches if role is reader] == [
        PAGES_PER_FETCH,
        10,
    ]
    assert len(sim.published) == before


def test_a_reader_listens_to_a_slow_stream_and_not_to_a_fast_one():
    sim = Simulation()
    producer, reader = sim.producer(LINES, rate=10.0), sim.reader()
    sim.run(1.25)
    assert len(reader.rows) == len(sim.messages("rounds")) == 12  # it waited for no heartbeat
    assert sim.extra_subscriptions(reader) == {"rps/default/rounds"}
    sim.control("rate", 1000)
    sim.run(0.1)
    assert sim.extra_subscriptions(reader) == set()
    sim.finish(producer, LINES)
    assert (reader.done, reader.error, reader.rows) == (True, None, true_rows(LINES))
    assert not any(isinstance(each, Listen) for each in reader.tick(sim.now))


def test_after_a_gap_a_distant_scorer_gets_back_to_the_live_rounds():
    sim = Simulation()
    sim.carry = lambda envelope, payload, to: (
        [] if isinstance(envelope.message, Round) and envelope.message.round == 50 else
        [(0.05 if is_page(envelope) and to is None else 0.001, payload)]
    )  # fmt: skip
    assert 1 <= sim.finish(sim.producer(LINES, rate=200.0), LINES).delivery.move.resent < 30


def test_previous_holds_the_result_that_was_displaced():
    sim = Simulation()
    first = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert sim.stored("previous") is None
    stopped = paused_at(sim, 1)
    sim.restart_broker({})
    sim.run(1)
    sim.control("stop")
    sim.run(1)
    assert (stopped.done, sim.stored("previous")) == (True, first)
    producer = sim.producer(EXAMPLE, loop=True)
    second = sim.finish(producer, EXAMPLE)
    assert sim.stored("previous") == first
    producer.play_again(sim.now)
    sim.finish(sim.start(producer), EXAMPLE)
    assert sim.stored("previous") == second


def test_the_whole_log_is_checked_once_more_at_the_end():
    sim = Simulation()
    producer = paused_at(sim, 1200)
    del sim.retained["rps/default/log/0"]  # after it was verified, and with no sign of it
    sim.control("resume")
    result = sim.finish(producer, LINES)
    assert sim.stored_log() == (codes(LINES), {result.run})


@pytest.mark.parametrize("is_same_run", [True, False])
def test_a_checkpoint_applies_only_to_its_own_run(is_same_run):
    sim = Simulation()
    result = sim.finish(sim.producer(LINES), LINES)
    reader = sim.reader(start=301, run=result.run if is_same_run else "earlier")
    assert sim.run(1, until=lambda: reader.done)
    assert reader.rows == true_rows(LINES)[300 if is_same_run else 0 :]


def test_a_reader_does_not_call_a_restored_run_newer():
    sim = Simulation()
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    saved = dict(sim.retained)
    sim.finish(sim.producer(LINES), LINES)
    sim.lose(lambda envelope, to: is_page(envelope))
    reader = sim.reader()
    sim.run(0.1)
    sim.restart_broker(saved)
    assert sim.run(1, until=lambda: reader.done)
    assert "the broker now holds another run" in str(reader.error)

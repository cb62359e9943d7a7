"""The real roles under seeded faults."""

import functools
import re

import pytest
from fault_injection import FAULTS, FaultySimulation
from oracle import EXAMPLE, assert_exact, codes, row, running, true_rows
from simulation import each_seed

from rps_core.errors import NameInUse, NoConnection, Unfinished
from rps_core.protocol import cursor, topics
from rps_core.protocol.messages import CheckedTotals, Result, Round, Score, State
from rps_simulator.log_writer import LogWriter

pytestmark = pytest.mark.slow
PARTS = 2  # each must have enough seeds to meet every ending, and the rarest is one in twenty


def is_from_outside(envelope):
    return envelope.channel != "previous" and getattr(envelope.message, "is_from_outside", False)


def shows(view, result):
    totals = [view.totals(each) for each in ("move", "outcome")]
    is_finished = view.phase == "finished" and view.result and view.result.run == result.run
    return is_finished and totals == [result.move, result.outcome]


def simulate(seed):
    sim = FaultySimulation(seed)
    result = sim.play_until_result()
    states = [each.message for each in sim.published if isinstance(each.message, State)]
    guides = {state.run: tuple(sim.guides[state.producer]) for state in states}
    truth = functools.cache(running)
    ours = [each.message for each in sim.published if not is_from_outside(each)]
    for message in [*ours, *sim.endings, *sim.shown]:
        if isinstance(message, Score):
            true_row = truth(guides[message.run], message.interpretation)[message.round :][:1]
            assert [row(vars(message))] == true_row, "a false score"
        if isinstance(message, CheckedTotals):
            for each in ("move", "outcome"):
                found = tuple(
                    getattr(message, f"{each}_{key}") for key in ("total", "opponent_total")
                )
                assert found == truth(guides[message.run], each)[message.round][:2], "false totals"
        if isinstance(message, Result):
            for each in ("move", "outcome"):
                final = row(vars(getattr(message, each)))
                assert final == truth(guides[message.run], each)[-1], "a false result"
            assert_exact(message.model_dump(), guides[message.run])
    assert result, "no result"
    assert sim.stored("result").run == result.run  # two reporters may differ in `delivery`
    assert None not in sim.messages("totals") or sim.has_cleared, "the totals were emptied"
    totals = sim.stored("totals")
    assert (totals.run, totals.phase, totals.round) == (result.run, "finished", result.rounds)
    assert sim.stored_log() == (codes(sim.lines), {result.run}), "the log is not whole"

    late = sim.reader()
    assert sim.run(10, until=lambda: all(each.done for each in [late, *sim.readers]))
    assert (late.error, late.log.state.run) == (None, result.run)
    for reader in [late, *sim.readers]:
        rows, every_row = reader.rows, true_rows(guides[reader.log.state.run])
        assert rows == (every_row[: len(rows)] if reader.error else every_row), "a false row"

    sim.watch()
    assert sim.run(12, until=lambda: all(shows(view, result) for _, view in sim.views))

    for pending in sim.controls:
        assert pending.done
        if obeyed := [each for each in states if each.control == pending.control.id]:
            in_time = sim.published_at[obeyed[0].producer, obeyed[0].sent_at] <= pending.deadline
            assert in_time or pending.control.id in sim.damaged_controls, "obeyed too late"
        else:
            assert pending.error or pending.state.phase == "stopped", "confirmed, but not obeyed"
    assert sim.fired, "no fault met a running producer"
    check_two_that_start_together(sim)
    return sim


def check_two_that_start_together(sim):
    """With the faults over: exactly one of them plays, and its run has exactly one `finished`."""
    chance, start = sim.chance, len(sim.landed)
    name = chance.choice(["default", "unused"])
    both = [sim.producer(each, name=name, connect=False) for each in (EXAMPLE, ["A X"])]
    for producer in both:
        sim.after(chance.choice([0, 0.001]) * chance.random(), sim.connect, producer)
    assert sim.run(10, until=lambda: all(each.done for each in both))
    assert {type(each.ending) for each in both} == {Result, NameInUse}, "not exactly one played"
    totals = [each.message for _, _, each in sim.landed[start:] if each.channel == "totals"]
    finished = [each.run for each in totals if each.phase == "finished"]
    assert finished == [each.ending.run for each in both if isinstance(each.ending, Result)]


@pytest.mark.parametrize("part", range(PARTS))
def test_every_score_and_row_is_true_and_every_run_finishes(part):
    fired, endings = set(), set()
    for sim in each_seed(simulate, part, PARTS):
        fired.update(sim.fired)
        endings.update(map(type, sim.endings))
    assert fired == set(FAULTS)
    assert endings >= {Result, Unfinished, NameInUse, NoConnection}


def assert_some_seed_fails(words):
    for seed in range(1000):
        try:
            simulate(seed)
        except (AssertionError, KeyError) as failure:  # a damaged run id is not among the guides
            if re.search(words, str(failure)):
                return
    pytest.fail(f"no seed failed with {words!r}")


def test_it_fails_without_deduplication(monkeypatch):
    take = cursor.Cursor.take

    def take_repeats_too(self, message, now):
        if isinstance(message, Round) and message.round <= self.round:
            self.round += 1
            return codes([f"{message.opponent} {message.advice}"])
        return take(self, message, now)

    monkeypatch.setattr(cursor.Cursor, "take", take_repeats_too)
    assert_some_seed_fails("a false score|no good reason")


def test_it_fails_without_the_log(monkeypatch):
    monkeypatch.setattr(
        cursor.Cursor,
        "fetch",
        lambda self, now: (
            [self.fetcher.start([10**6], now)] if self.behind and now >= self.fetcher.due_at else []
        ),
    )
    assert_some_seed_fails("no good reason|has no log")


def test_it_fails_without_repairing(monkeypatch):
    repair = LogWriter._repair
    monkeypatch.setattr(LogWriter, "_repair", lambda *arguments: repair(*arguments)[:0])
    assert_some_seed_fails("the log is not whole|no good reason")


def test_it_fails_without_the_checksum(monkeypatch):
    class EqualToAll(int):
        def __ne__(self, other):
            return False

    monkeypatch.setattr(cursor, "checksum", lambda codes, before: EqualToAll())
    assert_some_seed_fails("a false")


def test_it_fails_without_the_seal(monkeypatch):
    monkeypatch.setattr(topics, "seal_of", lambda fields: "same")
    assert_some_seed_fails("a false score|scorer is wrong")


def test_it_fails_if_a_result_needs_no_confirmation(monkeypatch):
    monkeypatch.setattr(State, "confirms", lambda state, result: result.run == state.run)
    assert_some_seed_fails("a false result")

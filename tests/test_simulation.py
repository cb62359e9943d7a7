"""The real roles under seeded faults. RPS_TEST_SEEDS=10000 runs more seeds."""

import os
import random

import pytest
from oracle import POINTS, assert_exact, random_lines, row, running
from stage import Stage

from consumers.tally import Tally
from rps_core.errors import NameInUse
from rps_core.messages import Result, Round, Score
from simulator.stream import Stream

SEEDS = int(os.environ.get("RPS_TEST_SEEDS", 300))
STORM = 8.0  # simulated seconds of faults


class Storm(Stage):
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        super().__init__()
        self.lines = random_lines(chance.choice([1, 2, 3, 40, 40, 200, 200, 1200]), seed)
        self.rate = chance.choice(["max", 1000.0, len(self.lines) / 4])
        self.drop, self.repeat, self.delay, self.garble = (
            chance.choice([0, 0.02, 0.3]) for _ in range(4)
        )
        self.carry = self.carry_badly
        self.current = self.producer(self.lines, self.rate)
        faults = [self.crash, self.crash_producer, self.wipe, self.cut_one, self.copy, self.steer]
        for _ in range(chance.randrange(10)):
            self.after(chance.choice([0.02, 1, STORM]) * chance.random(), chance.choice(faults))
        self.after(STORM + 5, self.control, "resume")  # by then any new producer has begun

    def carry_badly(self, envelope, payload, to):
        chance = self.chance
        if self.now > STORM:
            return [(0.001, payload)]
        if isinstance(envelope.message, Round) and chance.random() < self.garble / 3:
            payload = payload.replace(b'"A"', b'"B"').replace(b'"Z"', b'"X"')
        copies = 0 if chance.random() < self.drop else 2 if chance.random() < self.repeat else 1
        return [
            (chance.random() if chance.random() < self.delay else 0.001, payload)
            for _ in range(copies)
        ]

    def crash(self):
        title = self.chance.choice(list(self.roles))
        self.kill(self.roles[title])
        self.after(self.chance.random(), self.restart, title)

    def crash_producer(self):
        if not self.current.done:
            self.kill(self.current)
            self.current = self.producer(self.lines, self.rate, connect=False)
            self.after(self.chance.random(), self.connect, self.current)

    def wipe(self):
        self.retained.clear()
        for role in list(self.connected):
            self.cut(role)
            self.after(self.chance.random(), self.connect, role)

    def cut_one(self):
        role = self.chance.choice([self.current, *self.roles.values()])
        self.cut(role)
        self.after(self.chance.random(), self.connect, role)

    def copy(self):
        twin = self.consumer(self.chance.choice(list(self.roles)))
        self.after(self.chance.uniform(0, 20), self.kill, twin)

    def steer(self):
        orders = [("pause",), ("resume",), ("step",), ("rate", 500), ("skip-to", len(self.lines))]
        self.control(*self.chance.choice(orders))


def simulate(seed):
    storm = Storm(seed)
    while storm.run(STORM + 60, until=lambda: storm.current.done) and isinstance(
        storm.current.ending, NameInUse
    ):
        # It heard the delayed heartbeat of the producer that it replaced, so the user tries again.
        assert storm.now < STORM + 3
        storm.current = storm.producer(storm.lines, storm.rate)
    truth = {each: running(storm.lines, each) for each in POINTS}
    for _, _, message, _ in storm.published:
        if isinstance(message, Score):
            true_row = truth[message.interpretation][message.round : message.round + 1]
            assert [row(vars(message))] == true_row, f"seed {seed}: a false score"
        if isinstance(message, Result):
            assert_exact(message.model_dump(), storm.lines)
    assert isinstance(storm.current.ending, Result), f"seed {seed}: no result"


@pytest.mark.parametrize("part", range(4))
def test_every_score_is_true_and_every_run_finishes(part):
    for seed in range(part, SEEDS, 4):
        try:
            simulate(seed)
        except Exception as error:
            error.add_note(f"rerun it with simulate({seed})")
            raise


def test_it_fails_without_deduplication(monkeypatch):
    take = Tally.take

    def take_repeats_too(self, first, codes, claimed):
        if first > self.round:
            return take(self, first, codes, claimed)
        self.round += len(codes)
        self.unpublished += codes
        return len(codes)

    monkeypatch.setattr(Tally, "take", take_repeats_too)
    with pytest.raises(AssertionError, match="a false score"):
        list(map(simulate, range(30)))


def test_it_fails_without_resending(monkeypatch):
    acknowledge = Stream.acknowledge
    monkeypatch.setattr(Stream, "acknowledge", lambda *arguments: acknowledge(*arguments) and None)
    with pytest.raises(AssertionError, match="no result"):
        list(map(simulate, range(30)))


def test_it_fails_without_the_checksum(monkeypatch):
    class Agreeable(int):
        def __ne__(self, other):
            return False

    monkeypatch.setattr("consumers.tally.checksum", lambda codes, before: Agreeable())
    with pytest.raises(AssertionError, match="a false score"):
        list(map(simulate, range(30)))

"""Puts the real roles on the in-memory network."""

import itertools

from network import Network
from oracle import assert_exact, codes

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from rps_core.messages import Control, Result
from rps_core.topics import Envelope
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.producer import Producer


class Stage(Network):
    def __init__(self, consumers=("move", "outcome", "reporter")):
        super().__init__()
        self._ids = (f"id{number}" for number in itertools.count())
        self.roles = {title: self.consumer(title) for title in consumers}

    def consumer(self, title, connect=True):
        role = Reporter() if title == "reporter" else Scorer(title, wall_clock=lambda: self.now)
        return self.start(role, connect)

    def restart(self, title):
        self.kill(self.roles[title])
        self.roles[title] = self.consumer(title)

    def producer(self, lines, rate="max", paused=False, name="default", connect=True, **options):
        options = {
            "timeout": 30,
            "new_id": self._ids.__next__,
            "wall_clock": lambda: self.now,
        } | options
        return self.start(
            Producer(Guide(codes(lines)), name, Pace(rate, paused), **options), connect
        )

    def control(self, action, value=None, **more):
        self.publish(Envelope("default", "control", Control(action=action, value=value, **more)))

    def lose_once(self, matches):
        """Lose the first message for which `matches(envelope, recipient)` holds."""
        self.lost = []

        def carry(envelope, payload, to):
            if not self.lost and matches(envelope, to):
                self.lost.append(envelope)
                return []
            return [(0.001, payload)]

        self.carry = carry

    def finish(self, producer, lines, within=60):
        assert self.run(within, until=lambda: producer.done), "the run never ended"
        assert isinstance(producer.ending, Result), producer.ending
        assert_exact(producer.ending.model_dump(), lines)
        self.run(0.1)
        return producer.ending

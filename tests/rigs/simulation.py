"""The real roles on the in-memory network, with shorthands for scenarios."""

import itertools
import os

import pytest
from network import LATENCY, Network
from oracle import assert_exact, brief, codes

from rps_consumers.reporter import Reporter
from rps_consumers.scorer import Scorer
from rps_core.errors import Unfinished
from rps_core.protocol.messages import Control, Result
from rps_core.protocol.topics import Envelope
from rps_live.reading import RowReader
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.viewer import Viewer
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.producer import Producer

EPOCH = 10_000  # so that a slow clock is still positive


class Reader(RowReader):
    """Runs the real read loop of `rps_live.rounds`, and collects its rows and its error."""

    def __init__(self, now, **options):
        super().__init__("default", **options)
        self.track("default", now)
        self.rows = []

    def tick(self, now):
        effects = super().tick(now)
        try:
            while not self.done and self.has_news():
                batch = self.take()
                self.done = batch is None
                self.rows += [brief(row._asdict()) for row in batch or ()]
        except Unfinished as error:
            self.done, self.error = True, error
        return effects


class Simulation(Network):
    def __init__(self, consumers=("move", "outcome", "reporter"), replay=None):
        super().__init__(replay)
        self._ids = (f"id{number}" for number in itertools.count())
        self.roles = {title: self.consumer(title) for title in consumers}

    def clock(self, ahead=0):
        return lambda: EPOCH + self.now + ahead

    def consumer(self, title, connect=True):
        role = Reporter() if title == "reporter" else Scorer(title, wall_clock=self.clock())
        return self.start(role, connect)

    def restart(self, title):
        self.kill(self.roles[title])
        self.roles[title] = self.consumer(title)

    def producer(self, lines, rate="max", paused=False, name="default", connect=True, **options):
        options = {
            "timeout": 30,
            "replace": True,
            "new_id": self._ids.__next__,
            "wall_clock": self.clock(),
        } | options
        return self.start(
            Producer(Guide(codes(lines)), name, Pace(rate, paused), **options), connect
        )

    def reader(self, **options):
        return self.start(Reader(self.now, **options))

    def viewer(self):
        """A viewer of the default tournament, and its view."""
        viewer = Viewer("default")
        view = viewer.track("default", self.now)
        return self.start(viewer), view

    def control(self, action, value=None, **more):
        self.publish(Envelope("default", "control", Control(action=action, value=value, **more)))

    def confirmed_control(self, action, value=None, **more):
        """A control that is repeated until it is confirmed, as `rps control` sends it."""
        control = Control(action=action, value=value, **more)
        viewer, pending = (
            Viewer("default"),
            PendingControl("default", control, self.now, 5, patient=True),
        )
        pending.control = pending.control.model_copy(update={"id": next(self._ids)})  # not random
        viewer.order(pending)
        self.after(20, self.kill, self.start(viewer))
        return pending

    def restart_broker(self, retained):
        roles = list(self.connected)
        self.stop_broker(retained)
        self.broker_is_up = True
        for role in roles:
            self.connect(role)

    def lose(self, matches, times=None):
        """Lose the messages for which `matches(envelope, recipient)` holds, or the first few."""
        self.lost = []

        def carry(envelope, payload, to):
            if len(self.lost) != times and matches(envelope, to):
                self.lost.append(envelope)
                return []
            return [(LATENCY, payload)]

        self.carry = carry

    def lose_once(self, matches):
        self.lose(matches, times=1)

    def finish(self, producer, lines, within=60):
        assert self.run(within, until=lambda: producer.done), "the run never ended"
        assert isinstance(producer.ending, Result), producer.ending
        assert_exact(producer.ending.model_dump(), lines)
        self.run(0.1)
        return producer.ending


def each_seed(simulate, part, parts):
    """Yield the simulation of each seed in this part: of 300, of RPS_TEST_SEEDS, or only one."""
    only = os.environ.get("RPS_TEST_SEED")
    seeds = [int(only)] if only else range(int(os.environ.get("RPS_TEST_SEEDS", 300)))
    for seed in seeds[part::parts]:
        try:
            yield simulate(seed)
        except Exception as error:
            error.add_note(f"replay it with RPS_TEST_SEED={seed}")
            raise
    if only:
        pytest.skip(f"seed {only} passed, but one seed cannot cover every kind of fault")

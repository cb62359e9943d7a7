"""Puts the real roles on the in-memory network."""

import itertools

from network import LATENCY, Network
from oracle import assert_exact, brief, codes

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from rps_core.errors import Unfinished
from rps_core.messages import Control, Result
from rps_core.topics import Envelope
from rps_live.log_reader import LogReader
from rps_live.pending_control import PendingControl
from rps_live.readback import CHANNELS
from rps_live.rows import RunningTotals
from rps_live.viewer import Viewer
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.producer import Producer

EPOCH = 10_000  # so that a slow clock is still positive


class Reader(Viewer):
    """Reads as `rps_live.rounds` does, without the asyncio around it."""

    def __init__(self, now, new=False):
        super().__init__("default", CHANNELS, new=new)
        self.standing = self.look_up("default", now)
        self.reading = self.error = None

    def tick(self, now):
        standing = self.standing
        if not self.reading and self.connection.up and standing.state and not standing.stale:
            self.reading = self.read("default", LogReader)
        effects = super().tick(now)
        try:
            self.done = self.reading is not None and self.reading.is_complete()
        except Unfinished as error:
            self.done, self.error = True, error
        return effects

    @property
    def rows(self):
        return [brief(row._asdict()) for row in RunningTotals().rows("", self.reading.codes)]


class Simulation(Network):
    def __init__(self, consumers=("move", "outcome", "reporter")):
        super().__init__()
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
            "new_id": self._ids.__next__,
            "wall_clock": self.clock(),
        } | options
        return self.start(
            Producer(Guide(codes(lines)), name, Pace(rate, paused), **options), connect
        )

    def reader(self, new=False):
        return self.start(Reader(self.now, new))

    def viewer(self):
        """A viewer of the default tournament, and its standing."""
        viewer = Viewer("default")
        standing = viewer.look_up("default", self.now)
        return self.start(viewer), standing

    def control(self, action, value=None, **more):
        self.publish(Envelope("default", "control", Control(action=action, value=value, **more)))

    def order(self, action, value=None, **more):
        """As `rps control` gives it."""
        control = Control(action=action, value=value, **more)
        viewer, order = (
            Viewer("default"),
            PendingControl("default", control, self.now, 5, see_through=True),
        )
        viewer.pending_controls.append(order)
        self.after(20, self.kill, self.start(viewer))
        return order

    def restart_broker(self, retained):
        roles = list(self.connected)
        for role in roles:
            self.cut(role)
        self.retained = dict(retained)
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

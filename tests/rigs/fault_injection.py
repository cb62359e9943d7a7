"""One seed's faults, and a user who keeps playing through them."""

import random
import re

from network import LATENCY
from oracle import random_lines
from simulation import Simulation

from rps_core.errors import NameInUse, NoConnection, Unfinished
from rps_core.messages import Result, State
from simulator.cleaner import Cleaner

STORM = 8.0  # simulated seconds of faults
CALM = STORM + 4  # by then every delayed message has arrived, and every role is back
FAULTS = [
    *("crash", "crash_producer", "wipe", "restore", "cut_one", "copy", "freeze_one"),
    *("steer", "stop", "rival", "clear"),
]


class FaultySimulation(Simulation):
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        super().__init__()
        self.lines = random_lines(chance.choice([1, 2, 3, 40, 40, 200, 200, 500, 1200]), seed)
        self.rate = chance.choice(["max", 1000.0, len(self.lines) / 4])
        self.drop, self.repeat, self.delay, self.damage = (
            chance.choice([0, 0.02, 0.3]) for _ in range(4)
        )
        self.carry = self.carry_badly
        self.fired = []  # the faults that met a running producer
        self.guides = {}  # by producer
        self.rivals, self.readers, self.orders, self.saves = [], [], [], [{}]
        self.endings, self.told_at = [], {}
        self.excuses = set()  # the errors that the faults so far may rightly lead to
        self.replays = chance.randrange(3)
        self._first_fault_at = chance.randrange(3, 6 + len(self.lines))  # in messages
        self.current = self.play(self.lines)
        for _ in range(chance.randrange(10)):
            self.after(self.moment(), self.fault)
        for _ in range(3):
            self.after(self.moment(), lambda: self.saves.append(dict(self.retained)))
            self.after(self.moment(), lambda: self.readers.append(self.reader()))
        self.after(0.6, self.first_fault)  # if so many messages take long
        self.after(CALM, self.calm_down)

    def moment(self):
        return self.chance.choice([0.02, 1, STORM]) * self.chance.random()

    def play(self, lines, connect=True):
        chance, wild = self.chance, self.now < STORM
        impatient = wild and chance.random() < 0.15
        self.excuses |= {Unfinished, NoConnection} if impatient else set()
        producer = self.producer(
            lines,
            self.rate,
            connect=connect,
            timeout=0.7 if impatient else 30,
            loop=wild and chance.random() < 0.15,
            wall_clock=self.clock(ahead=chance.choice([0, 0, 0.3, -0.3, 3600, -3600])),
        )
        self.guides[producer.id], self.began_at = lines, self.now
        return producer

    def play_out(self):
        """Until a run that began in the calm, or that lasted into it, has its result."""
        while self.run(STORM + 60, until=lambda: self.current.done):
            producer, ending = self.current, self.current.ending
            self.endings.append(ending)
            if isinstance(ending, Result) and producer.loop and self.now < STORM:
                producer.play_again(self.now)
                self.start(producer)
                continue
            self.kill(producer)
            if isinstance(ending, Result) and self.now > CALM:
                return self.run(0.1) or ending
            if not isinstance(ending, Result):
                assert type(ending) in self.excuses, f"it ended for no good reason: {ending}"
                # An order from the storm's last moment is tried for five seconds.
                assert self.began_at < STORM + 5, f"no result, even in the calm: {ending}"
            self.replays -= 1
            self.run(self.chance.random() if self.replays >= 0 else max(0, CALM - self.now) + 0.1)
            if self.delay and self.now < CALM:
                self.excuses.add(NameInUse)  # its delayed heartbeats look like a rival's
            self.current = self.play(self.lines)
        return None

    def calm_down(self):
        for rival in self.rivals:
            self.kill(rival)
        for delay in (0, 3):  # a producer that resumes a paused run listens first
            self.after(delay, self.control, "resume")
        self.readers.append(self.reader())

    def publish(self, envelope):
        super().publish(envelope)
        if isinstance(state := envelope.message, State):
            self.told_at[state.producer, state.sent_at] = self.now
        if len(self.published) == self._first_fault_at:
            self.after(0, self.first_fault)

    def carry_badly(self, envelope, payload, to):
        chance = self.chance
        if self.now > STORM:
            return [(LATENCY, payload)]
        if payload and chance.random() < self.damage / 3:
            payload = damaged(payload, chance)
        copies = 0 if chance.random() < self.drop else 2 if chance.random() < self.repeat else 1
        return [
            (chance.random() if chance.random() < self.delay else LATENCY, payload)
            for _ in range(copies)
        ]

    def first_fault(self):
        if not self.fired:
            self.fault()

    def fault(self):
        if self.now < STORM:
            name = self.chance.choice(FAULTS)
            self.fired += [name] if self.is_running(self.current) else []
            getattr(self, name)()

    def anyone(self):
        return self.chance.choice([self.current, *self.roles.values(), *self.readers])

    def crash(self):
        title = self.chance.choice(list(self.roles))
        self.kill(self.roles[title])
        self.after(self.chance.random(), self.restart, title)

    def crash_producer(self):
        if self.is_running(self.current):
            self.excuses.add(NameInUse)  # as when it ends by itself
            self.kill(self.current)
            self.current = self.play(self.lines, connect=False)
            self.after(self.chance.random(), self.connect, self.current)

    def wipe(self, retained=()):
        for role in list(self.connected):
            self.cut(role)
            self.after(self.chance.random(), self.connect, role)
        self.retained = dict(retained)

    def restore(self):
        self.wipe(self.chance.choice(self.saves))

    def cut_one(self):
        self.cut(role := self.anyone())
        self.after(self.chance.random(), self.connect, role)

    def freeze_one(self):
        self.freeze(role := self.anyone())
        self.after(3 * self.chance.random(), self.thaw, role)

    def copy(self):
        twin = self.consumer(self.chance.choice(list(self.roles)))
        self.after(self.chance.uniform(0, 20), self.kill, twin)

    def steer(self):
        orders = [("pause",), ("resume",), ("step",), ("rate", 500), ("skip-to", len(self.lines))]
        if self.chance.random() < 0.5:
            self.control(*self.chance.choice(orders))
        else:
            self.orders.append(self.order(*self.chance.choice(orders)))

    def stop(self):
        self.excuses.add(Unfinished)
        self.orders.append(self.order("stop"))

    def rival(self):
        self.excuses.add(NameInUse)
        current, other = self.began_at, random_lines(self.chance.choice([2, 40]), len(self.rivals))
        self.rivals.append(self.play(self.chance.choice([self.lines, other])))
        self.began_at = current

    def clear(self):
        self.after(2, self.kill, self.start(Cleaner("default", timeout=1)))


def damaged(payload, chance):
    """One byte changed: mostly in a number or a round's letters, as that is what still parses."""
    pattern, swaps = chance.choice(
        [(rb"(?<=:)\d+", b"0123456789")] * 4
        + [(rb"(?<=\")[1-9]+", b"123456789"), (rb"[ABC]", b"ABC"), (rb"[XYZ]", b"XYZ")]
        + [(rb".+", bytes(range(32, 127)))]
    )
    spans = [found.span() for found in re.finditer(pattern, payload)] or [(0, len(payload))]
    place = chance.randrange(*chance.choice(spans))
    return payload[:place] + bytes([chance.choice(swaps)]) + payload[place + 1 :]

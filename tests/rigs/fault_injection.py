"""A simulation with one seed's random faults, and a user who plays again after each failure."""

import random
import re

from network import LATENCY, Replay
from oracle import random_lines
from outside_roles import WrongReporter, WrongScorer
from simulation import Simulation

from rps_core.errors import NameInUse, NoConnection, Unfinished
from rps_core.protocol.messages import Control, Result, State
from rps_simulator.cleaner import Cleaner

FAULTS_UNTIL = 8.0  # simulated seconds
RECOVERED_AT = FAULTS_UNTIL + 4  # by then every delayed message has arrived, and every role is back
FAULTS = [
    *("crash", "crash_producer", "wipe", "restore", "cut_one", "copy", "freeze_one"),
    "stall_producer",
    *("steer", "stop", "rival", "clear", "wrong_reporter", "wrong_scorer"),
]


class FaultySimulation(Simulation):
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        super().__init__(replay=random_replay(chance, lambda: self.now < FAULTS_UNTIL))
        self.lines = random_lines(chance.choice([1, 2, 3, 40, 40, 200, 200, 500, 1200]), seed)
        self.rate = chance.choice(["max", 1000.0, len(self.lines) / 4])
        self.drop, self.repeat, self.delay, self.damage = (
            chance.choice([0, 0.02, 0.3]) for _ in range(4)
        )
        self.carry = self.carry_with_faults
        self.fired = []  # the faults that met a running producer
        self.damaged_controls = set()  # ids; a control has no seal, so its expiry can change
        self.guides = {}  # by producer
        self.rivals, self.readers, self.controls, self.saves = [], [], [], [{}]
        self.views, self.shown = [], set()  # every result that a viewer has shown at any moment
        self.endings, self.published_at = [], {}
        self.allowed_errors = set()  # the errors that the faults so far can cause
        self.has_cleared = False
        self.replays = chance.randrange(3)
        self._first_fault_at = chance.randrange(3, 6 + len(self.lines))  # in messages
        self.current = self.play(self.lines)
        for _ in range(chance.randrange(10)):
            self.after(self.moment(), self.fault)
        for _ in range(3):
            self.after(self.moment(), lambda: self.saves.append(dict(self.retained)))
            self.after(self.moment(), lambda: self.readers.append(self.reader()))
            self.after(self.moment(), self.watch)
        self.after(0.6, self.first_fault)  # in case that many messages take long
        self.after(RECOVERED_AT, self.recover)

    def moment(self):
        return self.chance.choice([0.02, 1, FAULTS_UNTIL]) * self.chance.random()

    def play(self, lines, connect=True):
        chance, is_early = self.chance, self.now < FAULTS_UNTIL
        impatient = is_early and chance.random() < 0.15
        self.allowed_errors |= {Unfinished, NoConnection} if impatient else set()
        producer = self.producer(
            lines,
            self.rate,
            connect=connect,
            timeout=0.7 if impatient else 30,
            loop=is_early and chance.random() < 0.15,
            wall_clock=self.clock(ahead=chance.choice([0, 0, 0.3, -0.3, 3600, -3600])),
        )
        self.guides[producer.id], self.began_at = lines, self.now
        return producer

    def play_until_result(self):
        """Play again and again, until a run finishes after the faults are over."""
        while self.run(FAULTS_UNTIL + 60, until=lambda: self.current.done):
            producer, ending = self.current, self.current.ending
            self.endings.append(ending)
            if isinstance(ending, Result) and producer.loop and self.now < FAULTS_UNTIL:
                producer.play_again(self.now)
                self.start(producer)
                continue
            self.kill(producer)
            if isinstance(ending, Result) and self.now > RECOVERED_AT:
                return self.run(0.1) or ending
            if not isinstance(ending, Result):
                assert type(ending) in self.allowed_errors, f"it ended for no good reason: {ending}"
                # A stop from the last moment of the faults is repeated for five seconds.
                assert self.began_at < FAULTS_UNTIL + 5, f"no result, even without faults: {ending}"
            self.replays -= 1
            self.run(
                self.chance.random() if self.replays >= 0 else max(0, RECOVERED_AT - self.now) + 0.1
            )
            if self.delay and self.now < RECOVERED_AT:
                self.allowed_errors.add(NameInUse)  # its delayed heartbeats look like a rival's
            self.current = self.play(self.lines)
        return None

    def watch(self):
        viewer, view = self.viewer()
        self.views.append((viewer, view))
        tick = viewer.tick

        def tick_and_look(now):
            self.shown |= {view.result, view.previous, view.last_result} - {None}
            return tick(now)

        viewer.tick = tick_and_look

    def recover(self):
        for rival in self.rivals:
            self.kill(rival)
        for delay in (0, 3):  # a producer that resumes a paused run listens first
            self.after(delay, self.control, "resume")
        self.readers.append(self.reader())

    def publish(self, envelope, sender=None):
        super().publish(envelope, sender)
        if isinstance(state := envelope.message, State):
            self.published_at[state.producer, state.sent_at] = self.now
        if len(self.published) == self._first_fault_at:
            self.after(0, self.first_fault)

    def carry_with_faults(self, envelope, payload, to):
        chance = self.chance
        if self.now > FAULTS_UNTIL:
            return [(LATENCY, payload)]
        if payload and chance.random() < self.damage / 3:
            payload = damaged(payload, chance)
            if isinstance(envelope.message, Control):
                self.damaged_controls.add(envelope.message.id)
        copies = 0 if chance.random() < self.drop else 2 if chance.random() < self.repeat else 1
        return [
            (chance.random() if chance.random() < self.delay else LATENCY, payload)
            for _ in range(copies)
        ]

    def first_fault(self):
        if not self.fired:
            self.fault()

    def fault(self):
        if self.now < FAULTS_UNTIL:
            name = self.chance.choice(FAULTS)
            self.fired += [name] if self.is_running(self.current) else []
            getattr(self, name)()

    def anyone(self):
        return self.chance.choice(
            [self.current, *self.roles.values(), *self.readers, *dict(self.views)]
        )

    def crash(self):
        title = self.chance.choice(list(self.roles))
        self.kill(self.roles[title])
        self.after(self.chance.random(), self.restart, title)

    def crash_producer(self):
        if self.is_running(self.current):
            self.allowed_errors.add(NameInUse)  # as when it ends by itself
            self.kill(self.current)
            self.current = self.play(self.lines, connect=False)
            self.after(self.chance.random(), self.connect, self.current)

    def wipe(self, retained=()):
        roles = list(self.connected)
        self.stop_broker(retained)
        self.broker_is_up = True
        for role in roles:
            self.after(self.chance.random(), self.connect, role)

    def restore(self):
        self.wipe(self.chance.choice(self.saves))

    def cut_one(self):
        self.cut(role := self.anyone())
        self.after(self.chance.random(), self.connect, role)

    def freeze_one(self):
        self.freeze(role := self.anyone())
        self.after(3 * self.chance.random(), self.thaw, role)

    def stall_producer(self):
        """Its bytes are held up, perhaps until a rival has taken the name or finished there."""
        self.allowed_errors.add(NameInUse)  # its late heartbeats look like a live rival's
        self.stall(self.current)
        self.after(3.5 * self.chance.random(), self.release, self.current)
        if self.chance.random() < 0.7:
            self.rival()

    def copy(self):
        twin = self.consumer(self.chance.choice(list(self.roles)))
        self.after(self.chance.uniform(0, 20), self.kill, twin)

    def steer(self):
        actions = [("pause",), ("resume",), ("step",), ("rate", 500), ("skip-to", len(self.lines))]
        if self.chance.random() < 0.5:
            self.control(*self.chance.choice(actions))
        else:
            self.controls.append(self.confirmed_control(*self.chance.choice(actions)))

    def stop(self):
        self.allowed_errors.add(Unfinished)
        self.controls.append(self.confirmed_control("stop"))

    def rival(self):
        self.allowed_errors.add(NameInUse)
        current, other = self.began_at, random_lines(self.chance.choice([2, 40]), len(self.rivals))
        self.rivals.append(self.play(self.chance.choice([self.lines, other])))
        self.began_at = current

    def wrong_reporter(self):
        self.outsider(WrongReporter(), "reporter")

    def wrong_scorer(self):
        self.outsider(WrongScorer(since=self.chance.choice([1, len(self.lines)])), "move")

    def outsider(self, role, title):
        """Until the faults end, it runs beside the built-in role, or in its place."""
        self.allowed_errors.add(Unfinished)
        self.after(FAULTS_UNTIL - self.now, self.kill, self.start(role))
        if self.chance.random() < 0.5:
            self.kill(self.roles[title])
            self.after(FAULTS_UNTIL - self.now, self.restart, title)

    def clear(self):
        self.has_cleared = True
        self.after(2, self.kill, self.start(Cleaner("default", timeout=1)))


def random_replay(chance, is_faulty):
    """Half of the brokers are like the embedded one. The rest replay up to 200 ms late."""
    if chance.random() < 0.5:
        return Replay()
    latest, suback_loss = chance.choice([0, 0.02, 0.2]), chance.choice([0, 0, 0.05])
    return Replay(
        sends_marker=False,
        delay=chance.choice([lambda: latest, lambda: latest * chance.random()]),
        cancelled_by_unsubscribe=chance.random() < 0.5,
        drops_suback=lambda: is_faulty() and chance.random() < suback_loss,
    )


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

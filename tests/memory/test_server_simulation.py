"""The web server's logic under seeded users and faults."""

import random
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass

import pytest
from fault_injection import random_replay
from oracle import assert_exact, codes, random_lines
from simulated_server import ServerSimulation
from simulation import each_seed

from rps_core.errors import RpsError, Unconfirmed
from rps_core.protocol.messages import Control
from rps_core.protocol.topics import Envelope
from rps_core.storage import NotSaved
from rps_simulator.cleaner import Cleaner
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_web import decisions, keeper

pytestmark = pytest.mark.slow
PARTS = 2
NAMES = "ann", "bob"
BUSY_UNTIL = 20.0  # simulated seconds
USERS = [
    *["upload_a_guide"] * 5,
    *["use_a_shell"] * 2,
    *("remove_a_run", "stop_a_run", "resume_a_run", "play_a_listed_guide"),
]
FAULTS = ["kill_server", "kill_both", "stall_server", "old_save", "empty_broker", "fill_disk"]


ASKED = ContextVar("the request whose task is running")


@dataclass
class Asked:
    """One request to the server."""

    seen: str | None
    has_written: bool = False
    outcome: str | None = None


class BusyServer(ServerSimulation):
    """Each guide has a length of its own, so a number of rounds stands for a guide."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        super().__init__(random_replay(chance, lambda: False))
        self.events = Counter()
        self.seen = dict.fromkeys(NAMES)  # the run on each user's screen
        self.guides = {}  # the lines of every guide, by its length
        self.accepted = {}  # by length: the name of each guide that got a 202
        self.given_up = set()  # the guides that a user has stopped, replaced or removed
        self.stopped = set()  # the runs whose stop the server has confirmed and saved
        self.lengths = {}  # of each run whose state has landed
        self.requests, self.request_of = [], {}  # the second is by the role that carries it out
        self.shells = {}  # each command, and whether its user has agreed to lose what it finds
        self.displaced = {}  # by command: the run that its first state rightly replaced
        self.writers = set()  # all roles that have written
        self.saves = [{}]
        for kinds, count in (USERS, chance.randrange(3, 16)), (FAULTS, chance.randrange(1, 6)):
            for _ in range(count):
                self.after(BUSY_UNTIL * chance.random(), self.happen, kinds)
        for tenth in range(2, int(10 * BUSY_UNTIL), 7):
            self.after(tenth / 10, self.look)
        for second in range(1, int(BUSY_UNTIL), 3):
            self.after(second, lambda: self.saves.append(dict(self.retained)))

    def happen(self, kinds):
        getattr(self, kind := self.chance.choice(kinds))(self.chance.choice(NAMES))
        self.events[kind] += 1
        if kinds is USERS and self.now < BUSY_UNTIL and self.chance.random() < 0.2:
            self.after(self.chance.choice([0.03, 0.5]) * self.chance.random(), self.happen, FAULTS)

    def look(self):
        if self.server.is_alive:
            states = {name: self.server.view(name).state for name in NAMES}
            self.seen = {name: state and state.run for name, state in states.items()}

    def start(self, role, connect=True):
        if role.is_writer and (asked := ASKED.get(None)) and asked.outcome is None:
            self.request_of[role] = asked
        return super().start(role, connect)

    def save_broker(self):
        self.saves.append(dict(self.retained))

    def before_landing(self, role, envelope):
        """Check each writer's first message against the run that the broker holds."""
        super().before_landing(role, envelope)
        if envelope.channel == "state" and envelope.message:
            self.lengths[envelope.message.run] = envelope.message.rounds
        if not role.is_writer:
            return
        is_first, held = role not in self.writers, self.stored("state", role.name)
        self.writers.add(role)
        if role in self.shells:
            if held and envelope.channel == "state":
                is_own = held.producer == getattr(role, "id", None)
                # An old save can show the run that it replaced as it was before it was stopped.
                is_free = held.cut_short or held.run == self.displaced.get(role)
                assert self.shells[role] or is_own or is_free, "a run was not protected"
                self.displaced.setdefault(role, held.run)
                self.given_up.add(held.rounds)  # the command replaces or clears that run
        elif asked := self.request_of.get(role):
            asked.has_written = True
            is_as_seen = not is_first or not held or held.run == asked.seen
            assert is_as_seen, "a request reached a run that its user had not seen"
        elif is_first:
            self.events["resumed"] += 1
            is_resumed = held and not held.final and held.run == role.state.run
            assert is_resumed, "the server changed a name unasked"
            assert held.run not in self.stopped, "the server resumed a stopped run"

    # The users.

    def ask(self, name, seen, act, gives_up, on_done=lambda: None):
        """Make a request. Unless it is refused, the user has given those guides up.

        A request with no answer, because the server was killed, may have been carried out.
        """
        server, asked = self.server, Asked(seen)

        async def carry_out(request):
            gives_up_now.update(gives_up())
            ASKED.set(asked)
            return await act(request)

        async def wait_for_answer():
            answer = Unconfirmed()
            try:
                answer = await server.request(name, seen, carry_out)
            finally:
                is_unsure = isinstance(answer, Unconfirmed | NotSaved)
                is_done = not isinstance(answer, RpsError)
                asked.outcome = "done" if is_done else "unsure" if is_unsure else "refused"
                self.events[asked.outcome] += 1
                if asked.outcome != "refused":
                    self.given_up |= gives_up_now
                if is_done:
                    on_done()

        gives_up_now = set()
        if server.is_alive:
            self.requests.append(asked)
            server.spawn(wait_for_answer())

    def new_lines(self):
        length = self.chance.choice([1, 1, 61]) + len(self.guides)
        assert length not in self.guides
        self.guides[length] = random_lines(length, length)
        return self.guides[length]

    def guides_of(self, name):
        return {record.guide.rounds for record in self.server.store.of(name)}

    def upload_a_guide(self, name):
        chance, lines, seen = self.chance, self.new_lines(), self.seen[name]
        guide, replace = Guide(codes(lines)), chance.random() < 0.7
        pace = Pace(chance.choice(["max", "max", 20.0]), chance.random() < 0.2)
        self.ask(
            name,
            seen,
            lambda request: request.upload(guide, pace, replace),
            lambda: self.guides_of(name) if replace else {self.lengths.get(seen)},
            lambda: self.accepted.setdefault(len(lines), name),
        )

    def play_a_listed_guide(self, name):
        if listed := self.server.keeper.listed.get(name):
            self.play(listed[0], self.seen[name], 20.0)

    def play(self, record, seen, rate):
        guide = self.server.store.guides[record.run]
        self.ask(
            record.name,
            seen,
            lambda request: request.play(guide, Pace(rate), replace=seen is not None),
            lambda: {self.lengths.get(seen)},
        )

    def remove_a_run(self, name):
        seen = self.seen[name]
        self.ask(
            name,
            seen,
            lambda request: request.remove(with_listed=seen is None),
            lambda: {self.lengths.get(seen)} if seen else self.guides_of(name),
        )

    def stop_a_run(self, name):
        async def stop(server, run):
            if not await server.control(name, "stop", run=run) and not server.store.saver.problem:
                self.stopped.add(run)

        if self.server.is_alive and (run := self.seen[name]):
            self.given_up.add(self.lengths[run])
            self.server.spawn(stop(self.server, run))

    def resume_a_run(self, name):
        self.publish(Envelope(name, "control", Control(action="resume")))

    def use_a_shell(self, name):
        """A command takes or clears whatever it finds under the name when it connects."""
        chance = self.chance
        if chance.random() < 0.2:
            role, replace = self.start(Cleaner(name, timeout=1)), True
        else:
            pace = chance.choice(["max", 20.0]), chance.random() < 0.4
            replace = chance.random() < 0.7
            role = self.producer(self.new_lines(), *pace, name, replace=replace)
            if chance.random() < 0.4:
                self.after(0.6, self.stall, role)
                self.after(0.6 + 6 * chance.random(), self.release, role)
        self.shells[role] = replace

    # The faults.

    def kill_server(self, _):
        self.server.kill()
        self.after(2 * self.chance.random(), self.restart_server)

    def kill_both(self, name):
        self.kill_server(name)
        self.old_save(name)

    def stall_server(self, _):
        self.stall("server")
        self.after(8 * self.chance.random(), self.release, "server")

    def old_save(self, _):
        self.saves = self.saves[: max(1, len(self.saves) - self.chance.randrange(3))]
        self.stop_broker(self.saves[-1])
        self.after(
            self.chance.choice([1, 1, 35]) * self.chance.random(),
            self.start_broker,
            self.chance.random,
        )

    def empty_broker(self, name):
        self.saves = [{}]
        self.old_save(name)

    def fill_disk(self, _):
        self.disk_is_full = True
        self.after(3 * self.chance.random(), setattr, self, "disk_is_full", False)


def simulate(seed):
    with BusyServer(seed).running() as sim:
        sim.run(BUSY_UNTIL + 1)
        sim.run(40, until=lambda: sim.broker_is_up and not sim._stalls)
        for _ in range(5):
            sim.run(3)
            for name in NAMES:
                sim.resume_a_run(name)
        sim.run(10, until=lambda: not sim.server.writers.jobs)
        check(sim)
    return sim


def check(sim):
    for asked in sim.requests:
        assert not (asked.outcome == "refused" and asked.has_written), "a refused request happened"
    late = {name: sim.late_view(name) for name in NAMES}
    for name, view in late.items():
        ours = sim.server.view(name)
        assert ours.state == view.state, "server and broker differ"
        assert (ours.result and ours.result.run) == (view.result and view.result.run)

    sim.restart_server()  # so that only what is in the folder counts
    sim.run(2)
    current = [view.state.rounds for view in late.values() if view.state]
    for length in sorted(sim.accepted.keys() - sim.given_up, key=lambda each: each not in current):
        check_guide(sim, sim.accepted[length], sim.guides[length])


def check_guide(sim, name, lines):
    """An accepted guide has its result on the broker, or is listed and gives that result."""
    view = sim.server.view(name)
    if not (view.state and view.state.rounds == len(lines)):
        listed = {each.guide.rounds: each for each in sim.server.keeper.listed.get(name, [])}
        assert len(lines) in listed, f"the guide of {len(lines)} rounds got a 202, and is lost"
        sim.events["listed"] += 1
        sim.play(listed[len(lines)], view.state and view.state.run, "max")
        sim.run(5)
    assert view.result, f"the guide of {len(lines)} rounds got a 202, but was not resumed"
    assert_exact(view.result.model_dump(), lines)
    assert sim.stored_log(name) == (codes(lines), {view.result.run}), "the log is not whole"


@pytest.mark.parametrize("part", range(PARTS))
def test_no_accepted_guide_is_lost_and_no_name_is_changed_unasked(part):
    events = Counter()
    for sim in each_seed(simulate, part, PARTS):
        events += sim.events
    assert events.keys() >= {*USERS, *FAULTS, "done", "unsure", "refused", "resumed", "listed"}


@pytest.mark.parametrize(
    ("decision", "mistake", "failure"),
    [("list", "delete", "is lost"), ("resume", "keep", "was not resumed")],
)
def test_it_fails_with_a_wrong_decision(monkeypatch, decision, mistake, failure):
    def decide(record, view):
        right = decisions.decide(record, view)
        return mistake if right == decision else right

    monkeypatch.setattr(keeper, "decide", decide)
    with pytest.raises(AssertionError, match=failure):
        all(map(simulate, range(300)))

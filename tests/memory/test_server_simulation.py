"""The web server's logic under seeded users and faults."""

import math
import random
from collections import Counter

import pytest
from fault_injection import random_replay
from oracle import assert_exact, codes, random_lines
from simulated_server import ServerSimulation
from simulation import each_seed

from rps_core.errors import RpsError, Unconfirmed
from rps_core.protocol.messages import Control, State
from rps_core.protocol.topics import Envelope
from rps_simulator.cleaner import Cleaner
from rps_simulator.guide import Guide
from rps_web.records import guide_id

pytestmark = pytest.mark.slow
PARTS = 2
NAMES = "ann", "bob"
BUSY_UNTIL = 20.0  # simulated seconds
USERS = [*["upload_a_guide"] * 5, "remove_a_run", "stop_a_run", "resume_a_run", "use_a_shell"]
FAULTS = ["kill_server", "kill_both", "stall_server", "old_save", "empty_broker", "fill_disk"]


class BusyServer(ServerSimulation):
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.shells, self.acted = [], set()  # commands, and those that have published
        super().__init__(random_replay(chance, lambda: False))
        self.events = Counter()
        self.seen = dict.fromkeys(NAMES)  # the run on each user's screen
        self.accepted = {}  # the name and lines of each run that got a 202
        self.given_up = set()  # the runs that a user has stopped, replaced or removed
        self.removed_at, self.shell_at = {}, {}  # by name: until when either may have acted
        self.shown = {}  # when each run's result was first shown
        self.refused_guides = set()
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
        async def poll(server):
            views = {name: server.view(name) for name in NAMES}
            seen = {name: view.state and view.state.run for name, view in views.items()}
            results = [view.result for view in views.values() if view.result]
            await server.before_response()
            self.seen = seen
            for result in results if not server.store.saver.problem else ():
                self.shown.setdefault(result.run, self.now)

        if self.server.is_alive:
            self.server.spawn(poll(self.server))

    # The users.

    def ask(self, name, request, on_answer):
        """A request with no answer, because the server was killed, may have been carried out."""
        seen, server = self.seen[name], self.server

        async def wait_for_answer():
            answer = Unconfirmed()
            try:
                answer = await request(seen)
            finally:
                is_done = not isinstance(answer, RpsError)
                outcome = (
                    "done"
                    if is_done
                    else "unsure"
                    if isinstance(answer, Unconfirmed)
                    else "refused"
                )
                self.events[outcome] += 1
                self.given_up |= set() if outcome == "refused" else {seen}
                on_answer(outcome, answer)

        if server.is_alive:
            server.spawn(wait_for_answer())

    def new_lines(self):
        """Each guide has a length of its own."""
        self.events["guides"] += 1
        return random_lines(
            self.chance.choice([0, 30, 60]) + self.events["guides"], self.events["guides"]
        )

    def upload_a_guide(self, name):
        chance, lines = self.chance, self.new_lines()
        pace = chance.choice(["max", "max", 20.0]), chance.random() < 0.2
        replace = chance.random() < 0.8

        def on_answer(outcome, answer):
            if outcome == "done":
                self.accepted[answer] = name, lines
            elif outcome == "refused":
                self.refused_guides.add(guide_id(Guide(codes(lines))))

        self.ask(name, lambda seen: self.upload(name, lines, seen, *pace, replace), on_answer)

    def remove_a_run(self, name):
        def on_answer(outcome, answer):
            if outcome != "refused":
                self.removed_at[name] = self.now

        self.ask(name, lambda seen: self.remove(name, seen), on_answer)

    def stop_a_run(self, name):
        if self.server.is_alive and self.seen[name]:
            self.given_up.add(self.seen[name])
            self.server.spawn(self.server.control(name, "stop", run=self.seen[name]))

    def resume_a_run(self, name):
        self.publish(Envelope(name, "control", Control(action="resume")))

    def use_a_shell(self, name):
        """A command takes or clears whatever it finds under the name when it connects."""
        chance = self.chance
        if chance.random() < 0.2:
            role = self.start(Cleaner(name, timeout=1))
        else:
            pace = chance.choice(["max", 20.0]), chance.random() < 0.4
            role = self.producer(self.new_lines(), *pace, name, replace=chance.random() < 0.7)
            if chance.random() < 0.4:
                self.after(0.6, self.stall, role)
                self.after(0.6 + 6 * chance.random(), self.release, role)
        self.shells.append(role)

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

    def _send(self, role, effects):
        if role in self.shells and role not in self.acted and Envelope in map(type, effects):
            self.acted.add(role)
            self.shell_at[role.name] = self.now
        super()._send(role, effects)


def simulate(seed):
    with BusyServer(seed).running() as sim:
        sim.run(BUSY_UNTIL + 1)
        sim.run(40, until=lambda: sim.broker_is_up and not sim._stalls)
        for _ in range(4):
            sim.run(3)
            for name in NAMES:
                sim.resume_a_run(name)
        sim.run(10, until=lambda: not sim.server.keeper.jobs)
        check(sim)
    return sim


def check(sim):
    states = [each.message for each in sim.published if isinstance(each.message, State)]
    assert not sim.refused_guides & set(map(guide_id, states)), "a refused guide was played"
    began_at = {}
    for state in states:
        began_at.setdefault(state.run, state.started_at - sim.clock()() + sim.now)
    late = {name: sim.late_view(name) for name in NAMES}
    for name, view in late.items():
        ours = sim.server.view(name)
        assert (ours.state, ours.result) == (view.state, view.result), "server and broker differ"
    for run, (name, lines) in sim.accepted.items():
        view = late[name]
        if sim.shell_at.get(name, -math.inf) > began_at[run] - 0.1:
            continue
        if run not in sim.given_up:
            assert getattr(view.result, "run", None) == run, f"{run} got a 202, but no result"
            assert_exact(view.result.model_dump(), lines)
            assert sim.stored_log(name) == (codes(lines), {run}), "the log is not whole"
        if run in sim.shown and sim.removed_at.get(name, -math.inf) < began_at[run]:
            last = getattr(view.last_result, "run", None)
            assert began_at.get(last, 0) >= began_at[run], f"the result of {run} is lost"


@pytest.mark.parametrize("part", range(PARTS))
def test_no_accepted_guide_and_no_shown_result_is_lost(part):
    events = Counter()
    for sim in each_seed(simulate, part, PARTS):
        events += sim.events
    assert events.keys() >= {*USERS, *FAULTS, "done", "unsure", "refused"}

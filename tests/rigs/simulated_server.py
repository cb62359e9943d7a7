"""The web server's logic on the in-memory network: its real keeper, requests and SQLite file."""

import asyncio
import math
import sqlite3
from contextlib import contextmanager, suppress

from oracle import codes
from simulation import Simulation

from rps_core.errors import RpsError, Unconfirmed
from rps_core.protocol.messages import Control
from rps_core.storage import NotSaved, StorageError, open_database
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.viewer import Viewer
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_web.keeper import Keeper
from rps_web.migrations import GUIDES_FILE
from rps_web.records import RecordStore
from rps_web.requests import ANSWER_WITHIN, Request
from rps_web.writers import Writers

DISK_DELAY = 0.02  # seconds for each transaction


class SimulatedLoop(asyncio.AbstractEventLoop):
    """Runs coroutines on the network's agenda and clock."""

    def __init__(self, network):
        self._network, self.errors = network, []

    def time(self):
        return self._network.now

    def call_at(self, when, callback, *arguments, context=None):
        handle = asyncio.Handle(callback, arguments, self, context)
        self._network.after(max(0, when - self.time()), lambda: handle.cancelled() or handle._run())
        return handle

    def call_later(self, delay, *call, context=None):
        return self.call_at(self.time() + delay, *call, context=context)

    def call_soon(self, *call, context=None):
        return self.call_later(0, *call, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, work, name=None):
        return asyncio.Task(work, loop=self)

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        self.errors.append(context.get("exception") or AssertionError(context))


class Server:
    """One process of the server. A kill leaves only what was committed to the file.

    It also stands in for the keeper's `Link` and for the store's `Database`.
    """

    def __init__(self, sim):
        self._sim, self.is_alive = sim, True
        self._tasks, self.roles = set(), {}
        self.store = RecordStore(self, "rps")
        self.store.read(sim.file)
        self.writers = Writers(self._run_role, self.spawn, None, sim.new_id, sim.clock())
        self.keeper = Keeper(None, self.store, self.writers)
        self.spawn(self._keep_saving())
        self._start(self.keeper)

    def spawn(self, work):
        self._tasks.add(task := self._sim.loop.create_task(work))
        task.add_done_callback(self._on_done)
        return task

    def kill(self):
        self.is_alive = False
        for role in self.roles:
            self._sim.kill(role)
        for task in self._tasks:
            task.cancel()

    async def run(self, function):
        """As `Database.run`."""
        await asyncio.sleep(DISK_DELAY)
        if not self.is_alive or self._sim.disk_is_full:
            raise StorageError("the disk is full")
        with self._sim.file:
            return function(self._sim.file)

    async def wait_until(self, condition, timeout=math.inf):
        deadline = self._sim.now + timeout
        while not condition() and self._sim.now < deadline:
            await asyncio.sleep(0.02)
        return bool(condition())

    @property
    def saving_problem(self):
        return (
            "the disk is full" if self._sim.replay.sends_marker and self._sim.disk_is_full else None
        )

    async def confirm_saved(self, what, timeout):
        if not self._sim.replay.sends_marker:
            return
        if self.keeper not in self._sim.connected:
            raise Unconfirmed(what)
        if self.saving_problem:
            raise NotSaved(what)
        self._sim.save_broker()

    def view(self, name):
        return self.keeper.track(name, self._sim.now)

    async def request(self, name, seen, action):
        """Do as a route does. Return the answer, which is an error if it failed."""
        deadline = self._sim.now + ANSWER_WITHIN
        await self.wait_until(lambda: self.view(name) and self.keeper.knows(name), ANSWER_WITHIN)
        try:
            request = Request(self.keeper, self, name, seen, lambda: deadline - self._sim.now)
            answer = await action(request)
        except RpsError as error:
            answer = error
        await self.before_response()
        return answer

    async def control(self, name, action, **more):
        pending = PendingControl(name, Control(action=action, **more), self._sim.now)
        pending.control = pending.control.model_copy(update={"id": self._sim.new_id()})
        self.keeper.order(pending)
        await self.wait_until(lambda: pending.done)
        await self.before_response()
        return pending.error

    async def before_response(self):
        with suppress(StorageError):
            await self.store.saver.save()

    async def _keep_saving(self):
        with suppress(StorageError):
            async with self.store.saver.in_background():
                await self._sim.loop.create_future()

    async def _run_role(self, name, role):
        self._start(role)
        try:
            await self.wait_until(lambda: role.done)
        finally:
            self._sim.kill(role)
        if role.error:
            raise role.error

    def _start(self, role):
        self.roles[role] = None
        self._sim.start(role, connect=False)
        self._sim.after(0.001, self._sim.connect, role)

    def _on_done(self, task):
        self._tasks.remove(task)
        if not task.cancelled() and task.exception():
            self._sim.loop.errors.append(task.exception())


class ServerSimulation(Simulation):
    """Use it within `running`. A link is "server", for all of the server's, or a single role."""

    def __init__(self, replay=None, file=None):
        self.server, self.disk_is_full = None, False
        super().__init__(replay=replay)
        self.loop, self.new_id = SimulatedLoop(self), self._ids.__next__
        self.file: sqlite3.Connection = file or open_database(None, GUIDES_FILE)

    @contextmanager
    def running(self):
        asyncio._set_running_loop(self.loop)
        try:
            self.restart_server()
            yield self
        finally:
            self.server.kill()
            self.run(0.1)
            asyncio._set_running_loop(None)
            self.file.close()
        for error in self.loop.errors:
            raise error

    def restart_server(self):
        if self.server:
            self.server.kill()
        self.server = Server(self)

    def complete(self, work):
        task = self.server.spawn(work)
        assert self.run(ANSWER_WITHIN + 0.5, until=task.done), "there was no answer in time"
        return task.result()

    def upload(self, name, lines, seen=None, rate="max", paused=False, replace=False):
        guide, pace = Guide(codes(lines)), Pace(rate, paused)
        return self.server.request(name, seen, lambda request: request.upload(guide, pace, replace))

    def remove(self, name, seen):
        return self.server.request(name, seen, lambda request: request.remove(seen is None))

    def play_listed(self, record, seen=None):
        guide, replace = self.server.store.guides[record.run], seen is not None
        return self.server.request(record.name, seen, lambda it: it.play(guide, Pace(), replace))

    def late_view(self, name):
        """What a command that starts now shows."""
        viewer = Viewer(name)
        view = viewer.track(name, self.now)
        self.start(viewer)
        self.run(2.5)
        self.kill(viewer)
        return view

    def link_of(self, role):
        return "server" if self.server and role in self.server.roles else role

    def save_broker(self):
        """The embedded broker calls this when it is asked to save."""

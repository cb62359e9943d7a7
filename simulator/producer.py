"""The producer: it takes a tournament's name, and plays a guide until there is a result.

It publishes each round once, and repeats its `state` as a heartbeat. The scorers acknowledge with
their scores, which limit how far ahead it sends. It never resends a round: it keeps a log on the
broker, from which anyone who missed one catches up.

The producer is always in one stage, which handles the events:

    Acquiring  waits for the lease on the name, then resumes the old run or starts a new one
    Run        plays the guide, checks the scores, writes the log, and waits for the result
    Resting    in a loop, holds the name between two runs

This class handles only what is the same in every stage: the link, the lease and the timeout.
"""

import secrets
import time
from collections.abc import Callable, Sequence

from rps_core.errors import RpsError
from rps_core.messages import Result, State
from rps_core.role import Connection, Effect, Event, Role
from rps_core.timing import HEARTBEAT, WINDOW
from rps_core.topics import SCORE_CHANNELS, Envelope
from simulator.controls import Controls
from simulator.guide import Guide
from simulator.heartbeat import Heartbeat
from simulator.idle_stages import Acquiring, Resting
from simulator.lease import Lease
from simulator.pace import Pace
from simulator.run import Run
from simulator.stage import Context, Stage
from simulator.watchdog import Watchdog


def random_id() -> str:
    return f"r{secrets.token_hex(6)}"  # the letter keeps a spreadsheet from reading a number


class Producer(Role):
    """When it is `done`, `ending` holds the result or the reason why there is none."""

    def __init__(
        self,
        guide: Guide,
        name: str,
        pace: Pace,
        *,
        timeout: float,
        loop: bool = False,
        window: Callable[[], int] = lambda: WINDOW,
        new_id: Callable[[], str] = random_id,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__("producer", ["state", *SCORE_CHANNELS, "result", "control"])
        self.id, self.name = new_id(), name
        self.ending: Result | RpsError | None = None
        self._lease, self._watchdog, self._pace = Lease(name, self.id), Watchdog(timeout), pace
        controls = Controls(self.id, pace)
        self._heartbeat = Heartbeat(self._lease, controls, loop, wall_clock)
        self._context = Context(
            name=name,
            guide=guide,
            lease=self._lease,
            controls=controls,
            heartbeat=self._heartbeat,
            watchdog=self._watchdog,
            junk=self.junk,
            window=window,
            new_id=new_id,
            wall_clock=wall_clock,
        )
        self._stage: Stage = Acquiring(self._context)

    @property
    def state(self) -> State | None:
        """The state that it published last."""
        return self._heartbeat.state

    @property
    def loop(self) -> bool:
        return self._heartbeat.loop

    @loop.setter
    def loop(self, loop: bool) -> None:
        self._heartbeat.loop = loop

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        self._stage.advance_clock(now)
        match event:
            case Connection():  # even when it is done, because `play_again` may follow
                self._on_connection(event, now)
            case Envelope(message=State() as state) if not self.done:
                self._lease.on_state(state, event.stored)
                if self._lease.status == "lost":  # publish nothing: the topics are the other's
                    self.done, self.ending = True, self._lease.error
        if self.done:
            return []
        out = self._stage.receive(event, now)
        self._copy_ending()
        return out

    def tick(self, now: float) -> Sequence[Effect]:
        if self.done:
            return []
        self._heartbeat.read_clock(now)
        self._stage.advance_clock(now)
        self.wake_at = now + min(HEARTBEAT, self._watchdog.timeout)
        out: Sequence[Effect] = []
        if self._watchdog.expired:
            out = self._stage.give_up()
        elif not self._watchdog.outage:
            self._stage = self._stage.next_stage(now)
            out = self._stage.tick(now)
            self.wake_at = min(self.wake_at, self._stage.wake_at)
        self._copy_ending()
        return out

    def stop(self, reason: str) -> list[Envelope]:
        """End the run early, for good. Return the last messages to publish."""
        if self.done:
            return []
        out = self._stage.stop(reason)
        self._copy_ending()
        return out

    def play_again(self, now: float) -> None:
        """After a result, start a new run following a short rest."""
        assert isinstance(self._stage, Run)
        self.done, self.ending = False, None
        self._stage = Resting(self._context, self._stage.stream, now)

    def _on_connection(self, connection: Connection, now: float) -> None:
        self._watchdog.outage = connection.reason
        self._pace.restart(now)
        self._heartbeat.send_by(now)
        if connection.up:
            self._lease.start_listening(now)

    def _copy_ending(self) -> None:
        if self._stage.ending is not None:
            self.done, self.ending = True, self._stage.ending

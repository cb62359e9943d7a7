"""A producer's stages without a run in progress: before the first run, and between two."""

import logging

from rps_core.errors import RpsError, Unfinished
from rps_core.messages import Control, Result, State
from rps_core.role import Event
from rps_core.topics import Envelope
from simulator.run import STOPPED_BY_CONTROL, Run
from simulator.stage import Context, Stage
from simulator.stream import Stream

INTERMISSION = 3.0  # seconds for which a result stays current between the runs of a loop

log = logging.getLogger("rps")


class Acquiring(Stage):
    """Waits for the lease on the name. It publishes nothing, and ignores controls."""

    def next_stage(self, now: float) -> Stage:
        context = self.context
        if not context.lease.acquire(now, context.wall_clock()):
            return self
        old = context.lease.old_state
        if old and self._can_resume(old):
            log.info("resuming run %s at round %s", old.run, f"{old.sent:,}")
            context.controls.pace.paused |= old.phase == "paused"
            sent = min(old.sent, len(context.guide))
            return Run(context, Stream(context.guide, old.run, sent, old.elapsed))
        return Run(context, Stream(context.guide, context.new_id()), old.sent if old else 0)

    def receive(self, event: Event, now: float) -> list[Envelope]:
        match event:
            case Envelope(message=Result() as result):
                self.context.last_result = result
        return []

    def tick(self, now: float) -> list[Envelope]:
        self.wake_at = self.context.lease.free_at
        return []

    def stop(self, reason: str) -> list[Envelope]:
        self.ending = Unfinished(reason)
        return []

    def give_up(self) -> list[Envelope]:
        self.ending = self.context.watchdog.error()
        return []

    def _can_resume(self, old: State) -> bool:
        """Whether the run on the broker is an unfinished run of this guide."""
        guide, result = self.context.guide, self.context.last_result
        is_same_guide = (old.rounds, old.checksum) == (len(guide), guide.checksum(len(guide)))
        has_result = result is not None and result.run == old.run
        return is_same_guide and not old.final and not has_result


class Resting(Stage):
    """Between the runs of a loop. It repeats the finished state, which keeps the lease."""

    def __init__(self, context: Context, finished: Stream, now: float) -> None:
        super().__init__(context)
        self._finished, self._until = finished, now + INTERMISSION
        self._idle = Stream(context.guide, finished.run)  # a step or skip counts from round 0
        context.controls.pace.cancel_skip()

    def next_stage(self, now: float) -> Stage:
        if now < self._until:
            return self
        context = self.context
        return Run(context, Stream(context.guide, context.new_id()), self._finished.sent)

    def receive(self, event: Event, now: float) -> list[Envelope]:
        heartbeat = self.context.heartbeat
        match event:
            case Envelope(message=Control() as control, stored=False):
                if self.context.controls.accept(
                    control, self._idle, now, heartbeat.read_clock(now)
                ):
                    heartbeat.send_by(now)
                    return (
                        self.stop(STOPPED_BY_CONTROL)
                        if control.action == "stop"
                        else self.tick(now)
                    )
        return []

    def tick(self, now: float) -> list[Envelope]:
        heartbeat = self.context.heartbeat
        out = self._state() if heartbeat.take_if_due("finished", True, now) else []
        self.wake_at = min(self._until, heartbeat.due_at)
        return out

    def stop(self, reason: str) -> list[Envelope]:
        return self._end_loop(Unfinished(reason))

    def give_up(self) -> list[Envelope]:
        return self._end_loop(self.context.watchdog.error())

    def _end_loop(self, error: RpsError) -> list[Envelope]:
        """The last run stays finished."""
        self.ending, self.context.heartbeat.loop = error, False
        return self._state()

    def _state(self) -> list[Envelope]:
        state = self.context.heartbeat.next_state(self._finished, "finished")
        return [Envelope(self.context.name, "state", state)]

"""A producer that carries one run on, and never replaces another."""

from collections.abc import Callable, Sequence

from rps_core.errors import Unfinished
from rps_core.messages import Result, State
from rps_core.role import Effect, Event
from rps_core.timing import DEFAULT_TIMEOUT
from rps_core.topics import Envelope
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.producer import Producer, random_id


class ResumingProducer(Producer):
    """Resumes the run that `left` describes, at its pace.

    A producer waits for its lease before it plays. If the run ends, is replaced or is cleared in
    that time, a plain producer would start a new run. This one leaves without publishing.
    """

    def __init__(self, guide: Guide, name: str, left: State, window: Callable[[], int]) -> None:
        pace = Pace(left.rate, left.phase == "paused", left.skip_to)
        # The first id is the producer's. The second is for the run, if the broker has lost it.
        new_id = iter([random_id(), left.run]).__next__
        super().__init__(guide, name, pace, timeout=DEFAULT_TIMEOUT, window=window, new_id=new_id)
        self._left = left

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        if self.state is None and self._ends_the_run(event):
            self.done, self.ending = True, Unfinished(f"run {self._left.run} needs no resuming")
        return super().receive(event, now)

    def _ends_the_run(self, event: Event) -> bool:
        match event:
            case Envelope(message=Result(run=run)):
                return run == self._left.run
            case Envelope(message=State() as state) if state.run == self._left.run:
                return state.final
            case Envelope(message=State() as state):
                return state.sent_at >= self._left.started_at
            case Envelope(channel="state", message=None):
                return True
        return False

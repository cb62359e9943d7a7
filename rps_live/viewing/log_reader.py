"""Reads one run's log for a viewer, and tells whether it has reached the end or never can."""

import math

from rps_core.errors import Unfinished
from rps_core.protocol.cursor import Cursor
from rps_core.protocol.messages import Page, Round, State
from rps_core.protocol.role import Fetch, Junk
from rps_core.protocol.timing import EACH_ROUND_UP_TO
from rps_core.text import printable
from rps_live.viewing.tournament_view import TournamentView


class LogReader:
    """Collects one run's rounds in `codes`, in order and verified.

    Its viewer passes it the tournament's view (`follow`), the rounds and pages that arrive
    (`take`), and the time (`tick`).
    """

    # Up to this many rounds a second, it also subscribes to `rounds`. A faster stream could flood
    # a slow link, so it is read from the pages alone.
    LISTENS_UP_TO: float = EACH_ROUND_UP_TO

    def __init__(self, name: str, state: State, junk: Junk) -> None:
        self.state = state  # the latest state of its run
        self.cursor = Cursor(name, junk)
        self.cursor.seen = state.sent
        self.codes = bytearray()  # verified rounds, in order; its owner may remove used ones
        self.displaced: str | None = None  # why the run is no longer the current one, if it is not
        self.missing = False  # the next page is not on the broker, and no producer can write it
        self.wake_at = math.inf
        self._finished = False  # whether the view has shown the run as finished

    @property
    def wants_rounds(self) -> bool:
        """Whether to listen to `rounds`: the run is slow enough, not over, and not in a skip."""
        state = self.state
        slow = state.rate != "max" and state.rate <= self.LISTENS_UP_TO
        is_skipping = state.skip_to > state.sent + 1  # a skip of one round is only a step
        return slow and not state.final and not is_skipping

    def follow(self, view: TournamentView) -> None:
        """Learn from the view how many rounds exist, or that the run is no longer current."""
        state = view.state
        if state is None or state.run != self.state.run:
            self.displaced = _why_displaced(self.state, state)
            return
        if state is not self.state:
            self.state = state
            self.cursor.seen = state.sent
        if view.phase == "finished":
            self._finished = True
            self.cursor.seen = state.rounds

    def take(self, rounds: Round | Page, now: float) -> None:
        """Add to `codes` whatever this round or page contributes, if it belongs to our run."""
        if rounds.run == self.state.run:
            self.codes += self.cursor.take(rounds, now)

    def tick(self, live: bool, now: float) -> list[Fetch]:
        """Return a fetch of missing pages, if one is due. `live` says if the producer is alive."""
        cursor = self.cursor
        self.missing = cursor.behind and cursor.fetcher.exhausted and not live
        if self.missing:
            self.wake_at = math.inf
            return []
        fetches = cursor.fetch(now)
        self.wake_at = cursor.fetcher.due_at if cursor.behind else math.inf
        return fetches

    def is_complete(self) -> bool:
        """Whether it has the last round of a finished run. Raises `Unfinished` if it never will."""
        state = self.state
        cursor = self.cursor
        if self._finished and (cursor.round, cursor.checksum) == (state.rounds, state.checksum):
            return True
        if state.cut_short and not self._finished and cursor.round >= state.sent:
            raise Unfinished(f"the tournament {state.phase}: {printable(state.reason or '')}")
        if self.displaced or (self.missing and (self._finished or state.final)):
            raise self.shortfall()
        if cursor.round >= state.rounds and cursor.checksum != state.checksum:
            raise Unfinished(f"the log on the broker is not that of run {state.run}")
        return False

    def shortfall(self) -> Unfinished:
        """Return the error that says why the log could not be read to its end."""
        run = self.state.run
        rounds_read = self.cursor.round
        if rounds_read == 0 and not self.displaced:
            why = "it was lost or never written, or this client may not read log/+"
            return Unfinished(f"run {run} has no log on the broker: {why}")
        why = self.displaced or "the rest of its log is not on the broker"
        return Unfinished(f"run {run}, after {rounds_read:,} of its rounds: {why}")


def _why_displaced(old: State, new: State | None) -> str:
    """Say why the run of the `old` state is no longer current, given the state that followed."""
    if new is None:
        return "it was cleared"
    if new.sent_at > old.sent_at:
        return "a newer run has displaced it"
    # The other run looks older: the broker has restored an old save, or its producer's clock lags.
    return f"the broker now holds another run, {new.run}"

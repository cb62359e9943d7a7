"""A viewer's cursor in one run's log, and whether it has reached the end or never can."""

import math

from rps_core.errors import Unfinished
from rps_core.protocol.cursor import Cursor
from rps_core.protocol.messages import Page, Round, State
from rps_core.protocol.role import Fetch, Junk
from rps_core.protocol.timing import EACH_ROUND_UP_TO
from rps_core.text import printable
from rps_live.viewing.tournament_view import TournamentView


class LogReader:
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
        self._finished = False

    @property
    def wants_rounds(self) -> bool:
        state = self.state
        slow = state.rate != "max" and state.rate <= self.LISTENS_UP_TO
        return slow and not state.final and state.skip_to <= state.sent + 1

    def follow(self, view: TournamentView) -> None:
        state = view.state
        if state is None or state.run != self.state.run:
            self.displaced = _displacement(self.state, state)
            return
        if state is not self.state:
            self.state, self.cursor.seen = state, state.sent
        if view.phase == "finished":
            self._finished, self.cursor.seen = True, state.rounds

    def take(self, rounds: Round | Page, now: float) -> None:
        if rounds.run == self.state.run:
            self.codes += self.cursor.take(rounds, now)

    def tick(self, live: bool, now: float) -> list[Fetch]:
        cursor = self.cursor
        self.missing = cursor.behind and cursor.fetcher.exhausted and not live
        fetches = [] if self.missing else cursor.fetch(now)
        self.wake_at = cursor.fetcher.due_at if cursor.behind and not self.missing else math.inf
        return fetches

    def is_complete(self) -> bool:
        """Whether it has the last round of a finished run. Raises `Unfinished` if it never will."""
        state, cursor = self.state, self.cursor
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
        """The error for a log that it could not read to the end."""
        run, number = self.state.run, self.cursor.round
        if not (number or self.displaced):
            why = "it was lost or never written, or this client may not read log/+"
            return Unfinished(f"run {run} has no log on the broker: {why}")
        why = self.displaced or "the rest of its log is not on the broker"
        return Unfinished(f"run {run}, after {number:,} of its rounds: {why}")


def _displacement(old: State, new: State | None) -> str:
    if new is None:
        return "it was cleared"
    if new.sent_at > old.sent_at:
        return "a newer run has displaced it"
    return f"the broker now holds another run, {new.run}"  # from an old save, or a slower clock

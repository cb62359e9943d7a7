"""A viewer's place in one run's log, and whether it has come to the end."""

import math

from rps_core.cursor import Cursor
from rps_core.errors import Unfinished
from rps_core.junk import Junk
from rps_core.messages import Page, Round, State
from rps_core.role import Fetch
from rps_core.text import printable
from rps_core.timing import EACH_ROUND_UP_TO
from rps_live.tournament_view import TournamentView


class LogReader:
    # A faster stream could flood the link, so that is read from the pages alone.
    LISTENS_UP_TO: float = EACH_ROUND_UP_TO

    def __init__(self, name: str, state: State, junk: Junk) -> None:
        self.state = state  # the last of its run
        self.cursor = Cursor(name, junk)
        self.cursor.seen = state.sent
        self.codes = bytearray()  # checked and in order; its owner may take them away
        self.displaced: str | None = None  # how, once the run is no longer the current one
        self.missing = False  # the next page is not on the broker, and nobody is left to write it
        self.wake_at = math.inf
        self._finished = False

    @property
    def wants_rounds(self) -> bool:
        state = self.state
        slow = state.rate != "max" and state.rate <= self.LISTENS_UP_TO
        return slow and not state.final and state.skip_to <= state.sent + 1

    def follow(self, standing: TournamentView) -> None:
        state = standing.state
        if state is None or state.run != self.state.run:
            self.displaced = "a newer run has displaced it" if state else "it was cleared"
            return
        if state is not self.state:
            self.state, self.cursor.seen = state, state.sent
        if standing.phase == "finished":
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
        """Whether it has a finished run's last round. It raises if it never will."""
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
        run, number = self.state.run, self.cursor.round
        if not (number or self.displaced):
            why = "0.1.0 kept none, and a broker may lose or withhold one"
            return Unfinished(f"run {run} has no log: {why}")
        why = self.displaced or "the rest of its log is not on the broker"
        return Unfinished(f"run {run}, after {number:,} of its rounds: {why}")

"""The scorer, for either interpretation: keeps a tally for each run, and publishes its score."""

import math
import time
from collections.abc import Callable, Sequence

from consumers.runs import FORGET_AFTER, Runs
from consumers.tally import Tally
from rps_core.cursor import Cursor
from rps_core.messages import Page, Round, Score, State
from rps_core.role import Connection, Effect, Event, Fetched, Role
from rps_core.rules import Interpretation
from rps_core.timing import EACH_ROUND_UP_TO, SILENCE, WINDOW
from rps_core.topics import Envelope

MERGE_ROUNDS = WINDOW // 4  # a merged update holds at most this many, so that the window stays open
MERGE_SECONDS = 0.05  # and waits at most this long


class Scorer(Role):
    def __init__(
        self,
        interpretation: Interpretation,
        announce: Callable[[str, Score], None] = lambda name, score: None,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """`announce` is called with a tournament's name and last score when it finishes."""
        self._channel = f"score/{interpretation}"
        super().__init__(interpretation, [self._channel, "state", "rounds"])
        self.runs = Runs(lambda name: Tally(Cursor(name, self.junk)))
        self._interpretation = interpretation
        self._announce, self._wall_clock = announce, wall_clock
        self._merging: dict[tuple[str, str], Tally] = {}
        self._behind: dict[tuple[str, str], Tally] = {}
        self._merge_at = 0.0

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case (
                Envelope(message=Round() as rounds, stored=False)
                | Envelope(message=Page() as rounds)
            ):
                return self._hear_rounds(event, rounds, now)
            case Envelope(message=State() as state):
                return self._hear_state(event, state, now)
            case Envelope(message=Score() as score):
                self._hear_score(event.name, score, now)
            case Connection() | Fetched():
                for tally in self._behind.values():
                    tally.cursor.follow_link(event, now)
        return []

    def tick(self, now: float) -> Sequence[Effect]:
        out: list[Effect] = []
        if now >= self._merge_at:
            self._merge_at = now + FORGET_AFTER / 2
            self.runs.forget_below(now - FORGET_AFTER)
            out += [self._publish(*key, tally) for key, tally in list(self._merging.items())]
        self.wake_at = self._merge_at
        for key, tally in list(self._behind.items()):
            cursor = tally.cursor
            if cursor.behind and tally.state and now - tally.heard_at < SILENCE:
                out += cursor.fetch(now)
                self.wake_at = min(self.wake_at, cursor.fetcher.due_at)
            elif not cursor.fetcher.pending:
                del self._behind[key]  # the next heartbeat brings it back if need be
        return out

    def _hear_state(self, envelope: Envelope, state: State, now: float) -> list[Envelope]:
        tally = self.runs.touch(envelope.name, state.run, now)
        if state.phase == "finished" and tally.state and tally.cursor.round == state.rounds:
            self._announce(envelope.name, tally.score(state.run, self._interpretation))
        if not tally.hear(state, envelope.stored):
            return []
        tally.cursor.seen = state.sent
        return [self._publish(envelope.name, state.run, tally)]

    def _hear_score(self, name: str, score: Score, now: float) -> None:
        tally = self.runs.touch(name, score.run, now)
        if tally.cursor.round < score.round <= (tally.state.rounds if tally.state else math.inf):
            tally.adopt(score)
            if tally.state:  # our own, older score may have replaced it on the broker
                self._merge(name, score.run, tally, now)

    def _hear_rounds(self, envelope: Envelope, rounds: Round | Page, now: float) -> list[Envelope]:
        name, run = envelope.name, rounds.run
        tally = self.runs.get((name, run))
        if isinstance(rounds, Round) and (tally is None or tally.ended_by):
            self.junk.note(f"{name}/rounds", f"run {run} is not playing", now)
        if tally is None or tally.state is None:
            return []  # if we have just started, the next heartbeat brings us in
        was_behind = tally.cursor.behind
        if taken := tally.cursor.take(rounds, now):
            tally.unpublished += taken
            if isinstance(rounds, Round):
                tally.latencies.add(self._wall_clock() - rounds.sent_at)
            if _is_due(tally, tally.state):
                return [self._publish(name, run, tally)]
            self._merge(name, run, tally, now)
        return [self._publish(name, run, tally)] if tally.cursor.behind and not was_behind else []

    def _merge(self, name: str, run: str, tally: Tally, now: float) -> None:
        self._merging[name, run] = tally
        self._merge_at = min(self._merge_at, now + MERGE_SECONDS)

    def _publish(self, name: str, run: str, tally: Tally) -> Envelope:
        self._merging.pop((name, run), None)
        if tally.cursor.behind:
            self._behind[name, run] = tally
        return Envelope(name, self._channel, tally.score(run, self._interpretation))


def _is_due(tally: Tally, state: State) -> bool:
    """Whether the rounds just taken get a score at once, rather than a merged one later."""
    number = tally.cursor.round
    if tally.cursor.behind:
        return False
    if number in (state.rounds, state.skip_to) or len(tally.unpublished) >= MERGE_ROUNDS:
        return True
    return state.rate != "max" and state.rate <= EACH_ROUND_UP_TO and number > state.skip_to

"""What a viewer knows of one tournament: the current run only, and never going backwards."""

from collections import deque
from typing import Literal

from rps_core.bounded_dict import BoundedDict
from rps_core.messages import ROLES, Phase, Result, RoleName, Score, State, Status
from rps_core.rules import INTERPRETATIONS, Interpretation, Totals
from rps_core.timing import SILENCE
from rps_core.topics import Envelope

RECENT = 5  # scores kept for showing the last rounds
PRODUCERS = 16  # whose states it can tell from repeats; beyond this, the oldest is forgotten

Presence = Literal["unheard", "live", "gone"]


class _Run:
    def __init__(self, run: str | None) -> None:
        self.run = run
        self.scores = {each: deque[Score](maxlen=RECENT) for each in INTERPRETATIONS}
        self.result: Result | None = None


class TournamentView:
    def __init__(self, now: float = 0.0) -> None:
        self.state: State | None = None
        self.presence: Presence = "unheard"  # of the producer; only its heartbeats count
        self.heard_at = now  # the last of them, or when listening began
        self.beats: deque[State] = deque(maxlen=5)  # the last few at the current pace
        self._current = _Run(None)
        self._other = _Run(None)  # its state may be yet to come: stored messages have no order
        self._previous: Result | None = None
        self._passed_over: str | None = None
        self._newest = BoundedDict[str, float](PRODUCERS, lambda producer, sent_at: sent_at)
        self._online: dict[tuple[str, RoleName], bool] = {}

    def apply(self, envelope: Envelope, now: float = 0.0) -> None:
        match message := envelope.message:
            case State():
                self._hear(message, envelope.stored, now)
            case Result() | None if envelope.channel == "previous":
                self._previous = message
            case Result():
                run = self._find(message.run)
                run.result = run.result or message
            case Score():
                scores = self._find(message.run).scores[message.interpretation]
                if not scores or message.round > scores[-1].round:
                    scores.append(message)
            case Status():
                self._online[envelope.name, message.role] = message.status == "online"
            case None if envelope.channel == "state":
                self.state, self._current, self._other = None, _Run(None), _Run(None)

    def listen(self, now: float) -> None:
        """Start to wait for a heartbeat. While the link is down, silence proves nothing."""
        self.presence, self.heard_at = "unheard", now

    def pass_time(self, now: float) -> None:
        if now - self.heard_at >= SILENCE:
            self.presence = "gone"

    def pass_over(self) -> None:
        """Count the current run as `stale`, unless it turns out to be still playing."""
        if self.state and (self.over or self.presence != "live"):
            self._passed_over = self.state.run

    def recent(self, interpretation: Interpretation) -> list[Score]:
        """The latest scores, oldest first."""
        return list(self._current.scores[interpretation])

    def score(self, interpretation: Interpretation) -> Score | None:
        scores = self._current.scores[interpretation]
        return scores[-1] if scores else None

    def totals(self, interpretation: Interpretation) -> Totals | None:
        """The result's, since the last score may have been dropped; until then the latest."""
        final: Totals | None = getattr(self.result, interpretation, None)
        return final or self.score(interpretation)

    @property
    def result(self) -> Result | None:
        return self._current.result

    @property
    def previous(self) -> Result | None:
        previous = self._previous
        return previous if previous and previous.run != self._current.run else None

    @property
    def stale(self) -> bool:
        return self.state is not None and self.state.run == self._passed_over

    @property
    def over(self) -> bool:
        return self.result is not None or (self.state is not None and self.state.final)

    @property
    def live(self) -> bool:
        """Whether a producer is playing under this name, or resting between the runs of a loop."""
        return self.presence == "live" and self.state is not None and self.state.holds_name

    @property
    def ending_is_missing(self) -> bool:
        """If the run has gone silent too, the broker may have dropped its last messages."""
        return self.state is not None and self.result is None and not self.state.cut_short

    @property
    def phase(self) -> Phase | Literal["unknown", "interrupted"]:
        if self.result:
            return "finished"
        if self.state is None:
            return "waiting"
        if self.state.final or self.presence == "live":
            return self.state.phase
        return "interrupted" if self.presence == "gone" else "unknown"

    @property
    def progress(self) -> int:
        """How many rounds both scorers have scored."""
        if self.result:
            return self.result.rounds
        heard = min(score.round if score else 0 for score in map(self.score, INTERPRETATIONS))
        return max(heard, self.state.scored) if self.state else 0

    @property
    def away(self) -> list[str]:
        """The roles that a run in progress is missing, in words."""
        if self.state is None or self.over or self.presence == "unheard":
            return []
        if self.presence == "gone":
            return [ROLES["producer"]]
        known = {role for _, role in self._online} - {"producer"}
        online = {role for (_, role), is_online in self._online.items() if is_online}
        missing = (known - online) | set(self.state.waiting_for)
        return [words for role, words in ROLES.items() if role in missing]

    def _hear(self, state: State, stored: bool, now: float) -> None:
        newest = self._newest.get(state.producer)
        if newest is not None and state.sent_at < newest:
            return  # a repeat, or what a broker restored from an old save
        self._newest.keep(state.producer, state.sent_at)
        current = self.state
        if current and current.producer != state.producer:
            # Two producers' clocks may differ, so one that seems older gets to prove itself alive.
            goes_on = newest is not None and state.sent_at > newest
            is_newer = state.sent_at > current.sent_at or goes_on or (stored and self.over)
            if self.live or not is_newer:
                return
            self.listen(now)
        if not stored and state != current:
            self._note_beat(state, now)
        self.state, self._current = state, self._find(state.run)

    def _note_beat(self, state: State, now: float) -> None:
        if not self.over:
            self._passed_over = None
        if self.beats and (self.presence != "live" or _pace(self.beats[-1]) != _pace(state)):
            self.beats.clear()
        self.beats.append(state)
        self.presence, self.heard_at = "live", now

    def _find(self, run: str) -> _Run:
        if run == self._current.run:
            return self._current
        if run != self._other.run:
            self._other = _Run(run)
        return self._other


def _pace(state: State) -> object:
    return state.run, state.phase, state.rate, state.scored < state.skip_to, state.waiting_for

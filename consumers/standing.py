"""What a viewer knows of one tournament: the current run only, and never going backwards."""

from collections import deque

from rps_core.messages import ROLES, Result, RoleName, Score, State, Status
from rps_core.rules import INTERPRETATIONS, Interpretation
from rps_core.topics import Envelope

VIEWED = ["state", "score/move", "score/outcome", "result", "status/+"]
RECENT = 5  # scores kept for showing the last rounds


class _Run:
    def __init__(self, run: str | None) -> None:
        self.run = run
        self.scores = {each: deque[Score](maxlen=RECENT) for each in INTERPRETATIONS}
        self.result: Result | None = None


class Standing:
    def __init__(self) -> None:
        self.state: State | None = None
        self._current = _Run(None)
        self._other = _Run(None)  # its state may be yet to come: stored messages have no order
        self._online: dict[tuple[str, RoleName], bool] = {}

    def apply(self, envelope: Envelope) -> None:
        match message := envelope.message:
            case State() if message.run != self._current.run:
                self.state, self._current = message, self._find(message.run)
            case State() if not (self.state and self.state.final):
                self.state = message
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

    def recent(self, interpretation: Interpretation) -> list[Score]:
        """The latest scores, oldest first."""
        return list(self._current.scores[interpretation])

    def score(self, interpretation: Interpretation) -> Score | None:
        scores = self._current.scores[interpretation]
        return scores[-1] if scores else None

    @property
    def result(self) -> Result | None:
        return self._current.result

    @property
    def over(self) -> bool:
        return self.result is not None or (self.state is not None and self.state.final)

    @property
    def ending_is_missing(self) -> bool:
        """If the run has gone silent too, the broker may have dropped its last messages."""
        return self.state is not None and self.result is None and not self.state.cut_short

    @property
    def phase(self) -> str:
        return "finished" if self.result else self.state.phase if self.state else "waiting"

    @property
    def progress(self) -> int:
        """How many rounds both scorers have scored."""
        if self.result:
            return self.result.rounds
        heard = min(score.round if score else 0 for score in map(self.score, INTERPRETATIONS))
        return max(heard, self.state.scored) if self.state else 0

    @property
    def seconds_left(self) -> float | None:
        state = self.state
        if state is None or self.over:
            return None
        left = max(0, state.rounds - max(self.progress, state.skip_to))
        if state.rate != "max":
            return left / state.rate
        return left * state.elapsed / state.scored if state.scored else None

    @property
    def away(self) -> list[str]:
        """The roles that a run in progress is missing, in words."""
        if self.state is None or self.over:
            return []
        known = {role for _, role in self._online}
        online = {role for (_, role), is_online in self._online.items() if is_online}
        missing = (known - online) | set(self.state.waiting_for)
        return [words for role, words in ROLES.items() if role in missing]

    def _find(self, run: str) -> _Run:
        if run == self._current.run:
            return self._current
        if run != self._other.run:
            self._other = _Run(run)
        return self._other

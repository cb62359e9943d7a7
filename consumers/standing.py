"""What a viewer knows of one tournament: the current run only, and never going backwards."""

from collections import deque

from rps_core.messages import ROLES, Result, RoleName, Score, State, Status
from rps_core.rules import INTERPRETATIONS, Interpretation
from rps_core.topics import Envelope

VIEWED = ["state", "score/move", "score/outcome", "result", "status/+"]
RECENT = 5  # scores kept for showing the last rounds


class Standing:
    def __init__(self) -> None:
        self.state: State | None = None
        self._result: Result | None = None
        self._scores: dict[Interpretation, deque[Score]] = {
            each: deque(maxlen=RECENT) for each in INTERPRETATIONS
        }
        self._online: dict[tuple[str, RoleName], bool] = {}

    def apply(self, envelope: Envelope) -> None:
        # Stored messages come in any order, so each is kept until the state says which run counts.
        match message := envelope.message:
            case State() if not (self._is_current(message) and self.state and self.state.final):
                self.state = message
            case Result() if self._is_current(message) or not self.result or envelope.stored:
                self._result = message
            case Score() if (
                self._is_current(message)
                or envelope.stored
                or not self.recent(message.interpretation)
            ):
                scores = self._scores[message.interpretation]
                if scores and scores[-1].run != message.run:
                    scores.clear()
                if not scores or message.round > scores[-1].round:
                    scores.append(message)
            case Status():
                self._online[envelope.name, message.role] = message.status == "online"
            case None if envelope.channel == "state":
                self.state = None

    def recent(self, interpretation: Interpretation) -> list[Score]:
        """The latest scores of the current run, oldest first."""
        return [score for score in self._scores[interpretation] if self._is_current(score)]

    def score(self, interpretation: Interpretation) -> Score | None:
        scores = self._scores[interpretation]
        return scores[-1] if scores and self._is_current(scores[-1]) else None

    @property
    def result(self) -> Result | None:
        return self._result if self._result and self._is_current(self._result) else None

    @property
    def over(self) -> bool:
        return self.result is not None or (self.state is not None and self.state.final)

    @property
    def phase(self) -> str:
        return "finished" if self.result else self.state.phase if self.state else "idle"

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

    def _is_current(self, message: State | Score | Result) -> bool:
        return self.state is not None and message.run == self.state.run

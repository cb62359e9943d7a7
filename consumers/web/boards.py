"""What the page shows of each tournament on the broker, in bounded memory."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from consumers.standing import VIEWED, Standing
from rps_core.messages import Score
from rps_core.role import CONNECTING, SILENCE, Connection, Event, Role
from rps_core.rules import INTERPRETATIONS, Interpretation
from rps_core.topics import EVERY, Envelope

POINTS = 400  # in one line of the chart, however long the guide
MOST_BOARDS = 200  # beyond this, the tournament that has been silent for longest is dropped


class Board:
    """One tournament's standing, and the history of its lead."""

    def __init__(self) -> None:
        self.standing = Standing()
        self.silent_at = math.inf  # unless another live message comes first
        self._run: str | None = None
        self._leads: dict[Interpretation, dict[int, tuple[int, int]]] = {}

    def apply(self, envelope: Envelope) -> None:
        self.standing.apply(envelope)
        state = self.standing.state
        if state is None:
            return
        if state.run != self._run:
            self._run, self._leads = state.run, {each: {} for each in INTERPRETATIONS}
        for interpretation, leads in self._leads.items():
            if (score := self.standing.score(interpretation)) and score.round <= state.rounds:
                slot = -(-score.round * POINTS // state.rounds)  # rounded up: round 0 has its own
                leads[slot] = score.round, score.total - score.opponent_total

    def view(self) -> dict[str, Any] | None:
        standing = self.standing
        if standing.state is None:
            return None
        return {
            "state": standing.state.model_dump(),
            "phase": standing.phase,
            "over": standing.over,
            "progress": standing.progress,
            "seconds_left": standing.seconds_left,
            "away": standing.away,
            "result": standing.result and standing.result.model_dump(),
            "recent": {
                each: list(map(Score.model_dump, standing.recent(each))) for each in INTERPRETATIONS
            },
            "leads": {each: list(leads.values()) for each, leads in self._leads.items()},
        }


class Boards(Role):
    """One more consumer. It only listens."""

    def __init__(self, replay: Callable[[], None]) -> None:
        """`replay` asks the broker for its stored messages again."""
        super().__init__(None, VIEWED)
        self.connection = CONNECTING
        self._replay = replay
        self._boards: OrderedDict[str, Board] = OrderedDict()
        self._shared_roles: dict[str, Envelope] = {}

    def receive(self, event: Event, now: float) -> list[Envelope]:
        if isinstance(event, Connection):
            self.connection = event
        elif event.name == EVERY:
            self._shared_roles[event.channel] = event
            for board in self._boards.values():
                board.apply(event)
        elif not event.stored:
            board = self._board(event.name)
            self._boards.move_to_end(event.name)
            board.apply(event)
            board.silent_at = now + SILENCE
            self.wake_at = min(self.wake_at, board.silent_at)
            if len(self._boards) > MOST_BOARDS:
                self._boards.popitem(last=False)
        elif event.name in self._boards or len(self._boards) < MOST_BOARDS:
            self._board(event.name).apply(event)  # a replay is no sign of life, and displaces none
        return []

    def tick(self, now: float) -> list[Envelope]:
        """Ask for a replay once for each silence: an abandoned run stays silent for ever."""
        if now >= self.wake_at:
            silent = [board for board in self._boards.values() if board.silent_at <= now]
            for board in silent:
                board.silent_at = math.inf
            if any(board.standing.ending_is_missing for board in silent):
                self._replay()
            self.wake_at = min(board.silent_at for board in self._boards.values())
        return []

    def view(self, name: str | None) -> dict[str, Any]:
        """The page's data. With no name it shows the tournament that began last."""
        states = {
            key: state for key, each in self._boards.items() if (state := each.standing.state)
        }
        name = name or max(states, key=lambda key: states[key].started_at, default=None)
        board = self._boards.get(name or "")
        return {
            "name": name,
            "broker_trouble": self.connection.reason,
            "tournaments": sorted(states),
            "board": board and board.view(),
        }

    def _board(self, name: str) -> Board:
        if name not in self._boards:
            self._boards[name] = Board()
            for envelope in self._shared_roles.values():
                self._boards[name].apply(envelope)
        return self._boards[name]

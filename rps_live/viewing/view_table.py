"""A viewer's tournaments by name, in bounded memory."""

import math
from collections import OrderedDict

from rps_core.bounded_dict import BoundedDict
from rps_core.protocol.messages import State
from rps_core.protocol.topics import Envelope
from rps_live.viewing.tournament_view import Online, TournamentView

MAX_TOURNAMENTS = 20_000  # beyond this the oldest may be forgotten, unless live or in use
IN_USE_FOR = 5.0  # seconds after its last use for which a name stays in use
ALWAYS_IN_USE = 50  # this many of the most recently used names stay in use for longer


class ViewTable(BoundedDict[str, TournamentView]):
    """Holds at least `most` tournaments. Of those that it evicts, it remembers only the names.

    A name that is in use keeps its view, and the viewer keeps its log.
    """

    def __init__(self, most: int, skips_old_runs: bool) -> None:
        # The extra tenth is for views with no state, such as those of removed tournaments. They
        # are evicted first, so they never cost one of `most` tournaments its place.
        super().__init__(most + most // 10, self._importance)
        self._most = most
        self.in_use = OrderedDict[str, float]()  # when each name was last used, oldest first
        self.forgotten: set[str] = set()  # evicted, and neither removed nor fetched since
        self.shared_roles: Online = {}  # the status of the roles that serve every tournament
        self.skips_old_runs = skips_old_runs

    @property
    def overflowed(self) -> bool:
        """Whether it has forgotten a tournament that still exists."""
        return bool(self.forgotten)

    def has_room_for_all(self) -> bool:
        """Whether the forgotten tournaments would fit beside those that it holds."""
        return len(self.forgotten | self._existing()) <= self._most

    def view(self, name: str, now: float) -> TournamentView:
        if (view := self.get(name)) is None:
            view = TournamentView(now, self.shared_roles, self.skips_old_runs)
            at_risk = self._existing() if self.is_full else set()
            self.keep(name, view)
            self.forgotten.update(each for each in at_risk if each not in self)
        return view

    def clear(self) -> None:
        super().clear()
        self.forgotten.clear()

    def use(self, name: str, now: float) -> TournamentView:
        self.in_use[name] = now
        self.in_use.move_to_end(name)
        return self.view(name, now)

    def release_unused(self, now: float) -> None:
        in_use = self.in_use
        while len(in_use) > ALWAYS_IN_USE and now - next(iter(in_use.values())) >= IN_USE_FOR:
            in_use.popitem(last=False)

    def accepts(self, envelope: Envelope) -> bool:
        """Whether this message belongs in a view. Only a state may evict another tournament."""
        if envelope.name in self:
            return True
        return isinstance(envelope.message, State) if self.is_full else envelope.message is not None

    def _existing(self) -> set[str]:
        return {name for name, view in self.items() if view.state}

    def _importance(self, name: str, view: TournamentView) -> tuple[float, bool, float]:
        started_at = view.state.started_at if view.state else -math.inf
        return self.in_use.get(name, -math.inf), view.live, started_at

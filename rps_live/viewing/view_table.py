"""A viewer's tournaments by name, in bounded memory."""

import math
from collections import OrderedDict

from rps_core.bounded_dict import BoundedDict
from rps_core.protocol.messages import State
from rps_core.protocol.topics import Envelope
from rps_live.viewing.tournament_view import Online, TournamentView

MAX_TOURNAMENTS = 20_000  # beyond this the oldest may be forgotten, unless live or in use
IN_USE_FOR = 5.0  # seconds after its last use for which a name stays in use
ALWAYS_IN_USE = 50  # this many of the most recently used names stay in use with no time limit


class ViewTable(BoundedDict[str, TournamentView]):
    """A `TournamentView` for each name, with room for at least `most` tournaments.

    When it is full it evicts the least important views, and keeps their names in `forgotten`. A
    name is *in use* for a while after someone has asked for it. Its view is then among the last to
    be evicted, and the viewer keeps its log.
    """

    def __init__(self, most: int, skips_old_runs: bool) -> None:
        # The extra tenth is for views with no state, such as those of removed tournaments. They
        # are evicted first, so they never cost one of `most` tournaments its place.
        super().__init__(most + most // 10, self._importance)
        self._most = most
        self.in_use = OrderedDict[str, float]()  # when each name was last used, oldest first
        self.forgotten: set[str] = set()  # evicted, and neither removed nor fetched since
        self.shared_roles: Online = {}  # the status of the roles that serve every tournament
        self.skips_old_runs = skips_old_runs  # each new view gets this as its `skips_old_run`

    @property
    def overflowed(self) -> bool:
        """Whether it has forgotten a tournament that still exists."""
        return bool(self.forgotten)

    def has_room_for_all(self) -> bool:
        """Whether the forgotten tournaments would fit beside those that it holds."""
        return len(self.forgotten | self._existing()) <= self._most

    def view(self, name: str, now: float) -> TournamentView:
        """Return this name's view. If there is none it creates one, which may evict others."""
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
        """Mark this name as in use, and return its view."""
        self.in_use[name] = now
        self.in_use.move_to_end(name)
        return self.view(name, now)

    def release_unused(self, now: float) -> None:
        """Take names out of use after `IN_USE_FOR`, except the `ALWAYS_IN_USE` most recent."""
        while len(self.in_use) > ALWAYS_IN_USE:
            oldest_use = next(iter(self.in_use.values()))
            if now - oldest_use < IN_USE_FOR:
                break
            self.in_use.popitem(last=False)

    def accepts(self, envelope: Envelope) -> bool:
        """Whether this message belongs in a view. Only a state may evict another tournament."""
        if envelope.name in self:
            return True
        if self.is_full:
            return isinstance(envelope.message, State)
        return envelope.message is not None  # an empty payload is no reason to create a view

    def _existing(self) -> set[str]:
        """Return the names whose view has a state."""
        return {name for name, view in self.items() if view.state}

    def _importance(self, name: str, view: TournamentView) -> tuple[float, bool, float]:
        """Return the key by which views are evicted, lowest first: last use, liveness, start."""
        started_at = view.state.started_at if view.state else -math.inf
        return self.in_use.get(name, -math.inf), view.live, started_at

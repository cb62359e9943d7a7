"""A viewer's tournaments by name, in bounded memory."""

import math
from collections import OrderedDict

from rps_core.bounded_dict import BoundedDict
from rps_core.protocol.messages import State
from rps_core.protocol.topics import Envelope
from rps_live.viewing.tournament_view import Online, TournamentView

MAX_TOURNAMENTS = 20_000  # beyond this the oldest are forgotten, unless they are live or in use
IN_USE_FOR = 5.0  # seconds after its last use for which a name stays in use
ALWAYS_IN_USE = 50  # this many of the most recently used names stay in use for longer


class ViewTable(BoundedDict[str, TournamentView]):
    """A name that is in use keeps its view, and the viewer keeps its log."""

    def __init__(self, size: int, skips_old_runs: bool) -> None:
        super().__init__(size, self._importance)
        self.in_use = OrderedDict[str, float]()  # when each name was last used, oldest first
        self.overflowed = False  # whether it has had to forget a tournament
        self.shared_roles: Online = {}  # the status of the roles that serve every tournament
        self.skips_old_runs = skips_old_runs

    def view(self, name: str, now: float) -> TournamentView:
        if (view := self.get(name)) is None:
            view = TournamentView(now, self.shared_roles, self.skips_old_runs)
            self.overflowed |= any(evicted.state for evicted in self.keep(name, view))
        return view

    def clear(self) -> None:
        super().clear()
        self.overflowed = False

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

    def _importance(self, name: str, view: TournamentView) -> tuple[float, bool, float]:
        started_at = view.state.started_at if view.state else -math.inf
        return self.in_use.get(name, -math.inf), view.live, started_at

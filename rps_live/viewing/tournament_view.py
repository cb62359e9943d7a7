"""What a viewer knows of one tournament.

Messages can arrive late, twice or out of order, and retained ones may belong to different runs.
This class reduces them to a view of the current run that never goes backwards. The state decides
which run is current, and only live heartbeats show that its producer is alive.

Everything that changes a view is in its first half, and the second half only reads. These are the
transitions of `presence`:

    from           on                                                      to
    any            a new state that is not retained: a heartbeat           live
    live           a new score that is not retained                        live, for longer
    any            another producer's state takes over                     unheard
    any            the link goes down                                      unheard
    gone           the link comes up                                       unheard
    not gone       `SILENCE` without a sign of life, while the link is up  gone
    not gone       the same, while the broker has not answered a fetch     unreachable

And these are the transitions of `result`, which only a new run or a cleared state otherwise resets:

    from      on                                                 to
    none      a result that the state confirms, in either order  that result
    none      a fetch ends, and the run is finished              one made from the state's totals
    a result  a state that is stopped or failed                  none
"""

import math
from typing import Literal

from rps_core.protocol.messages import ROLES, Phase, Result, RoleName, Score, State, Status
from rps_core.protocol.rules import INTERPRETATIONS, Interpretation, Totals
from rps_core.protocol.timing import SILENCE
from rps_core.protocol.topics import EVERY, Envelope
from rps_live.viewing.run_view import RECENT, RunView

MAX_PRODUCERS = 16  # whose repeated states it can recognize; beyond this the first is forgotten

Presence = Literal["unheard", "live", "gone", "unreachable"]
Online = dict[RoleName, bool]


class TournamentView:
    def __init__(
        self, now: float = 0.0, shared_roles: Online | None = None, skips_old_run: bool = False
    ) -> None:
        """`shared_roles` is the status of the roles that serve every tournament.

        With `skips_old_run`, a run that was there before us counts as `stale`.
        """
        self.state: State | None = None
        self.presence: Presence = "unheard"  # of the producer
        self.heard_at = now  # its last sign of life, or when we began to listen
        self.moved_at = -math.inf  # when we last heard that run score a new round
        self.beats: list[State] = []  # the last few heartbeats at the current pace
        self.fetched_by_name = False  # whether a fetch has begun on this connection
        self.awaits_broker = False  # we asked for its retained messages, and nothing has come
        self._skips_old_run = skips_old_run
        self._current = RunView()
        self._other = RunView()  # a run whose state may be yet to come
        self._previous: Result | None = None
        self._stale_run: str | None = None
        self._last_sent_at: dict[str, float] = {}  # by producer
        self._own_roles: Online = {}
        self._shared_roles = {} if shared_roles is None else shared_roles

    def apply(self, envelope: Envelope, now: float = 0.0) -> None:
        self.awaits_broker = False
        match message := envelope.message:
            case State():
                self._apply_state(message, envelope.stored, now)
            case Result() if envelope.channel == "previous" and envelope.stored:
                self._keep_as_previous_if_later(message)
            case Result() | None if envelope.channel == "previous":
                self._previous = message
            case Result():
                self._find(message.run).claim = message
            case Score():
                run = self._find(message.run)
                # On a busy broker, heartbeats queue behind rounds. New scores show that play is on.
                is_news = run.add(message) and run is self._current and not envelope.stored
                if is_news and self.presence == "live":
                    self.heard_at = now
                if is_news and message.round:
                    self.moved_at = now
            case Status():
                roles = self._shared_roles if envelope.name == EVERY else self._own_roles
                roles[message.role] = message.status == "online"
            case None if envelope.channel == "state":
                self.state, self._current, self._other = None, RunView(), RunView()
        if self.state:
            self._current.verify(self.state)

    def on_connection(self, up: bool, skips_old_run: bool, now: float) -> None:
        self._skips_old_run = skips_old_run
        self.fetched_by_name = self.awaits_broker = False
        if not (up and self.presence == "live"):  # silence during an outage proves nothing
            self.presence, self.heard_at = "unheard", now

    def on_fetch_started(self) -> None:
        self.fetched_by_name = self.awaits_broker = True

    def on_fetched(self) -> None:
        """The broker has delivered all of this tournament's retained messages."""
        self.awaits_broker = False
        if self.state:
            self._current.recover_result(self.state)

    def check_silence(self, now: float) -> bool:
        """Return whether the presence has changed."""
        before = self.presence
        if before != "gone" and now - self.heard_at >= SILENCE:
            self.presence = "unreachable" if self.awaits_broker else "gone"
        return self.presence != before

    def _apply_state(self, state: State, stored: bool, now: float) -> None:
        last_sent_at = self._last_sent_at.get(state.producer)
        if last_sent_at is not None and state.sent_at < last_sent_at:
            return  # a duplicate, or a state that the broker restored from an old save
        self._last_sent_at[state.producer] = state.sent_at
        if len(self._last_sent_at) > MAX_PRODUCERS:
            del self._last_sent_at[next(iter(self._last_sent_at))]
        if self.state and self.state.producer != state.producer:
            is_advancing = last_sent_at is not None and state.sent_at > last_sent_at
            if not self._gives_way_to(state, self.state, stored, is_advancing):
                return
            self.presence, self.heard_at = "unheard", now
        if self.state is None and self._skips_old_run and (stored or state.final):
            self._stale_run = state.run  # until a heartbeat shows that it is still playing
        elif not stored and state != self.state and not self.over:
            self._stale_run = None
        if not stored and state != self.state:
            self._record_heartbeat(state, now)
        if state.run != self._current.run and self.result:
            # Its producer moves this result to `previous`, unless the broker has lost it.
            self._keep_as_previous_if_later(self.result)
        if state.run != self._current.run:
            self.moved_at = -math.inf
        self.state, self._current = state, self._find(state.run)

    def _gives_way_to(self, new: State, current: State, stored: bool, is_advancing: bool) -> bool:
        """Whether another producer's state replaces the current one."""
        if is_advancing and not stored:  # it is alive, and only one producer can write at a time
            return True
        if self.live:  # or it only seems so, by the scores of a run that the other has resumed
            return new.run == current.run and new.scored > current.scored
        # Clocks differ, so a state that looks older also wins once its producer sends another.
        if new.sent_at > current.sent_at or is_advancing:
            return True
        # After an outage, the broker's state counts. Without one, it is only a late replay.
        return stored and self.over and self.presence != "live"

    def _record_heartbeat(self, state: State, now: float) -> None:
        if self.beats and (self.presence != "live" or _pace(self.beats[-1]) != _pace(state)):
            self.beats = []
        self.beats = [*self.beats[1 - RECENT :], state]
        self.presence, self.heard_at = "live", now

    def _keep_as_previous_if_later(self, result: Result) -> None:
        known = self._previous
        if known is None or (result.finished_at or 0) >= (known.finished_at or 0):
            self._previous = result

    def _find(self, run: str) -> RunView:
        if run == self._current.run:
            return self._current
        if run != self._other.run:
            self._other = RunView(run)
        return self._other

    def recent(self, interpretation: Interpretation) -> list[Score]:
        """The latest scores, oldest first."""
        return self._current.recent(interpretation, self.state) if self.state else []

    def score(self, interpretation: Interpretation) -> Score | None:
        scores = self.recent(interpretation)
        return scores[-1] if scores else None

    def totals(self, interpretation: Interpretation) -> Totals | None:
        """The checked totals once the run is over, and until then the latest score."""
        checked = self.state and self._current.checked(self.state)
        final: Totals | None = getattr(checked, interpretation, None)
        return final or self.score(interpretation)

    @property
    def result(self) -> Result | None:
        return self._current.result

    @property
    def previous(self) -> Result | None:
        """The last result before the current run."""
        previous = self._previous
        return previous if previous and previous.run != self._current.run else None

    @property
    def last_result(self) -> Result | None:
        """The latest finished result under this name, also while a newer run is playing."""
        return self.result or self._previous

    @property
    def stale(self) -> bool:
        """Whether the current run is the old one that `skips_old_run` asked to skip."""
        return self.state is not None and self.state.run == self._stale_run

    @property
    def over(self) -> bool:
        return self.result is not None or (self.state is not None and self.state.final)

    @property
    def live(self) -> bool:
        """Whether a producer is playing under this name, or resting between the runs of a loop."""
        return self.presence == "live" and self.state is not None and self.state.holds_name

    @property
    def loops(self) -> bool:
        return self.live and self.state is not None and self.state.loop

    @property
    def ending_is_missing(self) -> bool:
        """Whether the run has neither a result nor a state that says why there is none."""
        return self.state is not None and self.result is None and not self.state.cut_short

    @property
    def result_is_missing(self) -> bool:
        return self.state is not None and self.state.phase == "finished" and self.result is None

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
        if self.state and self.state.checked:
            return self.state.checked.round
        lowest = min(score.round if score else 0 for score in map(self.score, INTERPRETATIONS))
        return max(lowest, self.state.scored) if self.state else 0

    @property
    def away(self) -> list[str]:
        """The roles that a run in progress is missing, in words."""
        if self.state is None or self.over or self.presence in ("unheard", "unreachable"):
            return []
        if self.presence == "gone":
            return [ROLES["producer"]]
        statuses = [*self._own_roles.items(), *self._shared_roles.items()]
        known = {role for role, _ in statuses} - {"producer", *self.state.without}
        online = {role for role, is_online in statuses if is_online}
        missing = (known - online) | set(self.state.waiting_for)
        if self.state.skip_to:  # a paused producer blames nobody, even if its step cannot be played
            missing.update(each for each in INTERPRETATIONS if not self.score(each))
        return [words for role, words in ROLES.items() if role in missing]


def _pace(state: State) -> object:
    """A rate can be measured only between heartbeats in which all of this is the same."""
    return state.run, state.phase, state.rate, state.scored < state.skip_to, state.waiting_for

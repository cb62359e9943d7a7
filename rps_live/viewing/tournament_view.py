"""What a viewer knows of one tournament.

Messages can arrive late, twice or out of order, and retained ones may belong to different runs.
This class reduces them to a view of the current run that never goes backwards. The state decides
which run is current, and only live heartbeats show that its producer is alive.

The methods that change a view come first in the class, and those that only read it follow.

`presence` is what the view knows of the producer. These are its transitions:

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

# A view remembers the latest `sent_at` of this many producers, to recognize their older states.
MAX_PRODUCERS = 16

Presence = Literal[
    "unheard",  # no heartbeat has come yet, and it is too early to conclude anything
    "live",  # heartbeats are arriving
    "gone",  # the producer has been silent for too long
    "unreachable",  # the broker is silent too, so nothing is known of the producer
]
Online = dict[RoleName, bool]  # whether each role's status says that it is online


class TournamentView:
    """One tournament's current run, its last result, and whether its producer is alive."""

    def __init__(
        self, now: float = 0.0, shared_roles: Online | None = None, skips_old_run: bool = False
    ) -> None:
        """Create an empty view.

        Args:
            now: The time from which the producer's silence is measured.
            shared_roles: The status of the roles that serve every tournament. All views share it.
            skips_old_run: Count the first run that it finds as `stale`, if that is not playing.
        """
        self.state: State | None = None
        self.presence: Presence = "unheard"  # of the producer
        self.heard_at = now  # its last sign of life, or when we began to listen
        self.moved_at = -math.inf  # when we last heard that run score a new round
        self.beats: list[State] = []  # the last few heartbeats at the current pace
        self.fetched_by_name = False  # whether a fetch of it has begun on this connection
        self.awaits_broker = False  # we asked for its retained messages, and nothing has come
        self._skips_old_run = skips_old_run
        self._current = RunView()
        self._other = RunView()  # holds scores and results that arrive before their run's state
        self._previous: Result | None = None  # the latest result that is known of an earlier run
        self._stale_run: str | None = None
        self._last_sent_at: dict[str, float] = {}  # by producer
        self._own_roles: Online = {}  # the status of the roles that serve only this tournament
        self._shared_roles = {} if shared_roles is None else shared_roles

    def apply(self, envelope: Envelope, now: float = 0.0) -> None:
        """Update the view with one message of this tournament."""
        self.awaits_broker = False
        match message := envelope.message:
            case State():
                self._apply_state(message, envelope.stored, now)
            case Result() if envelope.channel == "previous" and envelope.stored:
                # A retained copy may be from an old save, and so older than the one that we have.
                self._keep_as_previous_if_later(message)
            case Result() | None if envelope.channel == "previous":
                self._previous = message
            case Result():
                self._run_view(message.run).claim = message
            case Score():
                run = self._run_view(message.run)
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
                self.state = None  # the tournament was removed
                self._current = RunView()
                self._other = RunView()
        if self.state:
            self._current.verify(self.state)

    def on_connection(self, up: bool, skips_old_run: bool, now: float) -> None:
        """Take note that the link has come up or gone down."""
        self._skips_old_run = skips_old_run
        self.fetched_by_name = False
        self.awaits_broker = False
        # Silence during an outage proves nothing, so it is measured again from now. The exception
        # is a producer that was already heard live while the new connection was coming up.
        if not (up and self.presence == "live"):
            self._wait_for_heartbeat(now)

    def on_fetch_started(self) -> None:
        self.fetched_by_name = True
        self.awaits_broker = True

    def on_fetched(self) -> None:
        """Take note that the broker has delivered all of this tournament's retained messages.

        If the run is finished and no true result has come, one is made from the state.
        """
        self.awaits_broker = False
        if self.state:
            self._current.recover_result(self.state)

    def check_silence(self, now: float) -> bool:
        """Update `presence` if the producer has been silent too long. Return whether it changed."""
        before = self.presence
        if before != "gone" and now - self.heard_at >= SILENCE:
            self.presence = "unreachable" if self.awaits_broker else "gone"
        return self.presence != before

    def _apply_state(self, state: State, stored: bool, now: float) -> None:
        """Make this the current state, unless it is out of date or another producer's wins.

        `stored` is true for a retained state that the broker has replayed. That may be old, so it
        never counts as a heartbeat.
        """
        last_sent_at = self._last_sent_at.get(state.producer)
        if last_sent_at is not None and state.sent_at < last_sent_at:
            return  # it is a late duplicate, or the broker has restored it from an old save
        self._remember_sent_at(state)

        if self.state and self.state.producer != state.producer:
            is_advancing = last_sent_at is not None and state.sent_at > last_sent_at
            if not self._accepts_other_producer(state, self.state, stored, is_advancing):
                return
            self._wait_for_heartbeat(now)

        is_heartbeat = not stored and state != self.state
        if self.state is None and self._skips_old_run and (stored or state.final):
            self._stale_run = state.run  # until a heartbeat shows that it is still playing
        elif is_heartbeat and not self.over:
            self._stale_run = None
        if is_heartbeat:
            self._record_heartbeat(state, now)

        if state.run != self._current.run and self.result:
            # The new run's producer copies the old result to `previous`, but it cannot if the
            # broker has lost that result. So the view keeps its own copy.
            self._keep_as_previous_if_later(self.result)
        if state.run != self._current.run:
            self.moved_at = -math.inf
        self.state = state
        self._current = self._run_view(state.run)

    def _remember_sent_at(self, state: State) -> None:
        self._last_sent_at[state.producer] = state.sent_at
        if len(self._last_sent_at) > MAX_PRODUCERS:
            first_heard = next(iter(self._last_sent_at))
            del self._last_sent_at[first_heard]

    def _accepts_other_producer(
        self, new: State, current: State, stored: bool, is_advancing: bool
    ) -> bool:
        """Whether a `new` state replaces the `current` one, which is from another producer.

        `is_advancing` means that we have already had a state from the new state's producer, and
        that this one was sent later.
        """
        # A producer that keeps sending is alive, and only one at a time can write under a name.
        if is_advancing and not stored:
            return True
        # One state does not displace a live producer. But scores also keep a producer `live`, and
        # they may come from its run after another producer has resumed it. That one is ahead.
        if self.live:
            return new.run == current.run and new.scored > current.scored
        # The current producer is not known to be playing, so the later state wins. Clocks can
        # differ, so a state that looks older also wins if its producer is advancing.
        if new.sent_at > current.sent_at or is_advancing:
            return True
        # The new state looks older. If the broker retains it, as after a return to an old save, it
        # replaces a run that is over. But while that run's last heartbeat is recent and the link
        # has stayed up, it is only a replay that has arrived late.
        return stored and self.over and self.presence != "live"

    def _wait_for_heartbeat(self, now: float) -> None:
        """Forget whether the producer is alive, and measure its silence from now."""
        self.presence = "unheard"
        self.heard_at = now

    def _record_heartbeat(self, state: State, now: float) -> None:
        """Mark the producer as live, and add the state to `beats`, which measure the rate."""
        if self.beats and (self.presence != "live" or _pace(self.beats[-1]) != _pace(state)):
            self.beats = []
        self.beats = [*self.beats, state][-RECENT:]
        self.presence = "live"
        self.heard_at = now

    def _keep_as_previous_if_later(self, result: Result) -> None:
        known = self._previous
        if known is None or (result.finished_at or 0) >= (known.finished_at or 0):
            self._previous = result

    def _run_view(self, run: str) -> RunView:
        """Return the view of this run. Beside the current run, only one other is kept at a time."""
        if run == self._current.run:
            return self._current
        if run != self._other.run:
            self._other = RunView(run)
        return self._other

    def recent(self, interpretation: Interpretation) -> list[Score]:
        """Return the current run's latest scores, oldest first."""
        return self._current.recent(interpretation, self.state) if self.state else []

    def score(self, interpretation: Interpretation) -> Score | None:
        """Return the current run's latest score, or None if it has none."""
        scores = self.recent(interpretation)
        return scores[-1] if scores else None

    def totals(self, interpretation: Interpretation) -> Totals | None:
        """Return the checked totals once the run is over, and until then the latest score."""
        checked = self._current.checked(self.state) if self.state else None
        final: Totals | None = getattr(checked, interpretation, None)
        return final or self.score(interpretation)

    @property
    def result(self) -> Result | None:
        """The current run's verified result, if it has one."""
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
        """Whether the current run has a result, or is finished, stopped or failed."""
        return self.result is not None or (self.state is not None and self.state.final)

    @property
    def live(self) -> bool:
        """Whether a producer is playing under this name, or resting between the runs of a loop."""
        return self.presence == "live" and self.state is not None and self.state.holds_name

    @property
    def loops(self) -> bool:
        """Whether a live producer will start another run when this one has finished."""
        return self.live and self.state is not None and self.state.loop

    @property
    def ending_is_missing(self) -> bool:
        """Whether the run has neither a result nor a state that says why there is none."""
        return self.state is not None and self.result is None and not self.state.cut_short

    @property
    def result_is_missing(self) -> bool:
        """Whether the state says `finished`, but the view has no result for that run."""
        return self.state is not None and self.state.phase == "finished" and self.result is None

    @property
    def phase(self) -> Phase | Literal["unknown", "interrupted"]:
        """The phase to show. It is the state's, except in these cases:

        finished     the run has a verified result, whatever the state says
        waiting      there is no state
        interrupted  the run is not over, and its producer is gone
        unknown      the run is not over, and it is not known whether its producer is alive
        """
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
        if self.state is None:
            return 0
        # Scores arrive more often than states do, so they are usually ahead of `state.scored`.
        lowest = min(score.round if score else 0 for score in map(self.score, INTERPRETATIONS))
        return max(lowest, self.state.scored)

    @property
    def away(self) -> list[str]:
        """The roles that a run in progress is missing, in words such as "the move scorer"."""
        if self.state is None or self.over or self.presence in ("unheard", "unreachable"):
            return []
        if self.presence == "gone":
            return [ROLES["producer"]]
        statuses = [*self._own_roles.items(), *self._shared_roles.items()]
        known = {role for role, _ in statuses} - {"producer", *self.state.without}
        online = {role for role, is_online in statuses if is_online}
        missing = (known - online) | set(self.state.waiting_for)
        # A paused producer leaves `waiting_for` empty, even if a step or a skip cannot be played
        # for lack of a scorer. So then a scorer that has sent no score counts as missing.
        if self.state.skip_to:
            missing.update(each for each in INTERPRETATIONS if not self.score(each))
        return [words for role, words in ROLES.items() if role in missing]


def _pace(state: State) -> object:
    """Return what must be the same in two heartbeats for a rate to be measured between them."""
    is_skipping = state.scored < state.skip_to
    return state.run, state.phase, state.rate, is_skipping, state.waiting_for

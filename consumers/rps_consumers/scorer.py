"""The scorer for one interpretation: it adds up the rounds of each run, and publishes its score.

A score holds absolute totals and has three jobs. It is the public update. It is the acknowledgement
that lets the producer send more. And, being retained, it is the checkpoint from which a restarted
scorer continues. The scorer answers every heartbeat with its score, so any one may be lost.
"""

import math
import time
from collections.abc import Callable, Sequence

from rps_consumers.run_table import FORGET_AFTER, RunTable
from rps_consumers.tally import Tally
from rps_core.protocol.cursor import Cursor
from rps_core.protocol.messages import Page, Round, Score, State
from rps_core.protocol.role import Connection, Effect, Event, Fetched, Role, Subscribed
from rps_core.protocol.rules import Interpretation
from rps_core.protocol.timing import EACH_ROUND_UP_TO, SILENCE, WINDOW
from rps_core.protocol.topics import Envelope

# In a fast run, one score covers a batch of rounds. It is published when either limit is reached.
BATCH_ROUNDS = WINDOW // 4  # well below the window, so that the producer need not wait
BATCH_SECONDS = 0.05


class Scorer(Role):
    """Scores every run that it hears under one interpretation, with a `Tally` for each run."""

    def __init__(
        self,
        interpretation: Interpretation,
        announce: Callable[[str, Score], None] = lambda name, score: None,
        wall_clock: Callable[[], float] = time.time,
        *,
        qos: int | None = None,
    ) -> None:
        """`announce` is called with a tournament's name and final score when it finishes.

        `qos` is that of its subscriptions. By default it is 1 near the broker, and otherwise 0.
        """
        self._channel = f"score/{interpretation}"
        super().__init__(interpretation, [self._channel, "state", "rounds"], qos)
        self.runs = RunTable(lambda name: Tally(Cursor(name, self.junk)))
        self._interpretation = interpretation
        self._announce, self._wall_clock = announce, wall_clock
        self._granted_qos: int | None = None
        self._unpublished: dict[tuple[str, str], Tally] = {}  # runs whose score is being batched
        self._catching_up: dict[tuple[str, str], Tally] = {}  # runs that need pages of the log
        self._publish_at = 0.0  # when to publish the batched scores, and to evict silent runs

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case (
                Envelope(message=Round() as rounds, stored=False)
                | Envelope(message=Page() as rounds)
            ):
                return self._on_rounds(event.name, rounds, now)
            case Envelope(message=State() as state):
                return self._on_state(event.name, state, event.stored, now)
            case Envelope(message=Score() as score) if score.is_from_rps_live:
                # A score without a seal may be damaged or wrong, so it is never a checkpoint.
                self._on_score(event.name, score, now)
            case Subscribed(qos):
                self._granted_qos = qos
            case Connection() | Fetched():
                for tally in self._catching_up.values():
                    tally.cursor.on_link_event(event)
        return []

    def tick(self, now: float) -> Sequence[Effect]:
        """Publish the batched scores if they are due, and fetch pages for runs that are behind."""
        out: list[Effect] = []
        if now >= self._publish_at:
            self._publish_at = now + FORGET_AFTER / 2
            self.runs.evict_below(now - FORGET_AFTER)
            out += [self._publish(*key, tally) for key, tally in list(self._unpublished.items())]
        self.wake_at = self._publish_at
        for key, tally in list(self._catching_up.items()):
            cursor = tally.cursor
            if cursor.behind and tally.state and now - tally.last_message_at < SILENCE:
                out += cursor.fetch(now)
                self.wake_at = min(self.wake_at, cursor.fetcher.due_at)
            elif not cursor.fetcher.pending:
                del self._catching_up[key]  # the next heartbeat adds it again if it is behind
        return out

    def _on_state(self, name: str, state: State, stored: bool, now: float) -> list[Envelope]:
        """Answer a live heartbeat with the current score, and announce a run that has finished."""
        tally = self.runs.touch(name, state.run, now)
        if state.phase == "finished" and tally.state and tally.cursor.round == state.rounds:
            self._announce(name, self._score(state.run, tally))
        if not tally.update(state, stored, self._interpretation):
            return []
        tally.cursor.seen = state.sent
        return [self._publish(name, state.run, tally)]

    def _on_score(self, name: str, score: Score, now: float) -> None:
        """Take a score as a checkpoint if it is ahead of ours, and not beyond the guide's end.

        It is our own from before a restart, or that of a second copy of this scorer.
        """
        tally = self.runs.touch(name, score.run, now)
        last_round = tally.state.rounds if tally.state else math.inf
        if tally.cursor.round < score.round <= last_round:
            tally.restore(score)
            if tally.state:  # our own, older score may have replaced it on the broker
                self._publish_soon(name, score.run, tally, now)

    def _on_rounds(self, name: str, rounds: Round | Page, now: float) -> list[Envelope]:
        """Add a live round or a page of the log to its run. Return a score if one is due now."""
        run = rounds.run
        tally = self.runs.get((name, run))
        if (tally is None or tally.ended_by) and isinstance(rounds, Round):
            self.junk.note(f"{name}/rounds", f"run {run} is not playing", now)
        if tally is None or tally.state is None:
            return []  # a scorer that has just started joins at the next heartbeat
        cursor = tally.cursor
        was_behind = cursor.behind
        if taken := cursor.take(rounds, now):
            if not tally.unpublished:
                self._publish_soon(name, run, tally, now)
            tally.unpublished += taken
            if isinstance(rounds, Round):
                tally.latencies.add(self._wall_clock() - rounds.sent_at)
        if cursor.behind:
            # A new gap is reported at once, so that the producer writes the page that fills it.
            return [] if was_behind else [self._publish(name, run, tally)]
        if taken and _needs_score_now(tally, tally.state):
            return [self._publish(name, run, tally)]
        return []

    def _publish_soon(self, name: str, run: str, tally: Tally, now: float) -> None:
        """Have `tick` publish this run's score within `BATCH_SECONDS`."""
        self._unpublished[name, run] = tally
        self._publish_at = min(self._publish_at, now + BATCH_SECONDS)

    def _publish(self, name: str, run: str, tally: Tally) -> Envelope:
        """Return the run's score to publish. If the run is behind, `tick` will fetch its pages."""
        self._unpublished.pop((name, run), None)
        if tally.cursor.behind:
            self._catching_up[name, run] = tally
        return Envelope(name, self._channel, self._score(run, tally))

    def _score(self, run: str, tally: Tally) -> Score:
        return tally.score(run, self._interpretation, self._granted_qos)


def _needs_score_now(tally: Tally, state: State) -> bool:
    """Whether the rounds just taken get a score at once, rather than in a later batch.

    They do at the end of the guide or of a skip, when the batch is full, and in a slow run.
    """
    number = tally.cursor.round
    if number in (state.rounds, state.skip_to) or len(tally.unpublished) >= BATCH_ROUNDS:
        return True
    return state.rate != "max" and state.rate <= EACH_ROUND_UP_TO and number > state.skip_to

"""The scorer, for either interpretation: keeps a tally for each run, and publishes its score."""

import time
from collections.abc import Callable

from consumers.runs import FORGET_AFTER, Runs
from consumers.tally import Tally, WrongChecksum
from rps_core.messages import Resend, Round, Score, State
from rps_core.role import WINDOW, Event, Role
from rps_core.rules import CODES, Interpretation
from rps_core.topics import Envelope

EACH_ROUND_UP_TO = 100  # rounds a second; above this, updates are merged
MERGE_ROUNDS = WINDOW // 4  # a merged update holds at most this many, so that the window stays open
MERGE_SECONDS = 0.05  # and waits at most this long


class Scorer(Role):
    def __init__(
        self,
        interpretation: Interpretation,
        announce: Callable[[str, Score], None] = lambda name, score: None,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """`announce` is called with a tournament's name and last score when it finishes."""
        self._channel = f"score/{interpretation}"
        super().__init__(
            interpretation, [self._channel, "state", "rounds", f"resend/{interpretation}"]
        )
        self.runs = Runs(Tally)
        self._interpretation = interpretation
        self._announce, self._wall_clock = announce, wall_clock
        self._merging: dict[tuple[str, str], Tally] = {}
        self.wake_at = 0.0

    def receive(self, event: Event, now: float) -> list[Envelope]:
        if not isinstance(event, Envelope):
            return []
        match event.message:
            case Round() | Resend() as rounds if not event.stored:
                return self._hear_rounds(event, rounds, now)
            case State() as state:
                return self._hear_state(event, state, now)
            case Score() as score:
                self._hear_score(event.name, score, now)
        return []

    def tick(self, now: float) -> list[Envelope]:
        if now < self.wake_at:
            return []
        self.wake_at = now + FORGET_AFTER / 2
        self.runs.forget_silent(now)
        return [self._publish(*key, tally) for key, tally in list(self._merging.items())]

    def _hear_state(self, envelope: Envelope, state: State, now: float) -> list[Envelope]:
        tally = self.runs.touch(envelope.name, state.run, now)
        if state.phase == "finished" and tally.playing and tally.round == state.rounds:
            self._announce(envelope.name, tally.score(state.run, self._interpretation))
        tally.over |= state.final
        # Only a live producer gets an answer, or a restart would overwrite a last score with zero.
        if tally.over or envelope.stored:
            return []
        tally.state, tally.seen = state, state.sent
        return [self._publish(envelope.name, state.run, tally)]

    def _hear_score(self, name: str, score: Score, now: float) -> None:
        tally = self.runs.touch(name, score.run, now)
        if score.round <= tally.round or (tally.state and score.round > tally.state.rounds):
            return
        tally.adopt(score)
        if tally.state:  # our own, older score may have replaced it on the broker
            self._merge(name, score.run, tally, now)

    def _hear_rounds(self, envelope: Envelope, sent: Round | Resend, now: float) -> list[Envelope]:
        name, run = envelope.name, sent.run
        tally = self.runs.find(name, run)
        if tally is None or tally.over:
            self.junk.note(f"{name}/{envelope.channel}", f"run {run} is not playing", now)
            return []
        if tally.state is None:
            return []  # we have just started, and the next heartbeat brings us in
        was_behind = tally.behind
        try:
            if isinstance(sent, Resend):
                tally.resent += tally.take(sent.first, sent.codes.encode(), sent.checksum)
                return [self._publish(name, run, tally)]
            if tally.take(sent.round, CODES[sent.opponent, sent.advice], sent.checksum):
                tally.latencies.add(self._wall_clock() - sent.sent_at)
                if _is_due(tally, tally.state):
                    return [self._publish(name, run, tally)]
                self._merge(name, run, tally, now)
        except WrongChecksum as why:
            self.junk.note(f"{name}/{envelope.channel}", str(why), now)
        return [self._publish(name, run, tally)] if tally.behind and not was_behind else []

    def _merge(self, name: str, run: str, tally: Tally, now: float) -> None:
        self._merging[name, run] = tally
        self.wake_at = min(self.wake_at, now + MERGE_SECONDS)

    def _publish(self, name: str, run: str, tally: Tally) -> Envelope:
        self._merging.pop((name, run), None)
        return Envelope(name, self._channel, tally.score(run, self._interpretation))


def _is_due(tally: Tally, state: State) -> bool:
    """Whether the round just taken gets a score at once, rather than a merged one later."""
    if tally.round in (state.rounds, state.skip_to) or len(tally.unpublished) >= MERGE_ROUNDS:
        return True
    return state.rate != "max" and state.rate <= EACH_ROUND_UP_TO and tally.round > state.skip_to

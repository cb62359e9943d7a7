"""What both scoreboards say of a tournament's progress: nothing that is not so."""

import math

from rps_core.messages import State
from rps_core.role import Connection
from rps_core.settings import DEFAULT_NAME
from rps_core.text import printable
from rps_core.timing import EACH_ROUND_UP_TO
from rps_live.tournament_view import TournamentView


def status_line(standing: TournamentView) -> list[str]:
    """How far it has come, and only while all is well, how it goes on."""
    state = standing.state
    if state is None:
        return []
    parts = [f"Round {standing.progress:,} of {state.rounds:,}"]
    if standing.phase in ("playing", "paused") and not standing.away:
        parts += _outlook(standing, state)
    if standing.live and state.loop:
        parts.append("loops, and starts again shortly" if standing.over else "loops")
    return parts


def notice(standing: TournamentView, connection: Connection) -> str:
    """What is wrong, if anything."""
    if not connection.up:
        return f"The broker is away ({printable(connection.reason or '')}). Reconnecting…"
    if standing.phase == "interrupted":
        return "No word from the producer. If it has died, playing the same guide resumes the run."
    if standing.away:
        return f"Waiting for {' and '.join(standing.away)}."
    if standing.state and standing.state.reason and not standing.result:
        return f"No result: {printable(standing.state.reason)}"
    return ""


def rate_words(state: State) -> str:
    return "full speed" if state.rate == "max" else f"{state.rate:g} rounds/s"


def player(name: str) -> str:
    return "You" if name == DEFAULT_NAME else name


def clock(seconds: float) -> str:
    minutes, seconds = divmod(math.ceil(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def _outlook(standing: TournamentView, state: State) -> list[str]:
    first, last = standing.beats[0], standing.beats[-1]
    span = last.sent_at - first.sent_at
    achieved = (last.scored - first.scored) / span if span > 0.4 else 0.0
    words, goal, speed = rate_words(state), state.rounds, achieved
    if state.skip_to > standing.progress + 1:  # one round is a step
        words, goal = f"skipping to round {state.skip_to:,}", state.skip_to
    elif state.rate != "max":
        if state.rate > EACH_ROUND_UP_TO and 0 < achieved < 0.8 * state.rate:
            words = f"{achieved:,.0f} of {words}"
        else:
            speed = state.rate
    return [words, f"{clock((goal - standing.progress) / speed)} left"] if speed > 0 else [words]

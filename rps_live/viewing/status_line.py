"""The words that both scoreboards use for a tournament's progress and its problems."""

import math

from rps_core.mqtt.settings import DEFAULT_NAME
from rps_core.protocol.messages import ROLES, State
from rps_core.protocol.role import Connection
from rps_core.protocol.timing import EACH_ROUND_UP_TO
from rps_core.text import printable
from rps_live.viewing.tournament_view import TournamentView


def status_line(view: TournamentView) -> list[str]:
    """Return the parts of the status line: the progress, and a healthy run's rate and time left."""
    state = view.state
    if state is None:
        return []
    parts = [f"Round {view.progress:,} of {state.rounds:,}"]
    if view.phase in ("playing", "paused") and not view.away:
        parts += _rate_and_time_left(view, state)
    if view.loops:
        parts.append("loops, and starts again shortly" if view.over else "loops")
    return parts


def notice(view: TournamentView, connection: Connection) -> str:
    """Return a sentence that says what is wrong with the broker or the run, or "" if nothing is."""
    if not connection.up:
        return f"The broker is away ({printable(connection.reason or '')}). Reconnecting…"
    if view.phase == "unknown" and view.presence == "unreachable":
        return "The broker does not answer."
    if view.phase == "interrupted":
        return "No word from the producer. If it has died, playing the same guide resumes the run."
    if view.away and view.state and view.state.reason:
        return f"Held up: {printable(view.state.reason)}"
    if view.away:
        return f"Waiting for {' and '.join(view.away)}."
    if view.state and view.state.reason and not view.result:
        return f"No result: {printable(view.state.reason)}"
    return ""


def own_roles_notice(state: State) -> str:
    """Return why the server does not play a run again that was started with `--without`."""
    roles = " and ".join(ROLES[role] for role in state.without)
    options = " ".join(f"--without {role}" for role in state.without)
    return (
        f"this run left {roles} to your own code, and the server would use only the built-in "
        f"roles: play it again from a terminal, with `{options}`"
    )


def rate_words(state: State) -> str:
    unit = "round" if state.rate == 1 else "rounds"
    return "full speed" if state.rate == "max" else f"{state.rate:g} {unit}/s"


def player(name: str) -> str:
    """Return what a scoreboard calls the guide's player, as against the opponent."""
    return "You" if name == DEFAULT_NAME else name


def clock(seconds: float) -> str:
    """Return a duration as M:SS or H:MM:SS, rounded up."""
    minutes, seconds = divmod(math.ceil(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def _rate_and_time_left(view: TournamentView, state: State) -> list[str]:
    """Return the rate in words and, if the run is moving, the time that it still needs.

    The estimate uses the rate that was asked for. It uses the rate that recent heartbeats show
    at full speed, during a skip, and when a fast run falls well short of its rate.
    """
    first, last = view.beats[0], view.beats[-1]
    span = last.sent_at - first.sent_at
    achieved = (last.scored - first.scored) / span if span > 0.4 else 0.0
    words, goal, speed = rate_words(state), state.rounds, achieved
    if state.skip_to > view.progress + 1:  # a skip of one round is a step
        words, goal = f"skipping to round {state.skip_to:,}", state.skip_to
    elif state.rate != "max":
        if state.rate > EACH_ROUND_UP_TO and 0 < achieved < 0.8 * state.rate:
            words = f"{achieved:,.0f} of {words}"
        else:
            speed = state.rate
    return [words, f"{clock((goal - view.progress) / speed)} left"] if speed > 0 else [words]

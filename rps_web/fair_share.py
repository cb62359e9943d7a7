"""Shares one window of rounds in flight among the server's runs.

Without a shared limit, many runs at full speed would queue so many rounds that viewers and controls
had to wait. The shares are max-min fair: what a slow run does not need goes to the others.
"""

import math
from collections.abc import Iterable

from rps_core.messages import State
from rps_core.timing import WINDOW


def fair_window(states: Iterable[State]) -> int:
    """The window for each run, given the latest state of them all."""
    needs = sorted(filter(None, map(_need, states)))
    left, share = WINDOW, WINDOW
    for number, need in enumerate(needs):
        share = left // (len(needs) - number)
        if need >= share:
            break
        left -= int(need)
    return max(1, share)


def _need(state: State) -> float:
    skipping = state.sent < state.skip_to
    is_sending = state.phase == "playing" or (state.phase == "paused" and skipping)
    if state.waiting_for or not is_sending:
        return 0
    if skipping or state.rate == "max":
        return math.inf
    return 1 + 2 * max(0, state.sent - state.scored)  # twice what is in flight, so that it can grow

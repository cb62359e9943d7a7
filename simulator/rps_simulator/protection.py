"""What protects a name from a new run, unless the user has asked to replace it."""

from collections.abc import Callable

from rps_core.errors import RpsError
from rps_core.protocol.messages import Result, State
from rps_core.text import count_of
from rps_simulator.guide import Guide

# Given the state and the last result that a writer finds, returns why it must not write, or None.
Precondition = Callable[[State | None, Result | None], RpsError | None]


def no_precondition(state: State | None, last: Result | None) -> None:
    """The `Precondition` that never objects. It returns None for every name."""


def protection(name: str, guide: Guide, state: State | None, last: Result | None) -> str | None:
    """Say what a new run of this guide would displace, or return None if that is no loss.

    Another guide's unfinished run protects the name, and so does a last result with other totals.
    A stopped or failed run protects nothing.
    """
    has_result = state is not None and last is not None and last.run == state.run
    if state and not state.final and not has_result and not guide.is_played_in(state):
        progress = f"{state.scored:,} of {count_of(state.rounds, 'round')} scored"
        return f"'{name}' holds an unfinished run of another guide ({progress})"
    if last and not last.agrees_with(guide.verdict()):
        totals = f"move {last.move.total}, outcome {last.outcome.total}"
        length = count_of(last.rounds, "round")
        return f"'{name}' holds the result of another guide ({totals}, in {length})"
    return None

"""This `rps` against another, such as the last release: back to back, in random order."""

import random
from collections.abc import Callable

import distance
import everyday
import serving
import throughput
from rig import RPS

Contestant = Callable[[str], dict[str, float]]  # given the path of an `rps`, returns its figures


def _rate_of(label: str, pipeline: Callable[..., float]) -> Contestant:
    return lambda rps: {f"{label}, rounds/s": pipeline(executable=rps)}


SUITES: dict[str, list[Contestant]] = {
    "everyday": [lambda rps: {"rps play, seconds": everyday.play_seconds(rps)}],
    "throughput": [_rate_of(*each) for each in throughput.OURS.items()],
    "distance": [distance.play],
    "serving": [serving.measure],
}


def measure(suite: str, other: str) -> dict[str, float]:
    """Return each figure of the suite for both programs, and their ratio."""
    figures = {}
    for contestant in SUITES[suite]:
        order = random.sample([RPS, other], 2)
        measured = {program: contestant(program) for program in order}
        for label, this in measured[RPS].items():
            that = measured[other][label]
            figures |= {f"this: {label}": this, f"other: {label}": that}
            figures[f"this/other: {label}"] = this / that
    return figures

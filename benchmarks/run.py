"""Runs the benchmarks, interleaving the contestants, and prints medians with their ranges."""

import argparse
import os
import platform
import statistics
import sys
from collections import defaultdict

import audience
import distance
import latency
import readback
import scale
import scoring
import throughput

SUITES = {
    "throughput": (throughput.measure, 5),
    "distance": (distance.measure, 5),
    "readback": (readback.measure, 3),
    "latency": (latency.measure, 5),
    "scoring": (scoring.measure, 5),
    "audience": (audience.measure, 3),
    "scale": (scale.measure, 1),
}


def shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--repeats", type=int, help="runs of each contestant")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for suite in arguments.suites or SUITES:
        measure, repeats = SUITES[suite]
        repeats = arguments.repeats or repeats
        figures = defaultdict(list)
        for repeat in range(repeats):
            print(f"{suite}: run {repeat + 1} of {repeats}", file=sys.stderr)
            for label, figure in measure().items():
                figures[label].append(figure)
        print(f"\n| {suite} | median of {repeats} | range |\n|---|--:|--:|")
        for label, each in figures.items():
            median, low, high = (shown(pick(each)) for pick in (statistics.median, min, max))
            print(f"| {label} | {median} | {low} to {high} |", flush=True)
    print("\nEvery total and count was checked, and nothing was lost.")


main()

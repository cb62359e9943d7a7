"""Runs the benchmarks, interleaving the contestants, and prints the median, best and worst runs."""

import argparse
import os
import platform
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import audience
import distance
import everyday
import latency
import pairs
import readback
import rig
import scale
import scoring
import serving
import throughput
import tournaments

Measure = Callable[[], dict[str, float]]

SUITES: dict[str, tuple[Measure, int]] = {  # with how many times each is run
    "everyday": (everyday.measure, 15),
    "throughput": (throughput.measure, 15),
    "distance": (distance.measure, 5),
    "serving": (serving.measure, 5),
    "readback": (readback.measure, 3),
    "latency": (latency.measure, 5),
    "scoring": (scoring.measure, 5),
    "audience": (audience.measure, 3),
    "scale": (scale.measure, 1),
    "tournaments": (tournaments.measure, 1),
}
HIGHER_IS_BETTER = "/s"  # the ending of such labels


def shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def table(suite: str, figures: dict[str, list[float]]) -> Iterator[str]:
    yield f"| {suite} | median | best | worst |\n|---|--:|--:|--:|"
    for label, runs in figures.items():
        runs.sort(reverse=label.endswith(HIGHER_IS_BETTER))
        cells = map(shown, (statistics.median(runs), runs[0], runs[-1]))
        yield f"| {label} | {' | '.join(cells)} |"


def run_suite(suite: str, measure: Measure, repeats: int) -> None:
    figures, start = defaultdict(list), time.monotonic()
    for repeat in range(repeats):
        print(f"{suite}: run {repeat + 1} of {repeats}", file=sys.stderr)
        for label, figure in measure().items():
            figures[label].append(figure)
    rows = throughput.table(figures) if suite == "throughput" else table(suite, figures)
    print("", *rows, sep="\n", flush=True)
    print(f"{suite} took {time.monotonic() - start:.0f} s", file=sys.stderr)


def set_variables() -> None:
    """Use none of the user's settings, data or ports. An older `rps` ignores these variables."""
    for name in [each for each in os.environ if each.startswith("RPS_")]:
        del os.environ[name]
    os.environ.update(RPS_NO_DATA="1", RPS_MQTT_PORT="0")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--repeats", type=int, help="runs of each contestant")
    parser.add_argument(
        "--against",
        metavar="RPS",
        type=rig.program,
        help=f"compare with this other rps program, in pairs, in any of {', '.join(pairs.SUITES)}",
    )
    arguments = parser.parse_args()
    known = pairs.SUITES if arguments.against else SUITES
    if unknown := set(arguments.suites) - set(known):
        parser.error(f"no such suite: {', '.join(unknown)}")
    set_variables()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for suite in arguments.suites or known:
        measure, repeats = SUITES[suite]
        if arguments.against:
            suite, measure = f"{suite}, in pairs", partial(pairs.measure, suite, arguments.against)
        run_suite(suite, measure, arguments.repeats or repeats)
    print("\nEvery total and count was checked, and nothing was lost.")


if __name__ == "__main__":
    main()

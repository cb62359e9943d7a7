"""`rps score` and `rps generate`, which need no broker."""

import logging
import math
import secrets
import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

from rps_cli import options
from rps_cli.output import write
from rps_cli.summary import summary
from rps_core.errors import BadInput
from rps_core.text import printable
from rps_live.rows import Table
from rps_simulator import generator
from rps_simulator.parser import guide_file

log = logging.getLogger("rps")


def score(
    guide: options.GuidePath,
    as_json: options.Json = False,
    as_rows: Annotated[bool, Option("--rounds", help="Print every round, as CSV.")] = False,
) -> None:
    """Print a guide's totals at once, with no broker."""
    loaded = guide_file.load(guide)
    if as_rows:
        for block in Table(as_json, with_run=False).blocks("", len(loaded), loaded.codes):
            write(block, end="")
    else:
        write(summary(loaded.verdict(), as_json))


def generate(
    rounds: Annotated[int, Option(metavar="N", min=1, help="How many rounds.")] = 2500,
    seed: Annotated[
        int | None, Option(metavar="S", min=0, help="The same seed gives the same guide.")
    ] = None,
    opponent_weights: Annotated[str, Option(metavar="A,B,C", help="Odds in column 1.")] = "1,1,1",
    advice_weights: Annotated[str, Option(metavar="X,Y,Z", help="Odds in column 2.")] = "1,1,1",
) -> None:
    """Write a random guide to stdout."""
    opponent = _parse_weights(opponent_weights, "--opponent-weights")
    advice = _parse_weights(advice_weights, "--advice-weights")
    if seed is None:
        seed = secrets.randbelow(10**6)
        # The seed is logged only for a guide that goes to a file, since a piped one is used once.
        if sys.stdout.seekable():
            log.info("using --seed %d", seed)
    for block in generator.generate(rounds, seed, opponent, advice):
        write(block, end="")


def _parse_weights(text: str, flag: str) -> list[float]:
    """Parse three weights such as "2,1,1", or raise `BadInput` that names the option `flag`."""
    with suppress(ValueError):
        weights = [float(part) for part in text.split(",")]
        if len(weights) == 3 and all(0 <= each < math.inf for each in weights) and any(weights):
            return weights
    expected = "three numbers such as 2,1,1, none negative and not all zero"
    raise BadInput(f"bad {flag} '{printable(text)}': expected {expected}")

"""`rps score` beside a plain loop, on ten million clean rounds."""

from rig import RPS, guide, peer, timed


def measure() -> dict[str, float]:
    path = guide(10_000_000)
    return {
        "plain loop, seconds": timed(peer("loop.py", path), path),
        "rps score, seconds": timed([RPS, "score", path, "--json"], path),
    }

"""The web server's fast runs share one window."""

from types import SimpleNamespace

import pytest

from rps_core.protocol.timing import WINDOW
from rps_web.writers import shared_window


def state(rate="max", phase="playing", skip_to=0, waiting_for=()):
    return SimpleNamespace(**locals(), sent=1000)


@pytest.mark.parametrize(
    ("others", "window"),
    [
        ([], WINDOW),
        ([state(rate=0.1)] * 15, WINDOW),
        ([state()] * 3, WINDOW // 4),
        ([state(rate=1e6)], WINDOW // 2),
        ([state(rate=200), state()], WINDOW // 3),
        ([state(rate=1, phase="paused", skip_to=5000)], WINDOW // 2),
        ([state(phase="paused"), state(phase="ended"), state(waiting_for=("move",))], WINDOW),
    ],
)
def test_only_fast_runs_take_a_share_of_the_window(others, window):
    assert shared_window([state(), *others]) == window

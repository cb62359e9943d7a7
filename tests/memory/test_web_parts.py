"""The web server's parts that need no broker: the window, kept guides and resuming."""

import json
from types import SimpleNamespace

import pytest
from oracle import EXAMPLE, codes
from rig import ROOT

from rps_core.protocol.messages import Result, State
from rps_core.protocol.role import Connection
from rps_core.protocol.timing import WINDOW
from rps_core.protocol.topics import Envelope
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.producer import Producer
from rps_web.runs import shared_window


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


@pytest.mark.parametrize("meanwhile", ["nothing", "finished", "stopped", "replaced", "cleared"])
def test_a_run_that_ends_while_its_producer_waits_for_the_lease_is_not_played_again(meanwhile):
    stored = json.loads((ROOT / "tests/stored/0.2.0.json").read_text())
    left = State.model_validate_json(json.dumps(stored["rps/killed/state"]))
    result = Result.model_validate(stored["rps/finished/result"])
    channel, message = {
        "nothing": ("result", result),
        "finished": ("state", left.model_copy(update={"phase": "finished"})),
        "stopped": ("state", left.model_copy(update={"phase": "stopped"})),
        "replaced": ("state", left.model_copy(update={"run": "other", "phase": "stopped"})),
        "cleared": ("state", None),
    }[meanwhile]
    producer = Producer(Guide(codes(EXAMPLE)), "ann", Pace(), timeout=30, resume_run=left.run)
    producer.receive(Envelope("ann", "state", left, stored=True), 0)
    producer.receive(Connection(), 0)
    producer.receive(Envelope("ann", channel, message), 1)
    if meanwhile == "nothing":
        assert producer.tick(2)
        assert (producer.state.run, producer.state.sent) == (left.run, 2)
    else:
        assert producer.tick(2) == []

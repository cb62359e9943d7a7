"""The web server's parts that need no broker: the window, kept guides and resuming."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from oracle import EXAMPLE, codes
from rig import ROOT

from rps_core.messages import Result, State
from rps_core.role import Connection
from rps_core.timing import WINDOW
from rps_core.topics import Envelope
from rps_live.storage import open_database
from rps_web import guide_store
from rps_web.fair_share import fair_window
from rps_web.guide_store import GUIDES_FILE, GuideStore, StorageError, guide_id
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.producer import Producer


def state(rate="max", phase="playing", in_flight=0, skip_to=0, waiting_for=()):
    return SimpleNamespace(**locals(), sent=1000, scored=1000 - in_flight)


@pytest.mark.parametrize(
    ("others", "window"),
    [
        ([], WINDOW),
        ([state(rate=0.1)] * 15, WINDOW - 15),
        ([state()] * 3, WINDOW // 4),
        ([state(rate=1e6, in_flight=250)], WINDOW // 2),
        ([state(rate=200, in_flight=10), state()], (WINDOW - 21) // 2),
        ([state(rate=1, phase="paused", skip_to=5000)], WINDOW // 2),
        ([state(phase="paused"), state(phase="ended"), state(waiting_for=("move",))], WINDOW),
    ],
)
def test_a_run_at_full_speed_gets_what_the_others_cannot_use(others, window):
    assert fair_window([state(), *others]) == window


@pytest.fixture
def database():
    with closing(open_database(None, GUIDES_FILE)) as database:
        yield database


def test_a_guide_past_the_limit_is_refused_until_another_is_removed(database, monkeypatch):
    monkeypatch.setattr(guide_store, "MAX_ROUNDS", 10)
    store, long, short = GuideStore(database, "rps"), Guide(b"123456789"), Guide(b"1")
    store.add("ann", long)
    store.add("bob", short)
    store.add("ann", long)  # playing it again takes no more room
    with pytest.raises(StorageError, match=r"up to 10 rounds.*the largest are ann, bob"):
        store.add("cy", short)
    assert store.load("ann", guide_id(long)).codes == long.codes
    store.remove("ann")
    store.add("cy", long)


def test_a_damaged_guide_or_one_of_another_prefix_is_not_loaded(database):
    store, guide = GuideStore(database, "rps"), Guide(b"249")
    store.add("ann", guide)
    assert GuideStore(database, "other").load("ann", guide_id(guide)) is None
    database.execute("UPDATE guides SET codes = ?", (b"248",))
    assert store.load("ann", guide_id(guide)) is None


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

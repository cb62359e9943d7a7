"""A name's record: what it calls for, how it follows its run, and how it is stored."""

import json
import sqlite3
from contextlib import closing

import pytest
from rig import ROOT

from rps_core.errors import BadInput
from rps_core.protocol.messages import State
from rps_core.protocol.topics import Envelope
from rps_core.storage import Database, StorageError
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide
from rps_web import guide_store
from rps_web.guide_store import GUIDES_FILE, GuideStore
from rps_web.records import KeptGuide, Record, Request, guide_id, next_step

GUIDE = Guide(b"249")
STATE = json.loads((ROOT / "tests/stored/0.2.0.json").read_text())["rps/killed/state"]
ASKED_AT = 100.0
RUNS = {"ours": ASKED_AT + 1, "older": ASKED_AT - 1, "newer": ASKED_AT + 1}  # and when each began


def record_of(wanted="play", guide=GUIDE):
    request = Request(wanted=wanted, asked_at=ASKED_AT, pending_on=None)
    if wanted == "remove":
        return Record(request)
    key = guide_id(guide)
    return Record(request, {key: KeptGuide(guide, None)}).changed(run="ours", guide=key)


def view_of(broker, **more):
    """From words such as "ours playing live"."""
    view = TournamentView()
    if broker != "empty":
        run, phase, *live = broker.split()
        fields = {"seal": None, "run": run, "phase": phase, "started_at": RUNS[run]}
        state = State.model_validate_json(json.dumps(STATE | fields | more))
        view.apply(Envelope("ann", "state", state, stored=not live))
    return view


# wanted, the broker, the step if the request is pending there, and the step otherwise
CASES = [
    ("play", "empty", "start", "nothing"),
    ("play", "older finished", "start", "nothing"),
    ("play", "older playing", "start", "nothing"),
    ("play", "older playing live", "nothing", "nothing"),
    ("play", "newer finished", "nothing", "nothing"),
    ("play", "newer playing", "nothing", "nothing"),
    ("play", "ours playing", "resume", "resume"),
    ("play", "ours paused", "resume", "resume"),
    ("play", "ours ended", "resume", "resume"),
    ("play", "ours playing live", "nothing", "nothing"),
    ("play", "ours finished", "nothing", "nothing"),
    ("play", "ours failed", "nothing", "nothing"),
    ("play", "ours stopped", "nothing", "nothing"),
    ("stop", "empty", "start", "nothing"),
    ("stop", "ours playing", "resume", "resume"),
    ("stop", "ours paused live", "stop", "stop"),
    ("stop", "ours stopped", "nothing", "nothing"),
    ("stop", "newer playing live", "nothing", "nothing"),
    ("remove", "empty", "clear", "nothing"),
    ("remove", "older finished", "clear", "nothing"),
    ("remove", "older playing", "clear", "nothing"),
    ("remove", "older playing live", "nothing", "nothing"),
    ("remove", "newer finished", "nothing", "nothing"),
]


@pytest.mark.parametrize(("wanted", "broker", "if_pending", "otherwise"), CASES)
def test_the_next_step(wanted, broker, if_pending, otherwise):
    record, view = record_of(wanted), view_of(broker)
    assert next_step(record, view, is_pending=True) == if_pending
    assert next_step(record, view, is_pending=False) == otherwise
    assert record.following(view).guides == record.guides


def test_nothing_is_played_without_its_guide():
    record = record_of()._replace(guides={})
    assert next_step(record, view_of("ours playing"), is_pending=True) == "nothing"


@pytest.mark.parametrize(
    ("broker", "sent_at", "follows"),
    [
        ("ours paused live", ASKED_AT - 5, True),
        ("ours paused", ASKED_AT + 5, True),
        ("ours paused", ASKED_AT - 5, False),
        ("newer paused live", ASKED_AT + 5, False),
    ],
)
def test_a_record_follows_the_pace_of_its_run_but_not_an_older_save(broker, sent_at, follows):
    request = record_of().following(view_of(broker, rate=7, sent_at=sent_at)).request
    assert (request.rate, request.paused) == ((7, True) if follows else ("max", False))


def test_a_stop_from_any_client_is_recorded():
    assert record_of().following(view_of("ours stopped")).request.wanted == "stop"


@pytest.fixture
def database():
    with Database(None, GUIDES_FILE) as database:
        yield database


async def opened(database, prefix="rps"):
    store = GuideStore(database, prefix)
    await store.open()
    return store


async def test_a_guide_past_the_limit_is_refused_until_another_is_removed(database, monkeypatch):
    monkeypatch.setattr(guide_store, "MAX_ROUNDS", 10)
    store, long, short = await opened(database), Guide(b"123456789"), Guide(b"1")

    async def upload(name, guide):
        await store.update(name, lambda _: record_of(guide=guide))

    await upload("ann", long)
    await upload("bob", short)
    await upload("ann", Guide(long.codes))  # playing it again takes no more room
    with pytest.raises(StorageError, match=r"up to 10 rounds.*the largest are ann, bob"):
        await upload("cy", short)
    assert (await opened(database)).record("ann").guides[guide_id(long)].guide.codes == long.codes
    await store.update("ann", lambda _: Record())
    await upload("cy", long)
    assert set(store.records) == set((await opened(database)).records) == {"bob", "cy"}


async def test_a_damaged_guide_or_one_of_another_prefix_is_not_loaded(database, caplog):
    await (await opened(database)).update("ann", lambda _: record_of())
    assert (await opened(database, "other")).records == {}
    await database.run(lambda sql: sql.execute("UPDATE guides SET codes = ?", [b"248"]).rowcount)
    assert (await opened(database)).record("ann").guides == {}
    assert "ann: a kept guide is damaged" in caplog.text
    await database.run(lambda sql: sql.execute("UPDATE requests SET request = '{}'").rowcount)
    with pytest.raises(BadInput, match=r"guides\.sqlite3 is damaged"):
        await opened(database)


async def test_format_1_is_migrated_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / GUIDES_FILE.file_name)) as old:
        old.executescript((ROOT / "tests/stored/0.3.0/guides.sql").read_text())
    with Database(tmp_path, GUIDES_FILE) as database:
        store = await opened(database)
    key = guide_id(GUIDE)
    assert {
        name: {key: kept.finished_run for key, kept in record.guides.items()}
        for name, record in store.records.items()
    } == {
        "finished": {key: "rce657d911381"},
        "stopped": {key: "r832750744b02"},
        "paused": {key: None},
    }
    assert store.record("paused").request.model_dump() == {
        "wanted": "play",
        "asked_at": pytest.approx(1798217229.2744105, abs=0.001),
        "pending_on": "embedded",
        "run": "raf1b8da6b6ff",
        "guide": key,
        "rate": 5,
        "paused": True,
        "skip_to": 0,
    }

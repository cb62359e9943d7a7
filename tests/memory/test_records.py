"""A run's record: when it calls for restoring, how it follows its run, and how it is stored."""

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
from rps_web import records
from rps_web.migrations import GUIDES_FILE
from rps_web.records import Kept, Record, RecordStore, guide_id

GUIDE = Guide(b"249")
STATE = json.loads((ROOT / "tests/stored/0.2.0.json").read_text())["rps/killed/state"]
NOW = 100.0
RUNS = {  # the epoch and the start of each
    "ours": (5, NOW + 1),
    "replaced": (4, NOW + 3600),
    "older": (3, NOW - 1),
    "newer": (6, NOW + 2),
    "newer-by-a-slow-clock": (6, NOW - 3600),
    "newer-on-an-emptied-broker": (1, NOW + 2),
}


def record_of(name="ann", guide=GUIDE, **more):
    facts = {"run": "ours", "replaced": "replaced", "epoch": 5, "broker": "here"} | more
    return Record(name=name, guide=guide_id(guide), created_at=NOW, paced_at=NOW, **facts)


def view_of(broker, **more):
    """From words such as "ours playing live"."""
    view = TournamentView()
    if broker != "empty":
        run, phase, *live = broker.split()
        fields = {"run": run, "phase": phase, "epoch": RUNS[run][0], "started_at": RUNS[run][1]}
        state = State.model_validate_json(json.dumps(STATE | fields | more))
        view.apply(Envelope("ann", "state", state, stored=not live))
    return view


@pytest.mark.parametrize(
    "broker", ["empty", "replaced finished", "older paused", "ours playing", "ours failed"]
)
def test_what_is_restored(broker):
    assert record_of().needs_restoring(view_of(broker).state)


@pytest.mark.parametrize(
    "broker",
    ["ours finished", "ours stopped", *(f"{run} playing" for run in RUNS if "newer" in run)],
)
def test_what_is_left_alone(broker):
    assert not record_of().needs_restoring(view_of(broker).state)


@pytest.mark.parametrize(
    ("broker", "sent_at", "follows"),
    [
        ("ours paused live", NOW - 5, True),
        ("ours paused", NOW + 5, True),
        ("ours paused", NOW - 5, False),
    ],
)
def test_a_record_follows_the_pace_of_its_run_but_not_an_older_save(broker, sent_at, follows):
    view = view_of(broker, rate=7, sent_at=sent_at)
    record = record_of().following(view.state, view, "here")
    assert (record.rate, record.paused) == ((7, True) if follows else ("max", False))


@pytest.fixture
def database():
    with Database(None, GUIDES_FILE) as database:
        yield database


async def opened(database, prefix="rps", broker="here"):
    store = RecordStore(database, prefix, broker)
    await database.run(store.read)
    return store


async def test_a_guide_past_the_limit_is_refused_until_another_is_removed(database, monkeypatch):
    monkeypatch.setattr(records, "MAX_ROUNDS", 10)
    store, long, short = await opened(database), Guide(b"123456789"), Guide(b"1")

    def upload(name, guide, run):
        store.check_room(record := record_of(name, guide, run=run))
        store.put(Kept(record, guide))

    upload("ann", long, "first")
    upload("bob", short, "second")
    upload("ann", long, "third")  # playing it again takes no more room
    with pytest.raises(StorageError, match=r"up to 10 rounds.*the largest are ann, bob"):
        upload("cy", short, "fourth")
    for record, _ in store.own("ann"):
        store.delete(record)
    upload("cy", long, "fifth")
    await store.saver.save()
    assert set(store.names) == set((await opened(database)).names) == {"bob", "cy"}


async def test_a_damaged_guide_or_one_of_another_prefix_is_not_loaded(database, caplog):
    store = await opened(database)
    store.put(Kept(record_of(), GUIDE))
    await store.saver.save()
    assert (await opened(database)).current("ann").guide.codes == GUIDE.codes
    assert (await opened(database, "other")).names == {}
    assert (await opened(database, broker="other")).current("ann") is None
    await database.run(lambda sql: sql.execute("UPDATE records SET codes = ?", [b"248"]).rowcount)
    assert (await opened(database)).names == {}
    assert "ann: a kept guide is damaged" in caplog.text
    await database.run(lambda sql: sql.execute("UPDATE records SET record = '{}'").rowcount)
    with pytest.raises(BadInput, match=r"guides\.sqlite3 is damaged"):
        await opened(database)


async def migrated(folder, release, more=""):
    """Each record's run, by name, with its guide, broker, rate, and whether paused and stopped."""
    with closing(sqlite3.connect(folder / GUIDES_FILE.file_name)) as old:
        old.executescript((ROOT / f"tests/stored/{release}/guides.sql").read_text() + more)
    with Database(folder, GUIDES_FILE) as database:
        query = "SELECT name FROM sqlite_master WHERE sql NOTNULL"
        assert await database.run(lambda sql: sql.execute(query).fetchall()) == [("records",)]
        return {
            (name, run): (guide.codes, record.broker, record.rate, record.paused, record.stopped)
            for name, runs in (await opened(database)).names.items()
            for run, (record, guide) in runs.items()
        }


async def test_format_1_is_migrated_whole(tmp_path):
    checksum = guide_id(Guide(b"1")).checksum
    short = f"INSERT INTO guides VALUES ('rps', 'stopped', 1, {checksum}, NULL, x'31');"
    assert await migrated(tmp_path, "0.3.0", short) == {
        ("finished", "rce657d911381"): (b"249", None, "max", False, False),
        ("stopped", "r832750744b02"): (b"249", None, "max", False, False),
        ("stopped", "unknown-4"): (b"1", None, "max", False, False),
        ("paused", "raf1b8da6b6ff"): (b"249", None, 5, True, False),
    }


async def test_format_2_is_migrated_whole_but_for_a_pending_removal(tmp_path):
    request = {
        "wanted": "remove",
        "asked_at": 1,
        "pending_on": "embedded",
        "run": "",
        "guide": [0, 0],
    }
    removal = f"INSERT INTO requests VALUES ('rps', 'removed', '{json.dumps(request)}');"
    assert await migrated(tmp_path, "0.4.0", removal) == {
        ("finished", "re001565f7cd6"): (b"249", None, "max", False, False),
        ("stopped", "r70eb2dcefa58"): (b"249", None, "max", False, False),
        ("stopped", "r6d114b95cfd7"): (b"249", "embedded", 5, True, True),
        ("paused", "rd35bb2db8ff0"): (b"249", "embedded", 5, True, False),
    }

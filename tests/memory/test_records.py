"""The server's records: the decision on each, and how they are stored."""

import json
import sqlite3
from contextlib import closing

import pytest
from rig import ROOT

from rps_core.errors import BadInput
from rps_core.protocol.messages import Result, State
from rps_core.protocol.topics import Envelope
from rps_core.storage import Database, StorageError
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide
from rps_web import records
from rps_web.decisions import decide, listed
from rps_web.migrations import GUIDES_FILE
from rps_web.records import Record, RecordStore, guide_id

GUIDE, OTHER_GUIDE = Guide(b"249"), Guide(b"1")
STORED = json.loads((ROOT / "tests/stored/0.2.0.json").read_text())


def record_of(name="ann", guide=GUIDE, run="ours", **more):
    return Record(name=name, guide=guide_id(guide), run=run, **more)


def view_of(current=None, previous=None, **more):
    """`current` is a run and its phase, such as "ours paused". `previous` is a run."""
    view = TournamentView()

    def retain(channel, model, source, **fields):
        message = model.model_validate_json(json.dumps(STORED[source] | fields))
        view.apply(Envelope("ann", channel, message, stored=True))

    if current:
        run, phase = current.split()
        retain("state", State, "rps/killed/state", run=run, phase=phase, **more)
        if phase == "finished":
            retain("result", Result, "rps/finished/result", run=run)
    if previous:
        retain("previous", Result, "rps/finished/result", run=previous)
    return view


@pytest.mark.parametrize(
    ("current", "previous", "stopped", "decision"),
    [
        ("ours waiting", None, False, "resume"),
        ("ours paused", "other", False, "resume"),
        ("ours ended", None, False, "resume"),
        ("ours playing", None, True, "keep"),  # the broker is back at a save from before the stop
        ("ours finished", None, False, "keep"),
        ("ours stopped", None, True, "keep"),
        ("ours failed", None, False, "keep"),
        ("other playing", "ours", False, "keep"),
        ("other stopped", "ours", False, "keep"),
        ("other finished", "ours", False, "delete"),
        ("other playing", None, True, "delete"),
        ("other finished", None, False, "list"),
        (None, None, False, "list"),
        (None, None, True, "list"),
    ],
)
def test_the_decision_on_a_record(current, previous, stopped, decision):
    assert decide(record_of(stopped=stopped), view_of(current, previous)) == decision


def test_a_run_that_someone_resumed_with_their_own_scorer_is_not_resumed():
    assert decide(record_of(), view_of("ours playing", without=["move"])) == "keep"


def test_a_guide_is_listed_once_and_only_if_no_run_on_the_broker_plays_it():
    first, again = record_of(run="first"), record_of(run="again")
    other = record_of(guide=OTHER_GUIDE, run="other")
    assert listed([first, other, again], view_of()) == [again, other]
    assert listed([first, other], view_of("theirs finished")) == [other]
    assert listed([first, again], view_of("theirs playing", "first", rounds=5)) == []


@pytest.fixture
def database():
    with Database(None, GUIDES_FILE) as database:
        yield database


async def opened(database, prefix="rps"):
    store = RecordStore(database, prefix)
    await database.run(store.read)
    return store


async def test_a_guide_past_the_limit_is_refused_until_another_is_removed(database, monkeypatch):
    monkeypatch.setattr(records, "MAX_ROUNDS", 10)
    store, long, short = await opened(database), Guide(b"123456789"), Guide(b"1")

    def upload(name, guide, run):
        store.check_room(record := record_of(name, guide, run=run))
        store.put(record, guide)

    upload("ann", long, "first")
    upload("bob", short, "second")
    upload("ann", long, "third")  # playing it again takes no more room
    with pytest.raises(StorageError, match=r"up to 10 rounds.*the largest are ann, bob"):
        upload("cy", short, "fourth")
    for record in store.of("ann"):
        store.delete(record)
    upload("cy", long, "fifth")
    await store.saver.save()
    assert set(store.names) == set((await opened(database)).names) == {"bob", "cy"}


async def test_a_damaged_guide_or_one_of_another_prefix_is_not_loaded(database, caplog):
    store = await opened(database)
    store.put(record_of(), GUIDE)
    await store.saver.save()
    assert (await opened(database)).guides["ours"].codes == GUIDE.codes
    assert (await opened(database, "other")).names == {}
    await database.run(lambda sql: sql.execute("UPDATE records SET codes = ?", [b"248"]).rowcount)
    assert (await opened(database)).names == {}
    assert "ann: a kept guide is damaged" in caplog.text
    await database.run(lambda sql: sql.execute("UPDATE records SET record = '{}'").rowcount)
    with pytest.raises(BadInput, match=r"guides\.sqlite3 is damaged"):
        await opened(database)


async def migrated(folder, release, more=""):
    """Each record's run, by name, with its guide, its rate, and whether it was stopped."""
    with closing(sqlite3.connect(folder / GUIDES_FILE.file_name)) as old:
        old.executescript((ROOT / f"tests/stored/{release}/guides.sql").read_text() + more)
    with Database(folder, GUIDES_FILE) as database:
        query = "SELECT name FROM sqlite_master WHERE sql NOTNULL"
        assert await database.run(lambda sql: sql.execute(query).fetchall()) == [("records",)]
        store = await opened(database)
        return {
            (name, run): (store.guides[run].codes, record.rate, record.stopped)
            for name, runs in store.names.items()
            for run, record in runs.items()
        }


async def test_format_1_is_migrated_whole(tmp_path):
    checksum = guide_id(Guide(b"1")).checksum
    short = f"INSERT INTO guides VALUES ('rps', 'stopped', 1, {checksum}, NULL, x'31');"
    assert await migrated(tmp_path, "0.3.0", short) == {
        ("finished", "rce657d911381"): (b"249", "max", False),
        ("stopped", "r832750744b02"): (b"249", "max", False),
        ("stopped", "unknown-4"): (b"1", "max", False),
        ("paused", "raf1b8da6b6ff"): (b"249", 5, False),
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
        ("finished", "re001565f7cd6"): (b"249", "max", False),
        ("stopped", "r70eb2dcefa58"): (b"249", "max", False),
        ("stopped", "r6d114b95cfd7"): (b"249", 5, True),
        ("paused", "rd35bb2db8ff0"): (b"249", 5, False),
    }


async def test_format_3_as_0_5_0_wrote_it_opens_whole(tmp_path):
    assert await migrated(tmp_path, "0.5.0") == {
        ("finished", "r1250f1729d69"): (b"249", "max", False),
        ("stopped", "r7b619e98942c"): (b"249", "max", False),
        ("stopped", "r24fa23994827"): (b"249", 5, True),
        ("paused", "ra48854b215c0"): (b"249", 5, False),
    }

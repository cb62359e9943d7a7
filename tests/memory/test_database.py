"""A `Database` has stored what it said it has, whatever happens to its file."""

import sqlite3
import threading
from contextlib import closing

import pytest

from rps_core.errors import BadInput
from rps_live.storage import Database, FileFormat, StorageError

NOTES = FileFormat("notes.sqlite3", "CREATE TABLE notes (text TEXT);")
SIGNED = NOTES._replace(migrations=("ALTER TABLE notes ADD author TEXT DEFAULT 'ann';",))


def add(text):
    return lambda connection: connection.execute("INSERT INTO notes VALUES (?)", [text]).rowcount


def read(connection):
    return connection.execute("SELECT * FROM notes").fetchall()


async def stored(folder, file_format=NOTES):
    with Database(folder, file_format) as database:
        return await database.run(read)


def edit(folder, script):
    with closing(sqlite3.connect(folder / NOTES.file_name)) as connection:
        connection.executescript(script)


@pytest.fixture
async def folder(tmp_path):
    with Database(tmp_path / "data", NOTES) as database:
        assert await database.run(add("first")) == 1
    return tmp_path / "data"


async def test_a_function_is_one_transaction_off_the_event_loop(folder):
    def fail_halfway(connection):
        add("second")(connection)
        connection.execute("INSERT INTO missing VALUES (1)")

    with Database(folder, NOTES) as database:
        assert await database.run(lambda _: threading.get_ident()) != threading.get_ident()
        with pytest.raises(StorageError, match=r"cannot write to notes\.sqlite3: no such table"):
            await database.run(fail_halfway)
    assert await stored(folder) == [("first",)]


async def test_an_older_format_is_migrated_whole_or_not_at_all(folder):
    with pytest.raises(BadInput, match="no such table"):
        Database(folder, SIGNED._replace(migrations=(*SIGNED.migrations, "DROP TABLE missing;")))
    assert await stored(folder) == [("first",)]
    assert await stored(folder, SIGNED) == await stored(folder, SIGNED) == [("first", "ann")]
    assert await stored(None, SIGNED) == []


async def test_a_file_is_healthy_after_analyze(folder):
    edit(folder, "ANALYZE")
    assert await stored(folder) == [("first",)]


async def test_the_cure_for_a_restored_dump_works(folder):
    with closing(sqlite3.connect(folder / NOTES.file_name)) as connection:
        dump = "\n".join(connection.iterdump())
    (folder / NOTES.file_name).unlink()
    edit(folder, dump)
    with pytest.raises(BadInput, match="restored from a dump") as refusal:
        Database(folder, SIGNED)
    edit(folder, str(refusal.value).split("`")[1])
    assert await stored(folder, SIGNED) == [("first", "ann")]


@pytest.mark.parametrize("link", ["a", "a/b", "a/b/notes.sqlite3"])
def test_a_dangling_link_is_named(tmp_path, link):
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to("unmounted")
    with pytest.raises(BadInput, match=f"{link} is a link to unmounted, which does not exist"):
        Database(tmp_path / "a" / "b", NOTES)

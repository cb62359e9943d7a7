"""A `Database` has stored what it said it has, whatever happens to its file."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest

from rps_core.errors import BadInput
from rps_core.storage import Database, FileFormat, StorageError

NOTES = FileFormat("notes.sqlite3", ("CREATE TABLE notes (text TEXT);",))
SIGNED = NOTES._replace(
    scripts=(
        *NOTES.scripts,
        "ALTER TABLE notes ADD author TEXT DEFAULT 'ann';",
    )
)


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
        Database(folder, SIGNED._replace(scripts=(*SIGNED.scripts, "DROP TABLE missing;")))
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


def replace_with_copy(path, content):
    path.with_name("copy").write_bytes(content)
    path.with_name("copy").replace(path)


@pytest.mark.parametrize("change", [replace_with_copy, lambda path, _: path.unlink()])
async def test_a_file_that_another_program_replaced_is_reported_and_left_alone(folder, change):
    path = folder / NOTES.file_name
    older = path.read_bytes()
    database = Database(folder, NOTES)
    await database.run(add("second"))
    change(path, older)
    with pytest.raises(StorageError, match="another program replaced"):
        await database.run(add("third"))
    with pytest.raises(StorageError, match="may lack the latest changes"), database:
        pass
    assert not path.exists() or path.read_bytes() == older


async def test_a_replacement_during_a_transaction_is_reported(folder):
    def add_and_replace(connection):
        add("second")(connection)
        replace_with_copy(folder / NOTES.file_name, (folder / NOTES.file_name).read_bytes())

    database = Database(folder, NOTES)
    with pytest.raises(StorageError, match="another program replaced"):
        await database.run(add_and_replace)
    with pytest.raises(StorageError), database:
        pass


async def test_a_file_of_an_earlier_release_shrinks_with_its_journal(folder):
    edit(folder, "PRAGMA auto_vacuum = NONE; VACUUM; INSERT INTO notes VALUES (zeroblob(4000000))")
    with Database(folder, NOTES) as database:
        await database.run(delete_all_but_first)
        assert sum(path.stat().st_size for path in folder.iterdir()) < 300_000
    assert await stored(folder) == [("first",)]


def delete_all_but_first(connection):
    connection.execute("DELETE FROM notes WHERE text IS NOT 'first'")


async def test_a_new_timestamp_is_no_reason_to_stop(folder):
    with Database(folder, NOTES) as database:
        os.utime(folder / NOTES.file_name, (1, 1))
        await database.run(add("second"))
    assert await stored(folder) == [("first",), ("second",)]


async def test_only_the_user_can_read_what_is_created(tmp_path):
    with Database(tmp_path / "a" / "b", NOTES) as database:
        await database.run(add("first"))
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("a/**/*")}
    assert modes == {"b": 0o700, "notes.sqlite3": 0o600, "notes.sqlite3-journal": 0o600}
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o700

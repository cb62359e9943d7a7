"""A data folder is opened whole, or refused and left exactly as it was."""

import os
import sqlite3
from contextlib import closing

import pytest

from rps_core import storage
from rps_core.errors import BadInput
from rps_core.storage import FileFormat, check_folder, open_database

NOTES = FileFormat("notes.sqlite3", ("CREATE TABLE notes (text TEXT);",))
OTHER = NOTES._replace(file_name="other.sqlite3")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LOCK_WAIT", 0)
    folder = tmp_path / "new" / "data"
    with closing(open_database(folder, NOTES)) as database, database:
        database.executemany("INSERT INTO notes VALUES (?)", [("kept" * 100,)] * 100)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_refused(folder, cause):
    before = contents(folder)
    with pytest.raises(BadInput, match=cause):
        check_folder(folder, OTHER, NOTES)
    with pytest.raises(BadInput, match=cause):
        open_database(folder, NOTES)
    assert contents(folder) == before


def test_what_was_written_is_there_at_the_next_start(folder):
    check_folder(folder, NOTES, OTHER)
    assert list(contents(folder)) == [NOTES.file_name]
    with closing(open_database(folder, NOTES)) as database:
        assert database.execute("SELECT count(*) FROM notes").fetchone() == (100,)
        assert database.execute("PRAGMA user_version").fetchone() == (1,)


def test_a_file_has_one_owner_but_a_folder_can_be_shared(folder):
    with closing(open_database(folder, NOTES)), closing(open_database(folder, OTHER)):
        assert_refused(folder, "sqlite3 is in use")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + bytes(4096) + data[12288:],
        lambda data: data.replace(b"CREATE TABLE", b"CRE\xff\xffE TABLE"),
    ],
    ids=["replaced", "cut short", "a page zeroed", "in the schema"],
)
def test_a_damaged_file_is_refused(folder, damage):
    path = folder / NOTES.file_name
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(folder, "notes.sqlite3 is damaged")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 2", "from a later version"),
        ("PRAGMA user_version = 0", "not written by rps-live"),
        ("DROP TABLE notes", "not written by rps-live"),
    ],
)
def test_a_file_in_another_format_is_refused(folder, change, cause):
    with closing(sqlite3.connect(folder / NOTES.file_name)) as database:
        database.execute(change)
    assert_refused(folder, cause)


def test_an_unwritable_folder_is_refused(folder, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root ignores the permission bits
    assert_refused(folder, "is not writable")


def test_a_file_is_not_taken_for_a_folder(folder):
    with pytest.raises(BadInput, match="is not a folder"):
        open_database(folder / NOTES.file_name / "below", NOTES)

"""Opens the SQLite files in a `--data` folder.

Each file has one owner, which locks it for as long as the connection is open. The operating system
releases the lock when a process dies, so there is no lock file to go stale. Different files in one
folder can belong to different processes. Nothing is written to a file until it has been checked.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple, NoReturn

from rps_core.errors import BadInput

LOCK_WAIT = 1.0  # seconds; after a quick restart, the previous owner may still be exiting
COLUMNS = """
    SELECT tables.name, columns.name
    FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table'
"""


class FileFormat(NamedTuple):
    """One kind of file in a data folder."""

    file_name: str
    schema: str  # CREATE statements, each ending in a semicolon
    version: int = 1  # stored as `PRAGMA user_version`


def open_database(folder: Path | None, file_format: FileFormat) -> sqlite3.Connection:
    """Open and lock the file, creating it and the folder if needed. With no folder, use memory.

    Raises BadInput if the folder cannot be used. Write inside `with connection:`, which commits
    or rolls back. Any thread may use the connection, one at a time. Do not carry it across a fork.
    """
    if folder is None:
        return _create_tables(sqlite3.connect(":memory:", check_same_thread=False), file_format)
    with _as_bad_input(folder, file_format.file_name), ExitStack() as on_failure:
        _check_writable(folder, file_format.file_name)
        folder.mkdir(parents=True, exist_ok=True)
        database = on_failure.enter_context(closing(_connect(folder / file_format.file_name)))
        if not _lock_and_check(database, folder, file_format):
            _create_tables(database, file_format)
        on_failure.pop_all()
    return database


def check_folder(folder: Path, *file_formats: FileFormat) -> None:
    """Raise BadInput if `open_database` would refuse one of these files. Nothing is created.

    A command that opens several files calls this first, so that a refusal of the second does not
    come after it has written to the first.
    """
    for file_format in file_formats:
        path = folder / file_format.file_name
        with _as_bad_input(folder, path.name):
            _check_writable(folder, path.name)
            if path.exists():
                with closing(_connect(path)) as database:
                    _lock_and_check(database, folder, file_format)


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path.absolute(), timeout=LOCK_WAIT, check_same_thread=False)


def _check_writable(folder: Path, file_name: str) -> None:
    """SQLite opens a read-only file without complaint, and fails only at the first write."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        _refuse(folder, f"{nearest} is not a folder")
    for path in (nearest, folder / file_name):
        if path.exists() and not os.access(path, os.W_OK):
            _refuse(folder, f"{path} is not writable")


def _lock_and_check(database: sqlite3.Connection, folder: Path, file_format: FileFormat) -> bool:
    """Return whether the file has its tables, or False if it is still empty."""
    name = file_format.file_name
    database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK;")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > file_format.version:
        formats = f"format {version}; this version reads format {file_format.version}"
        _refuse(folder, f"{name} is from a later version of rps-live ({formats})")
    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        _refuse(folder, f"{name} is damaged")
    columns = set(database.execute(COLUMNS))
    if not version and not columns:
        return False
    with closing(open_database(None, file_format)) as model:
        if version != file_format.version or columns != set(model.execute(COLUMNS)):
            _refuse(folder, f"{name} is damaged, or was not written by rps-live")
    return True


def _create_tables(database: sqlite3.Connection, file_format: FileFormat) -> sqlite3.Connection:
    version = f"PRAGMA user_version = {file_format.version};"
    database.executescript(f"BEGIN; {file_format.schema} {version} COMMIT;")
    return database


@contextmanager
def _as_bad_input(folder: Path, file_name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _refuse(folder, str(error.strerror))
    except UnicodeDecodeError:  # SQLite's own error message quoted the damaged bytes
        _refuse(folder, f"{file_name} is damaged")
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", None):
            case sqlite3.SQLITE_BUSY:
                _refuse(folder, f"{file_name} is in use by another process")
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                _refuse(folder, f"{file_name} is damaged")
        _refuse(folder, f"{file_name}: {error}")


def _refuse(folder: Path, cause: str) -> NoReturn:
    raise BadInput(f"cannot use the data folder {folder}: {cause}") from None

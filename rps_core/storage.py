"""The SQLite files in a `--data` folder.

Each file has one owner, which locks it for as long as the connection is open. The operating system
releases the lock when a process dies, so there is no lock file to go stale. Different files in one
folder can belong to different processes. Nothing is written to a file until it has been checked.
"""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn, Self, TypeVar

from rps_core.errors import BadInput, RpsError

LOCK_WAIT = 1.0  # seconds; after a quick restart, the previous owner may still be exiting
NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # the second is for a quota
USUAL = """
    PRAGMA journal_mode = DELETE;
    PRAGMA journal_size_limit = 262144; -- or the journal of a locked file never shrinks
    PRAGMA max_page_count = 2147483647;
"""
# Even a deletion needs room for its journal. One in memory is no help after a crash in mid-write,
# so it is used only on a full disk, and only for a transaction that does not enlarge the file.
ON_A_FULL_DISK = """
    PRAGMA journal_mode = OFF; -- older versions of SQLite close the journal file only for this
    PRAGMA journal_mode = MEMORY;
    PRAGMA max_page_count = 1; -- a limit below the present size means the present size
"""
COLUMNS = """
    SELECT tables.name, columns.name
    FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*' -- as ANALYZE adds
"""

Value = TypeVar("Value")


class StorageError(RpsError):
    """A write was refused. What the file held before is intact."""

    exit_code = 2


class FileFormat(NamedTuple):
    """One kind of file in a data folder. Each SQL statement here ends in a semicolon."""

    file_name: str
    schema: str  # creates format 1
    migrations: tuple[str, ...] = ()  # the first turns format 1 into 2, and so on

    @property
    def scripts(self) -> tuple[str, ...]:
        """A file has run as many of these as its `PRAGMA user_version` says."""
        return (self.schema, *self.migrations)


class Database:
    """One file of a data folder, used from a thread of its own so that a slow disk holds up nobody.

    With no folder it is in memory. Creating it raises BadInput if the folder cannot be used.
    """

    def __init__(self, folder: Path | None, file_format: FileFormat) -> None:
        self._name = file_format.file_name
        self._path = folder / self._name if folder else None
        self._connection = open_database(folder, file_format)
        self._inode, self._modified = _stamp(self._path)
        self._thread = ThreadPoolExecutor(1, "rps-storage")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._connection.close()
        self._check_unchanged()

    async def run(self, function: Callable[[sqlite3.Connection], Value]) -> Value:
        """Call the function in one transaction, and return its value once that is on the disk.

        Calls run in the order made. Any exception rolls the transaction back, and one from SQLite
        becomes a StorageError. Cancelling does not stop a transaction that has begun. The function
        must not keep the connection or a cursor, and on a full disk it may be called twice.
        """
        return await asyncio.wrap_future(self._thread.submit(self._transact, function))

    def _transact(self, function: Callable[[sqlite3.Connection], Value]) -> Value:
        self._check_unchanged()
        try:
            value = _commit(self._connection, function)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"cannot write to {self._name}: {error}") from None
        finally:
            _, self._modified = _stamp(self._path)
        self._check_unchanged()
        return value

    def _check_unchanged(self) -> None:
        """SQLite would go on writing to a file that a sync tool, say, has replaced with a copy."""
        if _stamp(self._path) != (self._inode, self._modified):
            raise StorageError(
                f"cannot write to {self._name}: another program changed, replaced or deleted it, "
                "so it may lack the latest changes; restart to use it as it is now"
            )


def _stamp(path: Path | None) -> tuple[int, int]:
    with suppress(OSError):
        if stat := path and path.stat():
            return stat.st_ino, stat.st_mtime_ns
    return 0, 0


def _commit(
    connection: sqlite3.Connection, function: Callable[[sqlite3.Connection], Value]
) -> Value:
    def attempt(settings: str) -> Value:
        with connection:
            connection.executescript(f"{settings} BEGIN")
            return function(connection)

    try:
        return attempt(USUAL)
    except sqlite3.OperationalError as error:
        if getattr(error, "sqlite_errorcode", None) not in NO_ROOM:
            raise
    return attempt(ON_A_FULL_DISK)


def open_database(folder: Path | None, file_format: FileFormat) -> sqlite3.Connection:
    """Lock the file and bring it to the latest format, creating it and the folder if needed."""
    if folder is None:
        return _migrate(sqlite3.connect(":memory:", check_same_thread=False), file_format.scripts)
    with _as_bad_input(folder, file_format.file_name), ExitStack() as on_failure:
        _check_writable(folder, file_format.file_name)
        folder.mkdir(parents=True, exist_ok=True)
        connection = on_failure.enter_context(closing(_connect(folder / file_format.file_name)))
        _lock_and_check(connection, folder, file_format)
        if connection.execute("PRAGMA auto_vacuum").fetchone() == (0,):  # deleting frees no room
            with suppress(sqlite3.OperationalError):  # on a full disk, this waits for a later start
                connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM;")
        _migrate(connection, file_format.scripts)
        on_failure.pop_all()
    return connection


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
                with closing(_connect(path)) as connection:
                    _lock_and_check(connection, folder, file_format)


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path.absolute(), timeout=LOCK_WAIT, check_same_thread=False)


def _check_writable(folder: Path, file_name: str) -> None:
    """SQLite opens a read-only file without complaint, and fails only at the first write."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    for path in (nearest, folder / file_name):
        if path.is_symlink() and not path.exists():
            _refuse(folder, f"{path} is a link to {path.readlink()}, which does not exist")
        if path.exists() and not os.access(path, os.W_OK):
            _refuse(folder, f"{path} is not writable")
    if not nearest.is_dir():
        _refuse(folder, f"{nearest} is not a folder")


def _lock_and_check(connection: sqlite3.Connection, folder: Path, file_format: FileFormat) -> None:
    name, scripts = file_format.file_name, file_format.scripts
    connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK;")
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(scripts):
        formats = f"format {version}; this version reads format {len(scripts)}"
        _refuse(folder, f"{name} is from a later version of rps-live ({formats})")
    if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        _refuse(folder, f"{name} is damaged")
    columns = set(connection.execute(COLUMNS))
    fitting = [each for each in range(len(scripts) + 1) if columns == _columns(scripts[:each])]
    if fitting and not version and version not in fitting:
        cure = f"if it was restored from a dump, run `PRAGMA user_version = {fitting[0]}` in it"
        _refuse(folder, f"{name} has no format number, so it was not written by rps-live; {cure}")
    if version not in fitting:
        _refuse(folder, f"{name} is damaged, or was not written by rps-live")


def _columns(scripts: tuple[str, ...]) -> set[tuple[str, str]]:
    with closing(sqlite3.connect(":memory:")) as model:
        return set(_migrate(model, scripts).execute(COLUMNS))


def _migrate(connection: sqlite3.Connection, scripts: tuple[str, ...]) -> sqlite3.Connection:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if missing := "\n".join(scripts[version:]):
        connection.executescript(f"BEGIN; {missing}\nPRAGMA user_version = {len(scripts)}; COMMIT;")
    return connection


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

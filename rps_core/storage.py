"""The SQLite files in a data folder.

Each file has one owner, which locks it for as long as the connection is open. The operating system
releases the lock when a process dies, so there is no lock file to go stale. Different files in one
folder can belong to different processes. Nothing is written to a file until it has been checked.
"""

import asyncio
import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Generic, NamedTuple, NoReturn, Self, TypeVar

from rps_core.errors import BadInput, RpsError

LOCK_WAIT = 1.0  # seconds; after a quick restart, the previous owner may still be exiting
SAVE_INTERVAL = 0.25  # seconds; short, so that little is left to write at exit
RETRY_INTERVAL = 2.0  # seconds between attempts while saving fails
OTHER_FOLDERS = "choose another folder with --data DIR, or keep nothing with --no-data"
LOCK = """
    PRAGMA locking_mode = EXCLUSIVE;
    BEGIN EXCLUSIVE; ROLLBACK;
    PRAGMA journal_size_limit = 262144; -- or the journal of a locked file never shrinks
"""
COLUMNS = """
    SELECT tables.name, columns.name
    FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*' -- as ANALYZE adds
"""

Value = TypeVar("Value")

log = logging.getLogger("rps")


class StorageError(RpsError):
    """A write was refused. What the file held before is intact."""

    exit_code = 2


class NotSaved(StorageError):
    """A change has taken effect, but only in memory, so a crash would undo it."""


class FileFormat(NamedTuple):
    """One kind of file in a data folder. Each SQL statement here ends in a semicolon."""

    file_name: str
    scripts: tuple[str, ...]  # a file has run as many of these as its `PRAGMA user_version` says


class Database:
    """One file of a data folder, used from a thread of its own so that a slow disk holds up nobody.

    With no folder it is in memory. Creating it raises BadInput if the folder cannot be used.
    """

    def __init__(self, folder: Path | None, file_format: FileFormat) -> None:
        self._name = file_format.file_name
        self._path = folder / self._name if folder else None
        self._connection = open_database(folder, file_format)
        self._inode = _inode_of(self._path)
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
        must not keep the connection or a cursor.
        """
        return await asyncio.wrap_future(self._thread.submit(self._transact, function))

    def _transact(self, function: Callable[[sqlite3.Connection], Value]) -> Value:
        self._check_unchanged()
        try:
            with self._connection:
                value = function(self._connection)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"cannot write to {self._name}: {error}") from None
        self._check_unchanged()
        return value

    def _check_unchanged(self) -> None:
        """SQLite would go on writing to a file that a sync tool, say, has replaced with a copy."""
        if _inode_of(self._path) != self._inode:
            raise StorageError(
                f"cannot write to {self._name}: another program replaced or deleted it, "
                "so it may lack the latest changes; restart to use it as it is now"
            )


class Saver(Generic[Value]):
    """Writes what has changed in memory to a database, all in one transaction."""

    def __init__(
        self,
        database: Database,
        write: Callable[[sqlite3.Connection, dict[str, Value]], None],
        on_problem: Callable[[str | None], None] = lambda problem: None,
    ) -> None:
        """`on_problem` is called when `problem` changes."""
        self.problem: str | None = None  # why the last save failed, if it did
        self._database, self._write, self._on_problem = database, write, on_problem
        self._unsaved: dict[str, Value] = {}
        self._lock = asyncio.Lock()

    def note(self, key: str, value: Value) -> None:
        self._unsaved[key] = value

    async def save(self) -> None:
        """Return once all that was noted is on the disk. After an error, it stays noted."""
        async with self._lock:
            if changes := dict(self._unsaved):
                try:
                    await self._database.run(lambda connection: self._write(connection, changes))
                except StorageError as error:
                    self._set_problem(str(error))
                    raise
            self._set_problem(None)
            for key, value in changes.items():
                if self._unsaved[key] is value:  # otherwise it changed again during the save
                    del self._unsaved[key]

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Save a few times a second, and when the block ends. Only that last save raises."""

        async def keep_saving() -> None:
            while True:
                await asyncio.sleep(RETRY_INTERVAL if self.problem else SAVE_INTERVAL)
                with suppress(StorageError):
                    await self.save()

        task = asyncio.create_task(keep_saving(), name="saver")
        try:
            yield
        finally:
            task.cancel()
            try:
                await self.save()
            except StorageError as error:
                raise StorageError(f"the latest results were not saved: {error}") from None

    def _set_problem(self, problem: str | None) -> None:
        if problem and not self.problem:
            log.warning("cannot save: %s; changes stay in memory until they can be saved", problem)
        if problem != self.problem:
            self.problem = problem
            self._on_problem(problem)


def _inode_of(path: Path | None) -> int | None:
    try:
        return path.stat().st_ino if path else None
    except OSError:
        return None


def open_database(folder: Path | None, file_format: FileFormat) -> sqlite3.Connection:
    """Lock the file and bring it to the latest format, creating it and the folder if needed."""
    if folder is None:
        return _migrate(sqlite3.connect(":memory:", check_same_thread=False), file_format.scripts)
    with _as_bad_input(folder, file_format.file_name), ExitStack() as on_failure:
        _check_writable(folder, file_format.file_name)
        connection = on_failure.enter_context(closing(_connect(_create(folder, file_format))))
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


def _create(folder: Path, file_format: FileFormat) -> Path:
    """Create whatever is missing of the file and its folders, for this user's eyes only."""
    for each in reversed([folder, *folder.parents]):
        if not each.exists():
            each.mkdir(0o700, exist_ok=True)
    if not (path := folder / file_format.file_name).exists():
        path.touch(0o600)
    return path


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
    connection.executescript(LOCK)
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
    raise BadInput(f"cannot use the data folder {folder}: {cause}; {OTHER_FOLDERS}") from None

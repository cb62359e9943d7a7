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
# In exclusive mode, SQLite keeps the lock from this empty transaction until the connection closes.
LOCK = """
    PRAGMA locking_mode = EXCLUSIVE;
    BEGIN EXCLUSIVE; ROLLBACK;
    PRAGMA journal_size_limit = 262144; -- without a limit, a locked file's journal never shrinks
"""
COLUMNS = """
    SELECT tables.name, columns.name
    FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*' -- ANALYZE adds such tables
"""

Value = TypeVar("Value")

log = logging.getLogger("rps")


class StorageError(RpsError):
    """A write was refused. What the file held before is intact."""

    exit_code = 2


class NotSaved(StorageError):
    """A change has taken effect, but only in memory, so a crash would undo it."""


class FileFormat(NamedTuple):
    """One kind of file in a data folder: its name, and the migrations that build its tables."""

    file_name: str
    # The migrations, oldest first. Each SQL statement in them ends in a semicolon. A file's format
    # number, `PRAGMA user_version`, is how many of them it has run.
    scripts: tuple[str, ...]


class Database:
    """One file of a data folder. It has its own thread, so a slow disk does not block the loop.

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
        self._check_not_replaced()

    async def run(self, function: Callable[[sqlite3.Connection], Value]) -> Value:
        """Call the function in one transaction, and return its value once that is on the disk.

        Calls run in the order made. Any exception rolls the transaction back, and one from SQLite
        becomes a StorageError. Cancelling does not stop a transaction that has begun. The function
        must not keep the connection or a cursor.
        """
        return await asyncio.wrap_future(self._thread.submit(self._transact, function))

    def _transact(self, function: Callable[[sqlite3.Connection], Value]) -> Value:
        self._check_not_replaced()
        try:
            with self._connection:
                value = function(self._connection)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"cannot write to {self._name}: {error}") from None
        self._check_not_replaced()
        return value

    def _check_not_replaced(self) -> None:
        """Raise StorageError if another program, such as a sync tool, replaced or deleted the file.

        SQLite would go on writing to the old file, which nobody can open again.
        """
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
        """`write` stores a batch of changes. `on_problem` is called when `problem` changes."""
        self.problem: str | None = None  # why the last save failed, if it did
        self._database, self._write, self._on_problem = database, write, on_problem
        self._unsaved: dict[str, Value] = {}
        self._lock = asyncio.Lock()

    def note(self, key: str, value: Value) -> None:
        """Record a change for the next save. It replaces any unsaved change with the same key."""
        self._unsaved[key] = value

    async def save(self) -> None:
        """Write every noted change to the disk. After an error, they are kept for the next save."""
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
    """Return the file's inode number, or None if there is no file."""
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
        # Without auto-vacuum, deleting rows never makes the file smaller.
        if connection.execute("PRAGMA auto_vacuum").fetchone() == (0,):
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
    """Create the file and its folders where missing, with access for this user only."""
    for each in reversed([folder, *folder.parents]):
        if not each.exists():
            each.mkdir(0o700, exist_ok=True)
    if not (path := folder / file_format.file_name).exists():
        path.touch(0o600)
    return path


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path.absolute(), timeout=LOCK_WAIT, check_same_thread=False)


def _check_writable(folder: Path, file_name: str) -> None:
    """Raise BadInput unless the file can be written or created.

    SQLite opens a read-only file without complaint, and fails only at the first write.
    """
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    for path in (nearest, folder / file_name):
        if path.is_symlink() and not path.exists():
            _refuse(folder, f"{path} is a link to {path.readlink()}, which does not exist")
        if path.exists() and not os.access(path, os.W_OK):
            _refuse(folder, f"{path} is not writable")
    if not nearest.is_dir():
        _refuse(folder, f"{nearest} is not a folder")


def _lock_and_check(connection: sqlite3.Connection, folder: Path, file_format: FileFormat) -> None:
    """Lock the file. Raise BadInput if it is damaged, too new, or not written by rps-live."""
    name, scripts = file_format.file_name, file_format.scripts
    connection.executescript(LOCK)
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(scripts):
        formats = f"format {version}; this version reads format {len(scripts)}"
        _refuse(folder, f"{name} is from a later version of rps-live ({formats})")
    if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        _refuse(folder, f"{name} is damaged")
    columns = set(connection.execute(COLUMNS))
    # These are the format numbers whose tables have exactly the file's columns.
    fitting = [each for each in range(len(scripts) + 1) if columns == _columns(scripts[:each])]
    if version in fitting:
        return
    if fitting and version == 0:
        cure = f"if it was restored from a dump, run `PRAGMA user_version = {fitting[0]}` in it"
        _refuse(folder, f"{name} has no format number, so it was not written by rps-live; {cure}")
    _refuse(folder, f"{name} is damaged, or was not written by rps-live")


def _columns(scripts: tuple[str, ...]) -> set[tuple[str, str]]:
    """Return the (table, column) pairs of a database that has run these migrations."""
    with closing(sqlite3.connect(":memory:")) as model:
        return set(_migrate(model, scripts).execute(COLUMNS))


def _migrate(connection: sqlite3.Connection, scripts: tuple[str, ...]) -> sqlite3.Connection:
    """Run the migrations that the database lacks, in one transaction. Return the connection."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if missing := "\n".join(scripts[version:]):
        connection.executescript(f"BEGIN; {missing}\nPRAGMA user_version = {len(scripts)}; COMMIT;")
    return connection


@contextmanager
def _as_bad_input(folder: Path, file_name: str) -> Iterator[None]:
    """Turn an error from the system or from SQLite into a BadInput that names the cause."""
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

"""A store in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tinyldp.errors import InputError
from tinyldp_collector.store.database import Database, Row, StoreError

_BUSY_SECONDS = 30
_LOG_BYTES_KEPT = 64 << 20


class Sqlite(Database):
    """In write-ahead mode, so that no reader, however slow, makes a writer wait."""

    def __init__(self, path: str, create: bool) -> None:
        super().__init__()
        self.name = path
        self._path = _checked(Path(path).expanduser(), create)
        self._owned: dict[str, dict[int, sqlite3.Connection]] = {}
        with self._errors():
            self._connection = _connect(self._path, _BUSY_SECONDS)
        try:
            self._file = self._path.stat()
            self.run("PRAGMA synchronous = FULL")
            self.run(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
            if create and not self.tables():
                self._use_write_ahead_log()
        except BaseException:
            self.close()
            raise

    def tables(self) -> set[str]:
        return {name for (name,) in self.run("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def exclude_writers(self) -> None:
        """SQLite runs one writing transaction at a time anyway."""

    def claim(self, fleet: str, partitions: frozenset[int], standby: bool) -> frozenset[int]:
        """A partition's owner holds the lock on an empty file in a directory beside the store."""
        self._check_still_there()
        owned = self._owned.setdefault(fleet, {})
        for partition in sorted(partitions - owned.keys()):
            with self._errors():
                if lock := _try_lock(Path(f"{self._path}-locks", f"{fleet}-{partition}")):
                    owned[partition] = lock
        return frozenset(owned)

    def settle(self) -> None:
        self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._connection.close()
        for locks in self._owned.values():
            for lock in locks.values():
                lock.close()

    def _check_still_there(self) -> None:
        """SQLite would go on committing to a file that nobody can open again."""
        with suppress(OSError):
            if os.path.samestat(self._file, self._path.stat()):
                return
        raise InputError(f"the store {self.name} was moved, deleted or replaced while in use")

    def _use_write_ahead_log(self) -> None:
        # Two processes may create a store at once, and this pragma does not wait its turn.
        deadline = time.monotonic() + _BUSY_SECONDS
        with self._errors():
            while True:
                try:
                    self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                    return
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                time.sleep(0.01)

    def _begin(self, writing: bool) -> str:
        return "BEGIN IMMEDIATE" if writing else "BEGIN"

    def _run(self, sql: str, parameters: Row) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def _run_many(self, sql: str, rows: Sequence[Row]) -> None:
        self._connection.executemany(sql, rows)

    def _stream(self, sql: str, parameters: Row) -> Iterable[Row]:
        return self._connection.execute(sql, parameters)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise InputError(f"{self.name} is not a tinyldp store") from None
            raise StoreError(f"the store {self.name} failed: {error}") from None


def _connect(path: Path, timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)


def _try_lock(path: Path) -> sqlite3.Connection | None:
    """SQLite's own lock works between threads and on every system, and dies with its process."""
    path.parent.mkdir(exist_ok=True)
    lock = _connect(path, 0)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN IMMEDIATE")
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return None
        raise
    return lock


def _checked(path: Path, create: bool) -> Path:
    if path.is_dir():
        raise InputError(f"{path} is a directory; a SQLite store is a file")
    if not create and not path.exists():
        raise InputError(f"there is no store at {path}; `collect` or `simulate` creates one")
    if not path.parent.is_dir():
        raise InputError(f"cannot create the store {path}: there is no directory {path.parent}")
    return path.resolve()

"""The SQLite file that keeps bought answers, and counts calls for all the processes that share it.

It holds a digest of each input, never the input. Each reply is committed as it arrives, so a kill loses only
the requests that were under way.
"""

import json
import os
import shutil
import sqlite3
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any, TypeAlias
from uuid import uuid4

from surewhy.atomic_writes import check_writable
from surewhy.errors import InputError, RemoteError
from surewhy.models.remote.retries import Retrier

AnswerLine: TypeAlias = list[Any]  # one input's outputs
# By an input's digest, then by purchase and draw.
StoredLines: TypeAlias = defaultdict[bytes, dict[tuple[int, int], AnswerLine]]

_APPLICATION_ID, _FORMAT = int.from_bytes(b"swhy"), 1
_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_FORMAT};
CREATE TABLE IF NOT EXISTS purchases (id INTEGER PRIMARY KEY AUTOINCREMENT, size, noise, columns);
CREATE TABLE IF NOT EXISTS answers (input, purchase, draw, line, PRIMARY KEY (input, purchase, draw))
    WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS meters (id PRIMARY KEY, calls);
COMMIT;
"""
_MARKS = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
_BUSY_SECONDS = 60
_MOST_PARAMETERS = 999  # of one statement, before SQLite 3.32


@dataclass(frozen=True)
class Purchase:
    """The answers that one run bought. They are all of one model, so they stand or fall together."""

    id: int
    size: int
    noise: float  # the largest gap that it saw between two answers to one input
    columns: list[Any] | None  # the outputs' names, if the model gave any


class AnswerStore:
    """Without a path, a temporary file that lasts as long as this object. Copies share the file and meter."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        if path is not None and not isinstance(path, str | os.PathLike):
            raise TypeError(f'cache must be the path of a file, such as "calls.db", not {path!r}.')
        self.is_temporary, self._meter = path is None, uuid4().hex
        self.path = self._temporary_file() if path is None else Path(path).expanduser().resolve()
        self._lock, self._opened_by = RLock(), 0
        check_writable(self.path)
        try:
            with self._transaction() as database:
                database.execute("INSERT INTO meters VALUES (?, 0)", [self._meter])
        except RemoteError as error:
            raise InputError(str(error)) from None

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("is_temporary", "_meter", "path")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock(), _opened_by=0)
        if self.is_temporary and not self.path.exists():  # on another machine, or after the original has gone
            self.path = self._temporary_file()

    @property
    def calls(self) -> int:
        with self._transaction() as database:
            return sum(n for (n,) in database.execute("SELECT calls FROM meters WHERE id = ?", [self._meter]))

    def charge(self, calls: int, limit: int | None) -> bool:
        """Count `calls`, unless they would pass the limit."""
        with self._transaction() as database:
            update = "UPDATE meters SET calls = calls + :n WHERE id = :id AND calls + :n <= :most"
            charged = database.execute(update, {"n": calls, "id": self._meter, "most": limit or 2**62})
            if charged.rowcount or limit is None:
                return True
            if database.execute("SELECT 1 FROM meters WHERE id = ?", [self._meter]).fetchone():
                return False
        raise RemoteError(
            "max_calls cannot be kept, as this copy of the model does not see the file that counts its "
            "calls. Give a cache, and run all workers on its machine; or leave max_calls out."
        )

    def open_purchase(self, columns: list[Any] | None) -> int:
        with self._transaction() as database:
            insert = "INSERT INTO purchases (size, noise, columns) VALUES (0, 0, ?)"
            return database.execute(insert, [json.dumps(columns, default=str)]).lastrowid or 0

    def add(self, purchase: int, answers: Sequence[tuple[bytes, int, AnswerLine]]) -> None:
        rows = [(digest, purchase, draw, json.dumps(line)) for digest, draw, line in answers]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", rows)
            database.execute("UPDATE purchases SET size = size + ? WHERE id = ?", [len(rows), purchase])

    def note_noise(self, purchase: int, noise: float) -> None:
        with self._transaction() as database:
            database.execute("UPDATE purchases SET noise = max(noise, ?) WHERE id = ?", [noise, purchase])

    def discard(self, purchase: int) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM answers WHERE purchase = ?", [purchase])

    def purchase(self, id: int) -> Purchase:
        with self._transaction() as database:
            select = "SELECT size, noise, columns FROM purchases WHERE id = ?"
            size, noise, columns = database.execute(select, [id]).fetchone()
        return Purchase(id, size, noise, json.loads(columns))

    def find(self, digests: Collection[bytes]) -> StoredLines:
        wanted, found = sorted(set(digests)), StoredLines(dict)
        with self._transaction() as database:
            for part in (wanted[i : i + _MOST_PARAMETERS] for i in range(0, len(wanted), _MOST_PARAMETERS)):
                select = f"SELECT * FROM answers WHERE input IN ({','.join('?' * len(part))})"
                for digest, purchase, draw, line in database.execute(select, part):
                    found[digest][purchase, draw] = json.loads(line)
        return found

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._opened_by != os.getpid():  # a connection must not cross a fork
                self._database, self._opened_by = Retrier().run(self._connect), os.getpid()
            with self._usable(), self._database:
                yield self._database

    def _connect(self) -> sqlite3.Connection:
        with self._usable():
            database = sqlite3.connect(
                self.path, _BUSY_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
            )
            weakref.finalize(self, partial(_in_process, os.getpid(), database.close))
            application, version, n_tables = database.execute(_MARKS).fetchone()
            if not n_tables:
                database.executescript(_TABLES)
            elif (application, version) != (_APPLICATION_ID, _FORMAT):
                raise sqlite3.DatabaseError("it is another program's database, or a later surewhy's")
            # With a write-ahead log, this loses nothing when the process dies, and waits for no disk.
            database.execute("PRAGMA synchronous = NORMAL")
        return database

    @contextmanager
    def _usable(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            # Two processes that start one file at once are not queued, as later writers are.
            busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            message = f"Cannot use {self.path} as a cache ({error}). Name another file."
            raise RemoteError(message, transient=busy) from error

    def _temporary_file(self) -> Path:
        folder = tempfile.mkdtemp(prefix="surewhy-")
        weakref.finalize(self, _in_process, os.getpid(), partial(shutil.rmtree, folder, ignore_errors=True))
        return Path(folder, "calls.db")


def _in_process(owner: int, clean_up: Any) -> None:
    """A forked child inherits its parent's finalizers."""
    if os.getpid() == owner:
        clean_up()

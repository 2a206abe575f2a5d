"""The files of a job's folder: their names, the lock on them, and whether they are whole.

polars reads every file under a folder that is not empty, whatever its name, and needs one schema for all.
So what is not the table is kept in zip archives that are also Parquet files without rows: a zip reader skips
the bytes before the archive, and a Parquet reader finds its footer in the archive's comment.
"""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

from surewhy.atomic_writes import remove_scratch_files, replacing
from surewhy.errors import InputError, require
from surewhy.results import storage
from surewhy.results.explanations import Explanations
from surewhy.results.reasons import Reasons

FORMAT_VERSION = 2

_RECORDS = "_job"  # other Parquet readers skip a name that starts with an underscore
_MANIFEST, _MANIFEST_OF_VERSION_1 = f"{_RECORDS}/manifest.parquet", "_manifest.json"
_MAGIC = b"PAR1"
_HEAD = len(_MAGIC) + sha256().digest_size


@dataclass(frozen=True)
class EncodedShard:
    number: int
    table: bytes
    results: bytes  # a saved result
    letters: bytes | None


def holds_job(path: Path) -> bool:
    return (path / _MANIFEST).is_file() or (path / _MANIFEST_OF_VERSION_1).is_file()


def check_free(path: Path) -> None:
    """Refuse a folder that holds anything but a job which can be continued."""
    # Listed first, because a job that is starting beside this one writes its manifest before any shard.
    others = [one for one in path.glob("*") if one.name != _RECORDS and not one.name.startswith(".")]
    if (path / _MANIFEST_OF_VERSION_1).is_file():
        raise InputError(
            f"{path} holds a job of an earlier surewhy, which can be read but not continued. "
            "Nothing was changed. Name a new folder."
        )
    if (others or path.is_file()) and not holds_job(path):
        raise InputError(f"{path} already holds other files. Name a new or empty folder.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system frees the lock when its process ends, however it ends."""
    filelock = require("filelock", "tables")
    (path / _RECORDS).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / _RECORDS / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{path} is in use by another job that is still running. Nothing was changed. "
            "Wait for it, or name another folder."
        ) from None
    with lock:
        yield


class JobFolder:
    """A folder that has a manifest."""

    def __init__(self, path: Path) -> None:
        if not holds_job(path):
            raise InputError(f"{path} is not the output of a batch job: it has no {_MANIFEST}.")
        self.path, self._sealed = path, (path / _MANIFEST).is_file()  # version 1 has no checksums
        file = path / (_MANIFEST if self._sealed else _MANIFEST_OF_VERSION_1)
        try:
            text = _unseal(file).read("manifest.json") if self._sealed else file.read_bytes()
            self.manifest: dict[str, Any] = json.loads(text)
            if self.manifest["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{file} has format version {self.manifest['version']}, and this surewhy reads up to "
                    f"{FORMAT_VERSION}. Upgrade surewhy to open it."
                )
            n_rows, size = self.manifest["n_rows"], self.manifest["settings"]["shard_rows"]
            if min(n_rows, size) < 1:
                raise ValueError("no rows")
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{file} is damaged ({error}). Run the job again in a new folder.") from error
        self.numbers, self._job = range(math.ceil(n_rows / size)), sha256(text).digest()

    @classmethod
    def start(cls, path: Path, description: Mapping[str, Any], schema: Any) -> "JobFolder":
        manifest = json.dumps({"format": "surewhy shards", "version": FORMAT_VERSION, **description})
        _write(path / _MANIFEST, _seal(b"", {"manifest.json": manifest.encode()}, schema))
        return cls(path)

    def table_path(self, number: int) -> Path:
        return self.path / f"part-{number:06}.parquet"

    def results_path(self, number: int) -> Path:
        part, suffix = (_RECORDS, "parquet") if self._sealed else ("_results", "surewhy")
        return self.path / part / f"part-{number:06}.{suffix}"

    def has(self, number: int) -> bool:
        return self.table_path(number).exists() and self.results_path(number).exists()

    def is_whole(self, number: int) -> bool:
        try:
            self.check(number)
        except (InputError, FileNotFoundError):
            return False
        return True

    def check(self, number: int) -> None:
        """That both files are as this job wrote them, and are of this shard."""
        if not self._sealed:
            return
        table, results = self.table_path(number), self.results_path(number)
        try:
            recorded = _unseal(results).read("table.sha256")
        except (ValueError, LookupError) as error:
            raise damaged(results, error) from error
        if recorded != self._checksum(number, table.read_bytes()):
            raise damaged(table, "it does not match the checksum of its shard")

    def results(self, number: int) -> tuple[Explanations, Reasons | None] | None:
        """None if every row failed."""
        part = storage.load(self.results_path(number))
        return part if part is None or isinstance(part, tuple) else (part, None)

    def letters(self, number: int) -> BytesIO:
        self.check(number)
        with zipfile.ZipFile(self.results_path(number)) as archive:
            return BytesIO(archive.read("reasons.parquet"))

    def write(self, shard: EncodedShard, schema: Any) -> None:
        """The table goes last, so whoever sees it finds the whole shard."""
        members = {"table.sha256": self._checksum(shard.number, shard.table)}
        members |= {} if shard.letters is None else {"reasons.parquet": shard.letters}
        _write(self.results_path(shard.number), _seal(shard.results, members, schema))
        _write(self.table_path(shard.number), shard.table)

    def remove_scratch_files(self) -> None:
        for part in (self.path, self.path / _RECORDS):
            remove_scratch_files(part)

    def _checksum(self, number: int, table: bytes) -> bytes:
        return sha256(self._job + number.to_bytes(8) + table).hexdigest().encode()


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Run the job again to repair it.")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _seal(archive: bytes, members: Mapping[str, bytes], schema: Any) -> bytes:
    """A zip archive with more members, behind its checksum, as a Parquet file of `schema` without rows."""
    empty, buffer = BytesIO(), BytesIO(archive)
    require("pyarrow.parquet", "tables").ParquetWriter(empty, schema).close()
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as extended:
        extended.comment = empty.getvalue().removeprefix(_MAGIC)
        for name, content in members.items():
            extended.writestr(name, content)
    return _MAGIC + sha256(buffer.getvalue()).digest() + buffer.getvalue()


def _unseal(path: Path) -> zipfile.ZipFile:
    content = path.read_bytes()
    if content[:_HEAD] != _MAGIC + sha256(content[_HEAD:]).digest():
        raise ValueError("it does not match its checksum")
    return zipfile.ZipFile(BytesIO(content))

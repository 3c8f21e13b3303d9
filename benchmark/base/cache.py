"""Arrays and bytes in the cache. A name such as `labels/KEY` is an entry in the shards of `labels`."""

import hashlib
import math
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal

import numpy as np

from .files import cache_folder, digest
from .shard_files import DamagedCache as DamagedCache
from .shard_files import Entry, damaged
from .shards import ShardFolder, batched_writes, close_shards, creating, shard_folder

#: An array that comes in blocks is gathered in memory up to this size, and beyond it in a nameless file.
_SPOOL_BYTES = 2**21
_CHUNK_BYTES = 2**18


@dataclass(frozen=True)
class CachedArray:
    """A handle on an array. `name` is a relative path, and must change with the content."""

    name: str
    dtype: Any
    shape: tuple[int, ...]

    def is_ready(self) -> bool:
        """Whether the cache holds it, with the right size."""
        return self._find() is not None

    def check(self) -> None:
        """Raise `DamagedCache` unless it is ready. Reading a map past its file's end is fatal."""
        self._entry()

    def open(self, mode: Literal["r", "c"] = "r") -> np.ndarray:
        """A map, read-only or copy-on-write. It holds one file descriptor until its last view is gone."""
        entry = self._entry()
        if not entry.size:
            return np.empty(self.shape, self.dtype)
        return np.asarray(np.memmap(entry.data, self.dtype, mode, entry.offset, self.shape))

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Some rows, as an ordinary array."""
        entry, rows = self._entry(), range(self.shape[0])[start:stop]
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        if values.size:
            entry.read_into(_bytes_of(values), rows.start * values.strides[0])
        return values

    def write(self, values: Any) -> None:
        """Store the whole array, unless it is there."""
        if not self.is_ready():
            _folder_of(self.name).append(self.name, [_bytes_of(values, self.dtype)])

    def write_once(self, compute: Callable[[], Any]) -> None:
        """Store the array unless it is there. Other processes that want it wait for this one."""
        from filelock import FileLock

        if self.is_ready():
            return
        folder = _folder_of(self.name)
        path = folder.create() / f"{digest(self.name)}.lock"
        with creating(cache_folder()):
            lock = FileLock(path).acquire()
        with lock:
            if not self._find(fresh=True):
                self.write(compute())
                folder.commit()
            # Whoever comes now finds the array, and needs no lock.
            path.unlink(missing_ok=True)

    def _find(self, fresh: bool = False) -> Entry | None:
        entry = _folder_of(self.name).find(self.name, fresh)
        size = np.dtype(self.dtype).itemsize * math.prod(self.shape)
        return entry if entry and entry.size == size else None

    def _entry(self) -> Entry:
        entry = self._find(fresh=True)
        if entry is None:
            raise damaged(_folder_of(self.name).path)
        return entry


def write_blocks(arrays: Collection[CachedArray], blocks: Iterable[Iterable[Any]]) -> None:
    """Store `arrays` side by side. A block holds the next rows of each."""
    with ExitStack() as stack:
        spools = [stack.enter_context(_spool(_folder_of(array.name))) for array in arrays]
        for block in blocks:
            for array, spool, rows in zip(arrays, spools, block, strict=True):
                spool.write(_bytes_of(rows, array.dtype))
        with batched_writes():
            for array, spool in zip(arrays, spools, strict=True):
                if not array.is_ready():
                    _folder_of(array.name).append(array.name, _chunks(spool))


def write_by_content(pattern: str, blocks: Iterable[np.ndarray]) -> tuple[str, int]:
    """Store floats as `pattern.format(key)`, where the key is their hash. Returns it and the length."""
    folder = _folder_of(pattern)
    with _spool(folder) as spool:
        for block in blocks:
            spool.write(_bytes_of(block, np.float32))
        length = spool.tell() // 4
        key = digest_of_floats(length, _chunks(spool))
        if not CachedArray(pattern.format(key), np.float32, (length,)).is_ready():
            folder.append(pattern.format(key), _chunks(spool))
    return key, length


def digest_of_floats(length: int, chunks: Iterable[Any]) -> str:
    """The `digest` of a float32 vector that comes in chunks."""
    hashed = hashlib.sha256(f"float32{(length,)}".encode())
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()[:32]


def write_bytes(name: str, content: bytes) -> None:
    """Store some bytes. What was stored under the name before stays too."""
    _folder_of(name).append(name, [content])


def read_bytes(name: str) -> bytes | None:
    """The bytes that were last stored under a name, if any."""
    entry = _folder_of(name).find(name)
    return entry.read() if entry else None


def read_versions(name: str, fresh: bool = False) -> Iterator[bytes]:
    """All that was stored under a name, the newest first. `fresh` is as in `ShardFolder.find`."""
    return (entry.read() for entry in _folder_of(name).find_all(name, fresh))


def cached_folder(name: str) -> ShardFolder:
    """The shards of all names that start with `name` and a slash."""
    return shard_folder(cache_folder(), name)


def remove_folder(name: str) -> None:
    """Delete a `cached_folder`."""
    path = cached_folder(name).path
    close_shards(path)
    shutil.rmtree(path, ignore_errors=True)


def _folder_of(name: str) -> ShardFolder:
    return cached_folder(name.rpartition("/")[0])


def _bytes_of(values: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8)


@contextmanager
def _spool(folder: ShardFolder) -> Iterator[IO[bytes]]:
    """Where an entry is gathered, so that no other thread waits while its blocks are computed."""
    with folder.naming_full_disk(), SpooledTemporaryFile(_SPOOL_BYTES, dir=str(folder.create())) as spool:
        yield spool


def _chunks(spool: IO[bytes]) -> Iterator[bytes]:
    spool.seek(0)
    return iter(partial(spool.read, _CHUNK_BYTES), b"")

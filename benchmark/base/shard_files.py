"""One shard of the cache: the format of its files, and how they are read and appended to.

A shard is a `.data` file with the entries' bytes, and an `.index` file with a record for each entry. A record
is appended only once its bytes are on the disk, so a reader needs no lock. A writer first creates the shard's
`.claim` file, which is atomic also on network file systems without locks. A killed writer's claim stays, so
nothing is ever appended to what it left.
"""

import os
import re
import struct
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import lru_cache
from io import FileIO
from os.path import getsize
from pathlib import Path
from typing import Any, NamedTuple

from .errors import UserError

SHARD_FILE = re.compile(r"([0-9a-f]{32})\.(index|data|claim)")
#: The hash of an entry's name, its offset and its size. A record never straddles two of a disk's sectors.
_RECORD = struct.Struct("<16sQQ")
_ALIGNMENT = 16
_TOUCH_SECONDS = 600
_OPEN_FILES = 64


class DamagedCache(UserError):
    """Something that the cache held earlier in this command is gone."""


def damaged(path: Path | str) -> DamagedCache:
    return DamagedCache(
        f"{path}: this part of the cache was damaged or deleted while the command ran. "
        "Repeat the command: it rebuilds the cache, and keeps the finished runs."
    )


class Entry(NamedTuple):
    """Where some bytes lie, and the shard's previous entry of the same name."""

    data: str
    offset: int
    size: int
    previous: Entry | None

    def read_into(self, buffer: Any, start: int = 0) -> None:
        """Fill a buffer of bytes, from the entry's byte `start` on."""
        try:
            file = _opened(self.data)
            whole = read_at(file.fileno(), buffer, self.offset + start)
        except OSError as error:
            raise damaged(self.data) from error
        if not whole:
            raise damaged(self.data)

    def read(self) -> bytes:
        self.read_into(content := bytearray(self.size))
        return bytes(content)


def read_at(descriptor: int, buffer: Any, offset: int) -> bool:
    """Fill a buffer of bytes from a file. False if the file ends before."""
    rest = memoryview(buffer)
    while rest and (count := os.preadv(descriptor, [rest], offset)):
        rest, offset = rest[count:], offset + count
    return not rest


@lru_cache(_OPEN_FILES)
def _opened(path: str) -> _Reader:
    return _Reader(path)


def close_files() -> None:
    """Let go of the data files that were kept open for reading."""
    _opened.cache_clear()


class _Reader(FileIO):
    """A file that is closed once neither the list of open files nor a reading thread holds it."""

    def __del__(self) -> None:
        self.close()


class Shard:
    """One shard, as far as this process has read its index."""

    def __init__(self, stem: Path) -> None:
        self.name = stem.name
        self.data, self.index, self.claim = (stem.with_suffix(each) for each in (".data", ".index", ".claim"))
        # As text, which a look-up handles several times as fast.
        self._paths = str(self.data), str(self.index)
        #: When this process last marked it as used.
        self.used = 0.0
        self.clear()

    def clear(self) -> None:
        self.entries: dict[bytes, Entry] = {}
        self.data_size = self.index_size = 0
        #: Whether the files held exactly the entries. If not, a writer is at work or they are damaged.
        self.complete = False

    def load(self) -> None:
        """Read the new records. Opening the files makes a network file system look at them afresh."""
        try:
            with self.index.open("rb") as index:
                index_size = index.seek(0, os.SEEK_END)
                with self.data.open("rb") as data:
                    data_size = data.seek(0, os.SEEK_END)
                if index_size < self.index_size or data_size < self.data_size:
                    self.clear()
                index.seek(self.index_size)
                records = index.read(index_size - self.index_size)
        except OSError:
            self.clear()
            return
        for key, offset, size in _RECORD.iter_unpack(records[: len(records) // _RECORD.size * _RECORD.size]):
            if not self.data_size <= offset <= data_size - size:
                break
            self.add(key, offset, size)
            self.index_size += _RECORD.size
        self.complete = (self.data_size, self.index_size) == (data_size, index_size)

    def add(self, key: bytes, offset: int, size: int) -> None:
        self.entries[key] = Entry(self._paths[0], offset, size, self.entries.get(key))
        self.data_size = offset + size

    def use(self) -> bool:
        """Mark it as used, by the time of its index. False if the files no longer hold all entries."""
        if time.time() - self.used > _TOUCH_SECONDS:
            self.used = time.time()
            with suppress(OSError):
                os.utime(self.index)
        # Taken first, since a writer makes the files grow before these.
        data_size, index_size = self.data_size, self.index_size
        try:
            return getsize(self._paths[0]) >= data_size and getsize(self._paths[1]) >= index_size  # noqa: PTH202
        except OSError:
            return False

    def remove(self, unused_since: float) -> bool:
        """Delete it, unless it was used or claimed after that time. Whether it was deleted."""
        try:
            self.claim.touch(exist_ok=False)
            claimed = True
        except FileExistsError:
            claimed = False
        # An old claim is a killed writer's, and keeps other writers off just as well.
        files = [self.index, self.data] if claimed else [self.index, self.data, self.claim]
        unused = all(_modified(file) < unused_since for file in files)
        try:
            if unused:
                # The index goes first, so that no reader finds an entry without its bytes.
                for file in files:
                    file.unlink(missing_ok=True)
        finally:
            if claimed:
                self.claim.unlink(missing_ok=True)
        return unused


def _modified(path: Path) -> float:
    """When a file was last changed, or 0 if it is gone. Opening it makes NFS look afresh."""
    try:
        with path.open("rb") as file:
            return os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return 0


class ShardWriter:
    """Appends to a claimed shard. This process sees a new entry at once, and others after `commit`."""

    def __init__(self, shard: Shard) -> None:
        self.shard, self._records = shard, bytearray()
        #: Where the last whole entry ends, and where the file does.
        self._whole = self._end = shard.data_size
        with ExitStack() as files:
            files.callback(self._release)
            self._data = files.enter_context(shard.data.open("ab", buffering=0))
            self._index = files.enter_context(shard.index.open("ab"))
            self._files = files.pop_all()

    def append(self, key: bytes, chunks: Iterable[Any]) -> None:
        self._write(bytes(-self._end % _ALIGNMENT))
        offset = self._end
        for chunk in chunks:
            self._write(chunk)
        self._records += _RECORD.pack(key, offset, self._end - offset)
        self._whole = self._end
        self.shard.add(key, offset, self._end - offset)

    def commit(self) -> None:
        """Publish the whole entries, and release the claim."""
        try:
            with self._files:
                self._check()
                if self._end > self._whole:
                    self._data.truncate(self._whole)
                os.fsync(self._data.fileno())
                self._index.write(self._records)
                self._index.flush()
                self.shard.index_size += len(self._records)
        except BaseException:
            self.shard.clear()
            raise

    def _write(self, chunk: Any) -> None:
        rest = memoryview(chunk)
        while rest:
            self._check()
            count = self._data.write(rest)
            rest, self._end = rest[count:], self._end + count

    def _check(self) -> None:
        # After a truncation, new bytes would land where the index expects other entries.
        if os.fstat(self._data.fileno()).st_size != self._end:
            raise damaged(self.shard.data)

    def _release(self) -> None:
        with suppress(OSError):
            if not self.shard.index.exists() or not self.shard.index.stat().st_size:
                self.shard.index.unlink(missing_ok=True)
                self.shard.data.unlink(missing_ok=True)
            self.shard.claim.unlink()

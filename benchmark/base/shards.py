"""The cache's storage: named entries, appended to a few large files.

A shard is a `.data` file with the entries' bytes, and an `.index` file with a record for each entry. A record
is appended only once its bytes are on the disk, so a reader needs no lock. A writer first creates the shard's
`.claim` file, which is atomic also on network file systems without locks. A killed writer's claim stays, so
nothing is ever appended to what it left.
"""

import hashlib
import logging
import os
import re
import struct
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from io import FileIO
from os.path import getsize
from pathlib import Path
from typing import Any, NamedTuple

from .errors import NO_ROOM, DiskFull, UnwritableCache, UserError

#: All shards lie below this folder of the cache.
SHARDS = "shards"
SHARD_FILE = re.compile(r"([0-9a-f]{32})\.(index|data|claim)")
#: The hash of an entry's name, its offset and its size. A record never straddles two of a disk's sectors.
_RECORD = struct.Struct("<16sQQ")
_ALIGNMENT = 16
#: A process fills its own shard to the first size. It adds to another only below the second, since a shard
#: is pruned whole and so should hold what is used together.
_FULL_BYTES, _SMALL_BYTES = 2**30, 2**25
_COMMIT_SECONDS, _REFRESH_SECONDS, _TOUCH_SECONDS = 1, 0.05, 600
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
    previous: "Entry | None"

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
def _opened(path: str) -> "_Reader":
    return _Reader(path)


class _Reader(FileIO):
    """A file that is closed once neither the list of open files nor a reading thread holds it."""

    def __del__(self) -> None:
        self.close()


class _Shard:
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


class _Writer:
    """Appends to a claimed shard. This process sees a new entry at once, and others after `commit`."""

    def __init__(self, shard: _Shard) -> None:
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


class ShardFolder:
    """The entries of one kind. Several of them may have one name."""

    def __init__(self, root: Path, name: str) -> None:
        self._root, self.path = root, root / SHARDS / name
        #: The newest comes first.
        self._shards: list[_Shard] = []
        self._own: _Shard | None = None
        self._writer: _Writer | None = None
        self._lock = threading.RLock()
        self._next_refresh = self._next_commit = 0.0

    def find(self, name: str, fresh: bool = False) -> Entry | None:
        """The newest entry of that name. Unless `fresh`, another process's latest may be missed."""
        key = _key(name)
        for shard in self._shards:
            if (entry := shard.entries.get(key)) and shard.use():
                return entry
        return next(self.find_all(name, fresh), None)

    def find_all(self, name: str, fresh: bool = False) -> Iterator[Entry]:
        """All entries of that name, the newest first."""
        key = _key(name)
        self._refresh(fresh)
        for shard in self._shards:
            if key in shard.entries and not shard.use():
                with self._lock:
                    shard.load()
            entry = shard.entries.get(key)
            while entry:
                yield entry
                entry = entry.previous

    def used_sizes(self) -> dict[str, int]:
        """The size of each shard that this process has used, for `still_has`."""
        self.commit()
        self._refresh(fresh=True)
        return {shard.name: shard.index_size for shard in self._shards if shard.used}

    def still_has(self, sizes: dict[str, int]) -> bool:
        """Whether every entry is there that the shards had at those sizes."""
        self._refresh(fresh=True)
        found = {each.name: each.index_size for each in self._shards if each.name in sizes and each.use()}
        return all(found.get(name, 0) >= size for name, size in sizes.items())

    def append(self, name: str, chunks: Iterable[Any]) -> None:
        """Add an entry, from buffers of bytes. Outside a `WriteBatch`, all processes see it on return."""
        batch = _BATCH.get()
        with self._lock, self.naming_full_disk():
            if batch:
                batch.folders.add(self)
            self._writer = self._writer or self._claim()
            try:
                self._writer.append(_key(name), chunks)
            except BaseException:
                self.commit()
                raise
            if batch is None or time.monotonic() > self._next_commit:
                self.commit()

    def commit(self) -> None:
        """Publish the entries that a `WriteBatch` has held back."""
        with self._lock, self.naming_full_disk():
            writer, self._writer = self._writer, None
            if writer:
                writer.commit()
                self._next_commit = time.monotonic() + _COMMIT_SECONDS

    def create(self) -> Path:
        """Make the folder."""
        with self.naming_full_disk(), creating(self._root):
            if not self.path.is_dir():
                self.path.mkdir(parents=True, exist_ok=True)
        return self.path

    @contextmanager
    def naming_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in NO_ROOM:
                raise DiskFull(f"{self.path}: {error.strerror}") from error
            raise

    def _refresh(self, fresh: bool) -> None:
        """Read what other processes have written. Many misses in a row spend little of their time on it."""
        if not fresh and time.monotonic() < self._next_refresh:
            return
        with self._lock:
            start = time.monotonic()
            try:
                files = filter(None, map(SHARD_FILE.fullmatch, os.listdir(self.path)))  # noqa: PTH208
                names = sorted((file[1] for file in files if file[2] == "index"), reverse=True)
            except OSError:
                names = []
            known = {shard.name: shard for shard in self._shards}
            shards = [known.get(name) or _Shard(self.path / name) for name in names]
            for shard in shards:
                shard.load()
            self._shards, end = shards, time.monotonic()
            self._next_refresh = end + max(_REFRESH_SECONDS, 4 * (end - start))

    def _claim(self) -> _Writer:
        """A writer for a shard that has room, or else for a new one."""
        self.create()
        self._refresh(fresh=True)
        # Those that may be damaged come first, so that they are reported.
        for shard in sorted(self._shards, key=lambda each: (each.complete, each is not self._own)):
            if self._has_room(shard) or not shard.complete:
                with suppress(OSError):
                    if writer := self._reopen(shard):
                        return writer
        shard = _Shard(self.path / f"{time.time_ns():016x}{uuid.uuid4().hex[:16]}")
        with creating(self._root):
            shard.claim.touch(exist_ok=False)
            writer = _Writer(shard)
        shard.used, shard.complete = time.time(), True
        self._own, self._shards = shard, [shard, *self._shards]
        return writer

    def _reopen(self, shard: _Shard) -> _Writer | None:
        shard.claim.touch(exist_ok=False)
        shard.load()
        if shard.complete and self._has_room(shard):
            shard.use()
            return _Writer(shard)
        if not shard.complete and shard.index.exists() and os.access(shard.index, os.W_OK):
            # The claim stays, so this is said once.
            logging.getLogger("lubench").warning(
                "%s: this cache file or its index is damaged, so what it has lost is rebuilt.", shard.data
            )
        else:
            shard.claim.unlink()
        return None

    def _has_room(self, shard: _Shard) -> bool:
        return shard.data_size < (_FULL_BYTES if shard is self._own else _SMALL_BYTES)


class WriteBatch:
    """Writes whose entries are published about once a second, since each time waits for the disk."""

    def __init__(self) -> None:
        self.folders: set[ShardFolder] = set()

    def hold(self) -> None:
        """Hold back the writes of the current context."""
        _BATCH.set(self)

    def commit(self) -> None:
        with ExitStack() as stack:
            for folder in self.folders:
                stack.callback(folder.commit)


_BATCH: ContextVar[WriteBatch | None] = ContextVar("batch", default=None)
_FOLDERS: dict[tuple[Path, str], ShardFolder] = {}
os.register_at_fork(after_in_child=_FOLDERS.clear)


@contextmanager
def batched_writes() -> Iterator[None]:
    """Make the block's writes a `WriteBatch`, unless they are part of one."""
    if _BATCH.get():
        yield
        return
    token = _BATCH.set(batch := WriteBatch())
    try:
        yield
    finally:
        _BATCH.reset(token)
        batch.commit()


def shard_folder(root: Path, name: str) -> ShardFolder:
    """This process's view of a folder of the cache at `root`."""
    key = root.absolute(), name
    return _FOLDERS.get(key) or _FOLDERS.setdefault(key, ShardFolder(*key))


def close_shards(path: Path) -> None:
    """Let go of the shards below a folder that is about to be deleted."""
    _opened.cache_clear()
    for key, folder in list(_FOLDERS.items()):
        if folder.path.is_relative_to(path.absolute()):
            _FOLDERS.pop(key, None)


@contextmanager
def creating(root: Path) -> Iterator[None]:
    """If the block cannot create a file in the cache at `root`, name the cache as the cause."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise
        raise UnwritableCache(
            f"{root}: cannot write to the cache folder ({error.strerror}). "
            "Set LUBENCH_CACHE to a folder that you can write to."
        ) from error


def _key(name: str) -> bytes:
    return hashlib.blake2b(os.fsencode(name), digest_size=16).digest()

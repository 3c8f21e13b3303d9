"""The cache's storage: named entries in a folder of shards, which many processes read and append to."""

import hashlib
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from .errors import NO_ROOM, DiskFull, UnwritableCache
from .shard_files import SHARD_FILE, Entry, Shard, ShardWriter, close_files

#: All shards lie below this folder of the cache.
SHARDS = "shards"
#: A process fills its own shard to the first size. It adds to another only below the second, since a shard
#: is pruned whole and so should hold what is used together.
_FULL_BYTES, _SMALL_BYTES = 2**30, 2**25
_COMMIT_SECONDS, _REFRESH_SECONDS = 1, 0.05


class ShardFolder:
    """The entries of one kind. Several of them may have one name."""

    def __init__(self, root: Path, name: str) -> None:
        self._root, self.path = root, root / SHARDS / name
        #: The newest comes first.
        self._shards: list[Shard] = []
        self._own: Shard | None = None
        self._writer: ShardWriter | None = None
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
            shards = [known.get(name) or Shard(self.path / name) for name in names]
            for shard in shards:
                shard.load()
            self._shards, end = shards, time.monotonic()
            self._next_refresh = end + max(_REFRESH_SECONDS, 4 * (end - start))

    def _claim(self) -> ShardWriter:
        """A writer for a shard that has room, or else for a new one."""
        self.create()
        self._refresh(fresh=True)
        # Those that may be damaged come first, so that they are reported.
        for shard in sorted(self._shards, key=lambda each: (each.complete, each is not self._own)):
            if self._has_room(shard) or not shard.complete:
                with suppress(OSError):
                    if writer := self._reopen(shard):
                        return writer
        shard = Shard(self.path / f"{time.time_ns():016x}{uuid.uuid4().hex[:16]}")
        with creating(self._root):
            shard.claim.touch(exist_ok=False)
            writer = ShardWriter(shard)
        shard.used, shard.complete = time.time(), True
        self._own, self._shards = shard, [shard, *self._shards]
        return writer

    def _reopen(self, shard: Shard) -> ShardWriter | None:
        shard.claim.touch(exist_ok=False)
        shard.load()
        if shard.complete and self._has_room(shard):
            shard.use()
            return ShardWriter(shard)
        if not shard.complete and shard.index.exists() and os.access(shard.index, os.W_OK):
            # The claim stays, so this is said once.
            logging.getLogger("lubench").warning(
                "%s: this cache file or its index is damaged, so what it has lost is rebuilt.", shard.data
            )
        else:
            shard.claim.unlink()
        return None

    def _has_room(self, shard: Shard) -> bool:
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
    close_files()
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

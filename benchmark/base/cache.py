"""Arrays in the cache folder: raw files that are written whole, checked by their size and memory-mapped."""

import logging
import math
import uuid
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .errors import UserError
from .files import cache_folder, creating, digest, replacing


class DamagedCache(UserError):
    """A file that the cache held earlier in this command is gone, or has another size."""


@dataclass(frozen=True)
class CachedArray:
    """A handle on an array. `name` is relative to the cache folder, and must change with the content."""

    name: str
    dtype: Any
    shape: tuple[int, ...]

    @property
    def path(self) -> Path:
        """The array's file."""
        return cache_folder() / self.name

    def is_ready(self) -> bool:
        """Whether the file is there, with the right size."""
        try:
            return self.path.stat().st_size == np.dtype(self.dtype).itemsize * math.prod(self.shape)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False

    def check(self) -> None:
        """Raise `DamagedCache` unless the file is ready. Reading a map past its file's end is fatal."""
        if not self.is_ready():
            raise DamagedCache(
                f"{self.path}: this cache file was damaged or deleted while the command ran. "
                "Repeat the command: it rebuilds the file, and keeps the finished runs."
            )

    def open(self, mode: Literal["r", "c"] = "r") -> np.ndarray:
        """A map, read-only or copy-on-write. It holds one file descriptor until its last view is gone."""
        self.check()
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.asarray(np.memmap(str(self.path), self.dtype, mode, shape=self.shape))

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Some rows, as an ordinary array."""
        return self.open()[start:stop].copy()

    def write(self, values: Any, durable: bool = True) -> None:
        """Store the whole array. Unless `durable`, a power cut may leave it empty or filled with zeros."""
        write_blocks([self], [[values]], durable)

    def write_once(self, compute: Callable[[], Any]) -> None:
        """Store the array unless it is there. Other processes that want it wait for this one."""
        from filelock import FileLock

        if self.is_ready():
            return
        lock = FileLock(self.path.with_suffix(".lock"))
        with creating(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            if not self.is_ready():
                self.write(compute())
        finally:
            lock.release()


def write_blocks(
    arrays: Collection[CachedArray], blocks: Iterable[Iterable[Any]], durable: bool = True
) -> None:
    """Store `arrays` side by side. A block holds the next rows of each."""
    with ExitStack() as stack:
        files = []
        for array in arrays:
            _report_if_damaged(array)
            files.append(stack.enter_context(replacing(array.path, durable)))
        for block in blocks:
            for array, file, rows in zip(arrays, files, block, strict=True):
                file.write(np.ascontiguousarray(rows, array.dtype).data)


def write_by_content(pattern: str, blocks: Iterable[np.ndarray]) -> tuple[str, int]:
    """Store floats as `pattern.format(key)`, where the key is their hash. Returns it and the length."""
    name = pattern.format(f".{uuid.uuid4().hex}")
    draft = CachedArray(name, np.float32, (0,))
    write_blocks([draft], ([block] for block in blocks))
    try:
        length = draft.path.stat().st_size // 4
        key = digest(CachedArray(name, np.float32, (length,)).open())
        array = CachedArray(pattern.format(key), np.float32, (length,))
        if not array.is_ready():
            _report_if_damaged(array)
            draft.path.replace(array.path)
        return key, length
    finally:
        draft.path.unlink(missing_ok=True)


def report_damage(path: Path) -> None:
    """Say that `path` is being rebuilt."""
    logging.getLogger("lubench").warning("%s: this cache file is damaged, so it is rebuilt.", path)


def _report_if_damaged(array: CachedArray) -> None:
    with suppress(PermissionError):
        if array.path.exists() and not array.is_ready():
            report_damage(array.path)

"""Hashing, atomic writes and the location of the cache."""

import errno
import hashlib
import json
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .errors import DiskFull, UnwritableCache, UserError

#: Matches the files that `replacing` writes first.
TEMPORARY = f".{'[0-9a-f]' * 32}.tmp"
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_ELSEWHERE: ContextVar[Path | None] = ContextVar("cache", default=None)


def digest(*items: Any) -> str:
    """A stable hash of arrays, JSON values and other objects."""
    hashed = hashlib.sha256()
    for item in items:
        if isinstance(item, np.ndarray):
            hashed.update(f"{item.dtype}{item.shape}".encode())
            hashed.update(np.ascontiguousarray(item).data)
        else:
            hashed.update(json.dumps(item, sort_keys=True, default=_hash_object).encode() + b"\0")
    return hashed.hexdigest()[:32]


def _hash_object(value: Any) -> str:
    # A tensor's pickle holds its address, which differs from process to process.
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        wide = value.detach().cpu().to_dense().to(torch.complex128 if value.is_complex() else torch.float64)
        return digest(str(value.dtype), wide.numpy())
    if torch and isinstance(value, torch.nn.Module):
        return digest(type(value).__qualname__, {k: v for k, v in vars(value).items() if "hook" not in k})
    # Not the object's text, which may be abbreviated.
    import joblib

    return str(joblib.hash(value))


def file_key(path: Path) -> str:
    """A hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_hollow(path: Path) -> None:
    """Name the cause if a file that makes no sense is empty, or stands in for another."""
    with path.open("rb") as file:
        start = file.read(23)
    if not start:
        raise UserError(f"{path}: the file is empty")
    if start == b"version https://git-lfs":
        raise UserError(f"{path}: this is a Git LFS pointer. Run `git lfs pull` in the clone")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that becomes `path` if the block ends well.

    If `durable`, which waits for the disk, `path` is old or whole even after a power cut.
    """
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with creating(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = temporary.open("wb")
        with file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise DiskFull(f"{path}: {error.strerror}") from error
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def creating(path: Path) -> Iterator[None]:
    """If `path` is in the cache and the block cannot create it, name the cache as the cause."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM or not path.is_relative_to(cache_folder()):
            raise
        raise UnwritableCache(
            f"{cache_folder()}: cannot write to the cache folder ({error.strerror}). "
            "Set LUBENCH_CACHE to a folder that you can write to."
        ) from error


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write `path` so that a reader finds all of the old content or all of the new."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def slug(name: str) -> str:
    """`name` made safe as one component of a path."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60]


def cache_folder() -> Path:
    """Where decoded audio and features are kept: `LUBENCH_CACHE`, or the user's cache folder."""
    if folder := _ELSEWHERE.get() or os.environ.get("LUBENCH_CACHE"):
        return Path(folder)
    import platformdirs

    return platformdirs.user_cache_path("lubench")


@contextmanager
def caching_in(folder: Path) -> Iterator[None]:
    """Use another cache in this thread, and in those that it hands work to."""
    token = _ELSEWHERE.set(folder)
    try:
        yield
    finally:
        _ELSEWHERE.reset(token)


@contextmanager
def temporary_cache() -> Iterator[None]:
    """Use an empty cache, inside the usual one, and delete it afterwards."""
    with creating(cache_folder()):
        cache_folder().mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="temporary-", dir=cache_folder())
    with scratch as folder, caching_in(Path(folder)):
        yield


def check_outputs(
    names: Iterable[str | Path], suffixes: Collection[str], inputs: Collection[Path]
) -> list[Path]:
    """The files to write. Each must be of a known kind, and none of the `inputs`."""
    files = [Path(name).expanduser() for name in names]
    for file in files:
        if file.suffix.lower() not in suffixes or file.is_dir():
            raise UserError(f"{file}: give a file that ends in {', '.join(suffixes)}")
        if file.exists() and any(each.exists() and file.samefile(each) for each in inputs):
            raise UserError(f"{file}: that would overwrite the input")
    return files

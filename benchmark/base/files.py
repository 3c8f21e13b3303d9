"""Hashing, atomic writes and the location of the cache."""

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
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .errors import NO_ROOM, DiskFull, UserError
from .shards import close_shards, creating, shard_folder
from .stamps import seconds_to_settle, stamp

#: Matches the files that `replacing` writes first.
TEMPORARY = f".{'[0-9a-f]' * 32}.tmp"
#: A smaller file is hashed about as fast as its hash is looked up.
_NOTED_BYTES = 2**16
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
    """A hash of a file's bytes. A large file is read again only once its stamp has changed."""
    status = path.stat()
    if status.st_size < _NOTED_BYTES:
        return hash_file(path)
    # Not in a temporary cache, or `predict` would read an encoder's weights every time.
    notes, name = shard_folder(_usual_cache_folder(), "hashes"), f"{path.absolute()} {stamp(status)}"
    if note := notes.find(name):
        return note.read().hex()
    settled, key = not seconds_to_settle(status), hash_file(path)
    if settled and stamp(path.stat()) == stamp(status):
        with suppress(OSError):
            notes.append(name, [bytes.fromhex(key)])
    return key


def hash_file(path: Path) -> str:
    """Read a file, and hash its bytes."""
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
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that becomes `path` if the block ends well. Even after a power cut, `path` is old or whole."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno in NO_ROOM:
            raise DiskFull(f"{path}: {error.strerror}") from error
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write `path` so that a reader finds all of the old content or all of the new."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def slug(name: str) -> str:
    """`name` made safe as one component of a path."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:60]


def cache_folder() -> Path:
    """Where decoded audio and features are kept: `LUBENCH_CACHE`, or the user's cache folder."""
    return _ELSEWHERE.get() or _usual_cache_folder()


def _usual_cache_folder() -> Path:
    return _folder_named(os.environ.get("LUBENCH_CACHE"))


@cache
def _folder_named(name: str | None) -> Path:
    if name:
        return Path(name)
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
        try:
            yield
        finally:
            close_shards(Path(folder))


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

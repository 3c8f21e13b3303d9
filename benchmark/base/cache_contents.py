"""Which files in a cache folder are lubench's own, and when they were last used.

`LUBENCH_CACHE` may name a folder that holds other things, so a file counts only if both its folder and its
name are of a form that lubench gives.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .shard_files import SHARD_FILE, Shard
from .shards import SHARDS

EARLIER, TEMPORARY = "earlier versions", "temporary"
_KEY = "[0-9a-f]{32}"
_LOCK_FILE = re.compile(rf"{_KEY}\.lock")
_TEMPORARY_CACHE = re.compile(r"(temporary|predict)-[a-z0-9_]{8}")
#: Lists the files that a folder's features come from. A command that has read it relies on it staying.
_INPUTS = "inputs.jsonl"
#: What follows the key in a file's name, by the folders of the versions that kept a file for each entry.
_EARLIER_ENDINGS = {
    "audio": r"\.f32",
    "ceilings": r"\.f64",
    "delays": "",
    "duplicates": r"\.(twins|sketches)",
    "features": r"\.f32",
    "files": "",
    "labels": r"\.(count|mean|spread|floored_spread|ratings|mask|raters)",
    "rbm": r"\.(f32|lock)",
    "scores": r"\.json",
    "supplied": r"\.f32",
    "synthetic": r"\.(speech|ratings|loc|scale)",
    "tables": rf"\.json|(-{_KEY})?\.f32",
}
#: A bare key is a common name for a file, so there the size must fit too.
_EARLIER_SIZES = {"delays": 8, "files": 136}
_EARLIER_FEATURE = re.compile(rf"face|[\w-]+-{_KEY}(-clips)?")


@dataclass(frozen=True)
class Item:
    """Files that are kept or removed together. `used` is the time of their last use."""

    part: str
    files: int
    size: int
    used: float

    def remove(self, unused_since: float) -> bool:
        """Delete the files, unless they turn out to be in use. Whether they were deleted."""
        return False


@dataclass(frozen=True)
class _ShardItem(Item):
    stem: Path

    def remove(self, unused_since: float) -> bool:
        return Shard(self.stem).remove(unused_since)


@dataclass(frozen=True)
class _PlainItem(Item):
    paths: list[str]
    #: Those that go too if nothing else is in them, the innermost first.
    folders: list[Path]

    def remove(self, unused_since: float) -> bool:
        for path in self.paths:
            Path(path).unlink(missing_ok=True)
        for folder in self.folders:
            with suppress(OSError):
                folder.rmdir()
        return True


#: The status of some files, by their paths.
_Files = dict[str, os.stat_result]


def cache_contents(root: Path) -> Iterator[Item]:
    """All of lubench's files in the cache at `root`."""
    for folder in _subfolders(root):
        if folder.name == SHARDS:
            for inner in _tree(folder):
                yield from _shard_items(inner, "/".join(inner.relative_to(folder).parts))
        elif folder.name in _EARLIER_ENDINGS:
            files, folders = _earlier_files(folder)
            if files:
                # This version never reads them.
                yield _PlainItem(EARLIER, len(files), _size(files), 0, list(files), folders)
        elif _TEMPORARY_CACHE.fullmatch(folder.name):
            yield from _temporary_items(folder)


def _shard_items(folder: Path, part: str) -> Iterator[Item]:
    shards: dict[str, _Files] = defaultdict(dict)
    for name, path, status in _files(folder):
        if match := SHARD_FILE.fullmatch(name):
            shards[match[1]][path] = status
        elif _LOCK_FILE.fullmatch(name):
            yield _PlainItem(part, 1, status.st_size, status.st_mtime, [path], [])
        elif name == _INPUTS:
            yield Item(part, 1, status.st_size, float("inf"))
    for name, files in shards.items():
        yield _ShardItem(part, len(files), _size(files), _newest(files), folder / name)


def _earlier_files(folder: Path) -> tuple[_Files, list[Path]]:
    """The files in one of `_EARLIER_ENDINGS`, and the folders that hold them."""
    names = re.compile(rf"{_KEY}({_EARLIER_ENDINGS[folder.name]})|\.{_KEY}\.(tmp|f32)")
    inner = []
    if folder.name == "features":
        inner = [each for each in _subfolders(folder) if _EARLIER_FEATURE.fullmatch(each.name)]
    found = {}
    for each in inner or [folder]:
        for name, path, status in _files(each):
            fits = name.startswith(".") or status.st_size == _EARLIER_SIZES.get(folder.name, status.st_size)
            if (names.fullmatch(name) and fits) or (inner and name == _INPUTS):
                found[path] = status
    return found, [*inner, folder]


def _temporary_items(root: Path) -> Iterator[Item]:
    """A cache within the cache, which a command deletes when it ends, unless it is killed."""
    files: _Files = {}
    for folder in _subfolders(root):
        if folder.name in _EARLIER_ENDINGS:
            files |= _earlier_files(folder)[0]
    for folder in _tree(root / SHARDS):
        for name, path, status in _files(folder):
            if SHARD_FILE.fullmatch(name) or _LOCK_FILE.fullmatch(name) or name == _INPUTS:
                files[path] = status
    if files:
        yield _PlainItem(TEMPORARY, len(files), _size(files), _newest(files), list(files), _tree(root)[::-1])


def _size(files: _Files) -> int:
    return sum(status.st_size for status in files.values())


def _newest(files: _Files) -> float:
    return max(status.st_mtime for status in files.values())


def _tree(folder: Path) -> list[Path]:
    """A folder and all below it, the outermost first."""
    if folder.is_symlink():
        return []
    return [folder, *(each for inner in _subfolders(folder) for each in _tree(inner))]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(Path(entry) for entry in _entries(folder) if entry.is_dir(follow_symlinks=False))


def _files(folder: Path) -> Iterator[tuple[str, str, os.stat_result]]:
    """The name, path and status of each regular file. Another command may delete some meanwhile."""
    for entry in _entries(folder):
        with suppress(FileNotFoundError):
            if entry.is_file(follow_symlinks=False):
                yield entry.name, entry.path, entry.stat()


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Nothing for a folder that is gone, or is another user's."""
    try:
        return list(os.scandir(folder))
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return []

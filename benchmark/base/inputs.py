"""The files that a user's code reads by itself, so that no result is served after one has changed.

Python tells an audit hook of every file that it opens. Compiled libraries do not, so a file also counts if
the code, its variables or its settings name it.
"""

import os
import re
import sys
import tempfile
import threading
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import cache, cached_property
from itertools import islice, product
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any

from .files import cache_folder, digest, file_key
from .fingerprint import is_harness, source_files
from .variables import named_values

#: The hash of each file's content, by its path as the code gave it. A missing file's is "".
Files = dict[str, str]
#: Stands in `Files` for the place of the code, since a copy of it elsewhere may read other files.
PLACE = "<code>"
#: Follows a folder's path in `Files`, for all the files below it.
TREE = "/**"
_FILE_NAME = re.compile(r"\S*\w\.[A-Za-z]\w{0,11}")
_MOST_ITEMS, _MOST_FILES = 10_000, 1_000_000
_SYSTEM = [Path(name) for name in ("/proc", "/sys", "/etc", "/usr/share")]

#: What the code of each source file has read in this process. It may keep a file's content for later calls.
_read: dict[tuple[str, str], Files] = defaultdict(dict)
_written: set[Path] = set()
_watching: list[Inputs] = []
_thread = threading.local()


class Inputs:
    """The files that the code behind `cls` reads, in the `role` of a "method" or of a "feature"."""

    def __init__(self, cls: type, settings: Mapping[str, Any], role: str) -> None:
        self.cls, self.settings, self.role = cls, settings, role
        self._own: Files = {}

    @cached_property
    def sources(self) -> list[str]:
        """The user's source files."""
        if is_harness(self.cls.__module__):
            return []
        # A class in a notebook has no file, and its module stands in for one.
        files = source_files(self.cls, harness=False) or {self.cls.__module__: Path(self.cls.__module__)}
        return sorted(str(file) for name, file in files.items() if not is_harness(name))

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Note what the code reads, in any thread, while this is open."""
        if not self.sources:
            yield
            return
        _install_hook()
        # Methods with the same source may name different files. A feature's count for whatever uses it.
        named = self._own if self.role == "method" else _read[self.role, self.sources[0]]
        named |= {
            path: content_hash(path) for path in self._named if not _is_libraries(Path(path).absolute())
        }
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    def note(self, path: str, source: str) -> None:
        """Count a file as it is now."""
        if not _is_libraries(Path(path).absolute()):
            _read[self.role, source or self.sources[0]][path] = content_hash(path)

    def include(self, files: Files) -> None:
        """Count files that another process read for a result that this one uses."""
        for path in files.keys() - {PLACE}:
            _read[self.role, self.sources[0]].setdefault(path, files[path])

    def files(self) -> Files:
        """All that was read so far, less the code's own output. A method's include those of its features."""
        parts = [_read[role, source].copy() for role in ("feature", self.role) for source in self.sources]
        parts.insert(0, self._own)
        files = {path: key for part in parts for path, key in part.items() if not _is_output(path, key)}
        return files | {PLACE: digest(self.sources)} if files else {}

    def are_current(self, files: Files) -> bool:
        """Whether `files` are still what the code would read."""
        return all(
            key == (digest(self.sources) if path == PLACE else content_hash(path))
            for path, key in files.items()
        )

    @cached_property
    def _named(self) -> list[str]:
        """The files and folders that it names, alone or within a folder that it names or lies in."""
        names = set(_texts([*named_values(self.cls), self.settings]))
        homes = {"", *(str(Path(each).parent) for each in self.sources)}
        # A file that is missing now may be read once it is there.
        found = {str(Path(home, name)) for home in homes for name in names if _FILE_NAME.fullmatch(name)}
        for folder, name in product(homes | set(filter(os.path.isdir, names)), names):
            path = Path(folder, name)
            with suppress(OSError, ValueError):
                if path.is_file() and path.stat().st_size:
                    found.add(str(path))
                elif path.is_dir() and not _holds(path, [*homes, tempfile.gettempdir()]):
                    found.add(f"{path}{TREE}")
        return sorted(found)


def _texts(value: Any, depth: int = 4) -> Iterator[str]:
    """The texts and paths in a value, also in containers and in the attributes of simple objects."""
    if isinstance(value, str | Path):
        yield os.path.expanduser(value)  # noqa: PTH111
    elif depth:
        if is_dataclass(value) or isinstance(value, SimpleNamespace | Namespace):
            value = getattr(value, "__dict__", {})
        items = value.values() if isinstance(value, Mapping) else value
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            for item in islice(items, _MOST_ITEMS):
                yield from _texts(item, depth - 1)


def _holds(folder: Path, others: list[str]) -> bool:
    """Whether a folder holds any of the others, and so much more than the code's data."""
    return any(Path(other).resolve().is_relative_to(folder.resolve()) for other in others)


def _is_output(path: str, key: str) -> bool:
    """Whether the code wrote it. A file that is gone again was its own, if only a compiled writer's."""
    whole = Path(path.removesuffix(TREE)).absolute()
    if path.endswith(TREE):
        return any(each.is_relative_to(whole) for each in _written.copy())
    return whole in _written or (key != "" and not whole.exists())


def content_hash(path: str) -> str:
    """A hash of a file's bytes, of a folder's names, or of the sizes and times in a `TREE`."""
    with suppress(OSError, ValueError):
        if path.endswith(TREE):
            return digest(sorted(islice(_stamps(path.removesuffix(TREE)), _MOST_FILES)))
        if Path(path).is_dir():
            return digest(sorted(each.name for each in Path(path).iterdir() if each.name != "__pycache__"))
        return file_key(Path(path)) if Path(path).is_file() else ""
    return ""


def _stamps(root: str) -> Iterator[tuple[str, int, int]]:
    """The size and time of each file below a folder, but for those in lubench's output folders."""
    for folder, inner, names in os.walk(root):
        if ".lock" in names or "plan.json" in names:
            inner.clear()
            continue
        for file in filter(Path.is_file, (Path(folder, name) for name in names)):
            yield str(file), file.stat().st_size, file.stat().st_mtime_ns


def _is_libraries(path: Path) -> bool:
    """Whether a file is code, or belongs to Python, the system or lubench's cache."""
    homes = Path(os.__file__).parent, cache_folder().absolute(), *_SYSTEM
    return path.suffix in (".py", ".pyc") or any(map(path.is_relative_to, homes))


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watching or event not in ("open", "os.listdir", "os.scandir", "sqlite3.connect"):
        return
    if getattr(_thread, "busy", False) or not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    path, _thread.busy = os.fsdecode(arguments[0]), True
    try:
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
        for inputs in {id(each): each for each in _watching.copy()}.values():
            source = _caller(sys._getframe(1), inputs.sources)
            if source is None:
                continue
            if writes:
                _written.add(Path(path).absolute())
            else:
                inputs.note(path, source)
    finally:
        _thread.busy = False


def _caller(frame: FrameType | None, sources: list[str]) -> str | None:
    """The source file for which a file is opened: "" in a library's thread, and None if it is not for one."""
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if frame.f_code.co_filename in sources or module in sources:
            return frame.f_code.co_filename if frame.f_code.co_filename in sources else module
        if is_harness(module) or module.startswith(("importlib._", "importlib.metadata")):
            return None
        frame = frame.f_back
    return ""

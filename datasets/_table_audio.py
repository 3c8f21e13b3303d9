"""Finding the audio that a table names in a folder, at any depth and with any extension."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

import pandas as pd

from lubench import UserError
from lubench.kit import Sheet, folded, recode

#: Where a recording exists in several formats, the first of these is read.
_SUFFIXES = (
    *(".wav", ".flac", ".aiff", ".aif", ".w64", ".rf64", ".caf", ".au", ".sph", ".ogg", ".oga", ".opus"),
    *(".mp3", ".m4a", ".aac", ".wma", ".amr", ".webm", ".mp4", ".mkv", ".mov", ".avi", ".flv"),
)


class AudioFolder:
    """The audio `files` under `root`, as paths relative to it."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"audio_folder: {root} is not a folder. Give it relative to the table.")
        self.root, self.files = root, _list_audio(root)
        self._by_path: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for file in self.files:
            parts = _parts(file)
            self._by_path[parts].append(file)
            for ending in _endings(parts):
                self._by_ending[ending].append(file)

    def locate(self, sheet: Sheet) -> pd.Series:
        """The column `file`, as paths in the folder."""
        column = sheet.text["file"]
        found = {name: self._find(name) for name in column.cat.categories if name}
        absent = [name for name, files in found.items() if not files]
        sheet.refuse(column.isin(absent), "file", f"is not among the audio files under {self.root}")
        first: dict[str, tuple[str, ...]] = {}
        for name, files in found.items():
            if len(files) > 1:
                cause = f"fits both {files[0]} and {files[1]}. Name its folder too, or narrow `audio_folder`"
                sheet.refuse(column == name, "file", cause)
            if not _end_alike(first.setdefault(files[0], _parts(name)), _parts(name)):
                sheet.refuse(column == name, "file", f"fits only {files[0]}, as another name does")
        return recode(column, lambda name: found[name][0] if name else "")

    def _find(self, name: str) -> list[str]:
        """The recordings that `name` may mean, each in one format."""
        parts = _parts(name)
        # The table may leave out folders, or have more of them, as a path from another computer does.
        longer = (self._by_path[ending] for ending in _endings(parts) if ending in self._by_path)
        fitting = self._by_ending.get(parts) or next(longer, [])
        fitting = [file for file in fitting if _suffix(file) == _suffix(name)] or fitting
        best: dict[str, str] = {}
        for file in sorted(fitting, key=lambda file: _SUFFIXES.index(_suffix(file))):
            best.setdefault(file.rpartition(".")[0], file)
        return sorted(best.values())


def _list_audio(root: Path) -> list[str]:
    files, seen = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        inner[:] = [] if real in seen else sorted(n for n in inner if n[0] != "." and n != "__MACOSX")
        if real not in seen:
            place = Path(folder).relative_to(root)
            files += [(place / n).as_posix() for n in names if n[0] != "." and _suffix(n) in _SUFFIXES]
        seen.add(real)
    return sorted(files)


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _parts(name: str) -> tuple[str, ...]:
    """The folders and the stem, in one spelling."""
    name = name.rpartition(".")[0] if _suffix(name) in _SUFFIXES else name
    return tuple(part for part in PurePosixPath(folded(name).replace("\\", "/")).parts if part != "..")


def _endings(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The longest first."""
    return [parts[start:] for start in range(len(parts))]


def _end_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    length = min(len(one), len(other))
    return one[-length:] == other[-length:]

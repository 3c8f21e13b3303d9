"""Finding a corpus's folders and files, wherever unzipping put them and however their names are spelled."""

import os
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path, PureWindowsPath

from ..base.errors import UserError
from ..base.spelling import folded, loose
from .findings import Findings

_DEPTH, _MOST_FOLDERS = 9, 20_000
#: Where a recording exists in several formats, the first of these is read.
_AUDIO = ".wav .flac .aiff .aif .w64 .rf64 .caf .au .sph .ogg .oga .opus .mp3".split()  # noqa: SIM905


class Tree:
    """The folders under `root`, where the corpus `title` is expected. It ignores those named in `skip`."""

    def __init__(self, root: Path, title: str, skip: Collection[str] = ()) -> None:
        if not root.is_dir():
            raise UserError(f"{root}: is a file. Unpack {title}, and give its folder.")
        self.root, self.title = root, title
        self._skipped = set(map(loose, skip))

    def find(self, *names: str) -> Path | None:
        """The folder whose path ends in one of `names`. Of a doubled folder, the inner one."""
        endings = [_words(Path(name)) for name in names]
        found = [f for f, words in self._folders.items() if any(words[-len(end) :] == end for end in endings)]
        found = [f for f in found if not any(other.parent == f for other in found)]
        # The root's own name may be a chance.
        found = [folder for folder in found if folder != self.root] or found
        if len(found) > 1:
            raise UserError(
                f"{self.root}: several copies of {names[0]}: {found[0]} and {found[1]}. Give one."
            )
        return found[0] if found else None

    def need(self, *names: str) -> Path:
        """Like `find`, for a folder that must be there."""
        return self.find(*names) or self.refuse(names[0])

    def find_file(self, name: str) -> Path | None:
        """The file of that name that is nearest to the root."""
        return next((folder / name for folder in self._folders if (folder / name).is_file()), None)

    def refuse(self, missing: str) -> Path:
        held = [entry.name for entry in sorted(self.root.iterdir()) if _visible(entry.name)]
        packed = any(name.lower().endswith((".zip", ".tar", ".gz", ".tgz")) for name in held)
        raise UserError(
            f"{self.root}: no {missing}. Give the folder that holds all of {self.title}"
            + (", and unpack its archives" if packed else "")
            + f". This one holds: {', '.join(held[:8]) or 'nothing'}{', ...' * (len(held) > 8)}."
        )

    @cached_property
    def _folders(self) -> dict[Path, list[str]]:
        found: dict[Path, list[str]] = {}
        level, seen = [self.root], {real_root := self.root.resolve()}
        for _ in range(_DEPTH):
            found |= {folder: _words(real_root.name / folder.relative_to(self.root)) for folder in level}
            inner = {each.resolve(): each for folder in level for each in reversed(list(subfolders(folder)))}
            level = sorted(folder for real, folder in inner.items() if real not in seen)
            level = [folder for folder in level if loose(folder.name) not in self._skipped]
            seen |= set(inner)
            if len(seen) > _MOST_FOLDERS:
                raise UserError(f"{self.root}: has over {_MOST_FOLDERS:,} folders. Give {self.title}'s own.")
        return found


class Exclusions:
    """Names that the user leaves out. Each is a file's name or path, or a whole leading part of its name."""

    def __init__(self, names: Collection[str] = ()) -> None:
        self._stems = {name: folded(PureWindowsPath(name.strip()).stem) for name in names}
        self.unused = set(names)

    def __call__(self, stem: str) -> bool:
        matches = {name for name, own in self._stems.items() if f"{folded(stem)}_".startswith(f"{own}_")}
        self.unused.difference_update(matches)
        return bool(matches)

    def refuse_unused(self, corpus: Path) -> None:
        """Refuse a name that has matched nothing."""
        if self.unused:
            raise UserError(f"{corpus}: `exclude` names {', '.join(sorted(self.unused))}, which is not there")


def files(
    folder: Path | None, suffix: str, findings: Findings, exclude: Exclusions | None = None
) -> dict[str, Path]:
    """A folder's files of one kind, by their folded stems. Others, and those to `exclude`, are counted."""
    found: dict[str, Path] = {}
    for file in _listing(folder):
        stem = folded(file.stem)
        if file.suffix.lower() != suffix:
            findings.leave_out(f"files that are not {suffix}", file.name)
        elif exclude and exclude(stem):
            findings.leave_out("excluded files", file.name)
        elif found.setdefault(stem, file) != file:
            findings.problems.append(f"{file}: differs from {found[stem].name} only in spelling. Keep one.")
    return found


def audio_files(folder: Path | None) -> dict[str, Path]:
    """A folder's audio files, by their folded stems."""
    kinds = {suffix: rank for rank, suffix in enumerate(_AUDIO)}
    if folder is None:
        return {}
    # As text, which is several times as fast as paths.
    names = [os.path.splitext(name) for name in _file_names(folder)]  # noqa: PTH122
    names.sort(key=lambda name: -kinds.get(name[1].lower(), len(kinds)))
    return {folded(stem): folder / (stem + suffix) for stem, suffix in names}


def _listing(folder: Path | None) -> list[Path]:
    return [folder / name for name in _file_names(folder)] if folder else []


def _file_names(folder: Path) -> list[str]:
    return sorted(entry.name for entry in os.scandir(folder) if _visible(entry.name) and not entry.is_dir())


def subfolders(folder: Path) -> Iterator[Path]:
    if os.access(folder, os.R_OK | os.X_OK):
        yield from sorted(Path(e) for e in os.scandir(folder) if _visible(e.name) and e.is_dir())


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _words(path: Path) -> list[str]:
    return [name for name, _ in groupby(map(loose, path.parts))]

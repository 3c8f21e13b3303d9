"""Finding which recording another toolkit means by a file name."""

import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from ..base.durations import split_segment_id
from ..base.errors import UserError
from ..base.spelling import PARTITION_NAMES, folded

#: Folders that say nothing about which recording a file is.
_CONTAINERS = ("audio", "audios", "clips", "data", "flac", "mp3", "recordings", "wav", "wavs")


def match_files(ids: list[str], files: list[str], path: Path) -> dict[str, str]:
    """The file that names each recording: by its id, by a path that ends in the id, or by its name alone.

    Extensions may differ. Folders may differ too, unless they point to another recording.
    """
    found = {file: file for file in set(files) & set(ids)}
    if len(found) == len(ids):
        return found
    files = [file for file in files if file not in found]
    by_parts = defaultdict(list)
    for id_ in ids:
        if id_ not in found:
            by_parts[_parts(id_)].append(id_)

    # Each is a list of recordings, and of the files that may mean them.
    candidates: list[tuple[list[str], list[str]]] = []
    by_ending, by_stem = defaultdict(list), defaultdict(list)
    for file in files:
        parts = _parts(file)
        endings = [parts[start:] for start in range(len(parts)) if parts[start:] in by_parts]
        if endings:
            by_ending[endings[0]].append(file)
        else:
            by_stem[parts[-1]].append(file)
    unnamed: dict[str, list[str]] = defaultdict(list)
    for parts, own in by_parts.items():
        if parts in by_ending:
            candidates.append((own, by_ending[parts]))
        else:
            unnamed[parts[-1]] += own
    for stem, own in unnamed.items():
        candidates.append((own, [file for file in by_stem[stem] if not _elsewhere(file, own[0])]))

    for own, named in candidates:
        if named and len(own) + len(named) > 2:
            raise UserError(
                f"{path}: {', '.join(map(repr, named[:3]))} may mean {own[0]!r}. Write the ids in full."
            )
    return found | {own[0]: named[0] for own, named in candidates if named}


def _parts(name: str) -> tuple[str, ...]:
    """The folders, and the file's name without its extension."""
    name, times = split_segment_id(folded(name))
    file = PureWindowsPath(name)
    return *file.parent.parts, (file.stem if file.suffix[1:2].isalpha() else file.name) + times


def _elsewhere(file: str, id_: str) -> bool:
    """Whether the folders show that two files of one name are different recordings."""
    *folders, stem = _parts(id_)
    theirs = {_spelled(folder) for folder in _parts(file)[:-1]}
    ours = [_spelled(folder) for folder in folders if folder not in _CONTAINERS]
    # As with `dev` and `test`, or `session1` and `session5`.
    siblings = {_kind(folder) for folder in theirs}
    if any(folder not in theirs and _kind(folder) in siblings for folder in ours):
        return True
    # A running number may start again in every folder.
    return bool(split_segment_id(stem)[0].isdigit() and theirs and ours and ours[-1] not in theirs)


def _spelled(folder: str) -> str:
    return re.sub("[a-z]+", lambda word: PARTITION_NAMES.get(word[0], word[0]), folder)


def _kind(folder: str) -> str:
    return re.sub(r"\d+|train|dev|test", "*", folder)

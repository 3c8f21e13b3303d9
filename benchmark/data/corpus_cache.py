"""A corpus kept in the cache, for an adapter whose ratings are slow to read."""

import json
import os
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..base.cache import CachedArray, cached_folder, read_versions, write_blocks, write_bytes
from ..base.files import digest, file_key
from ..base.fingerprint import fingerprint
from ..base.parallel import batches, in_threads
from ..base.stamps import Stamp, current_stamp, settled_status, stamp
from .adapter import Adapter
from .audio import SPEECH_FOLDERS, Speech
from .corpus import Categories, Caution, Corpus, Ratings, Recording, Scheme
from .frames import TimedRows
from .wav import sources


class CorpusCache:
    """The stored corpus that follows from an adapter, the content of `files` in `folder`, and `about`.

    It keeps no markers or truth.
    """

    def __init__(self, adapter: Adapter, folder: Path, files: Iterable[str | Path], about: object = None):
        self._folder = os.path.join(folder.absolute(), "")  # noqa: PTH118
        names = list(map(str, files))
        self._stamps = self._settled_stamps(names)
        self._further: dict[str, Stamp | None] = {}
        content = list(in_threads(self._content, names))
        source = fingerprint(type(adapter), CorpusCache)
        self._name = f"tables/{digest(content, about, adapter.settings(), adapter.frame_rate, source)}"

    def depend_on(self, files: Iterable[str]) -> None:
        """Add files that become known only in reading. Call it before they are read.

        They count as changed once their size, times or inode have.
        """
        self._further |= self._settled_stamps(files)

    def get(self, read: Callable[[], Corpus]) -> Corpus:
        """The stored corpus, or else what `read` returns, which is then stored."""
        for version in read_versions(self._name, fresh=True):
            if corpus := self._restore(json.loads(version)):
                return corpus
        corpus = read()
        # A file that was saved again meanwhile must not be stored under its old content.
        watched = self._stamps | self._further
        if all(watched.values()) and self._are_current(watched.items()):
            self._store(corpus)
        return corpus

    def _path(self, file: str) -> str:
        return file if file.startswith(os.sep) else self._folder + file

    def _settled_stamps(self, files: Iterable[str]) -> dict[str, Stamp | None]:
        stamps: dict[str, Stamp | None] = dict.fromkeys(files)
        for file in stamps:
            with suppress(OSError, ValueError):  # the adapter says what is wrong with it
                stamps[file] = stamp(settled_status(self._path(file)))
        return stamps

    def _are_current(self, stamps: Iterable[tuple[str, Any]]) -> bool:
        return all(current_stamp(self._path(file)) == tuple(noted) for file, noted in stamps)

    def _content(self, file: str) -> str | None:
        with suppress(OSError, ValueError):
            return file_key(Path(self._path(file)))
        return None

    def _store(self, corpus: Corpus) -> None:
        """Write all ratings as one array, and the rest as JSON."""
        panels: dict[tuple[str, ...] | None, int] = {}
        entries = [
            (
                *(each.id, each.speaker, each.partition, _speech_to_json(each.speech), dict(each.attributes)),
                _categories_to_json(each.categories),
                [
                    (target, *r.values.shape, panels.setdefault(r.raters, len(panels)))
                    for target, r in each.ratings.items()
                ],
            )
            for each in corpus.recordings
        ]
        given = [r.values for each in corpus.recordings for r in each.ratings.values()]
        ratings = f"{self._name}-{uuid.uuid4().hex}.f32", sum(values.size for values in given)
        joined = (np.concatenate(given[batch], axis=None) for batch in batches(each.size for each in given))
        write_blocks([CachedArray(ratings[0], np.float32, ratings[1:])], zip(joined))
        # Audio that is read in place may lie in other files, such as those of a copy of the corpus.
        known = {(self._path(file), noted) for file, noted in self._further.items()}
        others = sources(each.speech.audio.key for each in corpus.recordings if each.speech.has_audio) - known
        stored = vars(corpus) | {
            "recordings": entries,
            "scheme": asdict(corpus.scheme) if corpus.scheme else None,
            "ratings": ratings,
            "panels": list(panels),
            # A stamp survives a move, and the audio is then no longer where it was noted.
            "folder": self._folder if self._further else None,
            "stamps": [*self._further.items(), *others],
            "shards": {name: cached_folder(name).used_sizes() for name in SPEECH_FOLDERS},
        }
        write_bytes(self._name, json.dumps(stored).encode())

    def _restore(self, stored: dict[str, Any]) -> Corpus | None:
        """The corpus with its ratings memory-mapped, if the cache holds it, its audio and its features."""
        name, size = stored.pop("ratings")
        array = CachedArray(name, np.float32, (size,))
        if stored.pop("folder") not in (None, self._folder):
            return None
        whole = all(cached_folder(name).still_has(sizes) for name, sizes in stored.pop("shards").items())
        if not (whole and array.is_ready() and self._are_current(stored.pop("stamps"))):
            return None
        values, start, recordings = array.open("c"), 0, []
        panels = [None if names is None else tuple(names) for names in stored.pop("panels")]
        for identity, speaker, partition, fields, attributes, votes, given in stored["recordings"]:
            ratings = {}
            for target, rows, width, panel in given:
                own = values[start : start + rows * width].reshape(rows, width)
                ratings[target], start = Ratings.restored(own, panels[panel]), start + own.size
            categories = _categories_from_json(*votes) if votes else None
            recordings.append(
                Recording(
                    identity,
                    speaker,
                    partition,
                    _speech_from_json(*fields),
                    ratings,
                    categories=categories,
                    attributes=attributes,
                )
            )
        scheme = Scheme(**_with_cautions(stored["scheme"])) if stored["scheme"] else None
        stored |= {
            "recordings": recordings,
            "scheme": scheme,
            "scale": stored["scale"] and tuple(stored["scale"]),
        }
        stored["expected"] = {what: tuple(counts) for what, counts in stored["expected"].items()}
        return Corpus(**_with_cautions(stored))


def _speech_to_json(speech: Speech) -> tuple[object, ...]:
    supplied = speech.supplied and asdict(speech.supplied)
    return speech.key, speech.length, speech.frame_rate, speech.has_audio, supplied, speech.audio_key


def _speech_from_json(
    key: str, length: int, rate: float, has_audio: bool, supplied: dict[str, Any] | None, audio_key: str
) -> Speech:
    return Speech(key, length, rate, has_audio, TimedRows(**supplied) if supplied else None, audio_key)


def _categories_to_json(categories: Categories | None) -> tuple[object, ...] | None:
    if categories is None:
        return None
    return dict(categories.perceived), categories.self_reported, categories.anonymous


def _categories_from_json(
    perceived: dict[str, list[str]], self_reported: list[str] | None, anonymous: bool
) -> Categories:
    votes = {rater: tuple(words) for rater, words in perceived.items()}
    return Categories(votes, None if self_reported is None else tuple(self_reported), anonymous)


def _with_cautions(fields: dict[str, Any]) -> dict[str, Any]:
    """The stored fields of a corpus or a scheme, whose cautions JSON has turned into text."""
    return fields | {"cautions": {Caution(name): text for name, text in fields["cautions"].items()}}

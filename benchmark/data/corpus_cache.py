"""A corpus kept in the cache, for an adapter whose ratings are slow to read."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..base.cache import CachedArray, report_damage, write_blocks
from ..base.files import cache_folder, digest, file_key, write_atomically
from ..base.fingerprint import fingerprint
from ..base.parallel import in_threads
from .adapter import Adapter
from .audio import Speech
from .corpus import Categories, Caution, Corpus, Ratings, Recording, Scheme
from .frames import TimedRows


class CorpusCache:
    """The stored corpus that follows from an adapter, the content of `files` in `folder`, and `about`.

    It keeps no markers or truth.
    """

    def __init__(self, adapter: Adapter, folder: Path, files: Iterable[str | Path], about: object = None):
        self._folder = folder
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._further: dict[str, str | None] = {}
        content = list(self._watch(files).values())
        source = fingerprint(type(adapter), CorpusCache)
        self._name = f"tables/{digest(content, about, adapter.settings(), adapter.frame_rate, source)}"

    def depend_on(self, files: Iterable[str]) -> None:
        """Add files that become known only in reading. Call it before they are read."""
        self._further |= self._watch(files)

    def get(self, read: Callable[[], Corpus]) -> Corpus:
        """The stored corpus, or else what `read` returns, which is then stored."""
        if corpus := self._restore():
            return corpus
        corpus = read()
        # A file that was saved again meanwhile must not be stored under its old content.
        if all(stamp and stamp == self._stamp(file) for file, stamp in self._stamps.items()):
            self._store(corpus)
        return corpus

    def _watch(self, files: Iterable[str | Path]) -> dict[str, str | None]:
        stamps = {str(file): self._stamp(file) for file in files}
        self._stamps |= stamps
        return self._hashes(list(stamps))

    def _stamp(self, file: str | Path) -> tuple[int, int] | None:
        try:
            status = (self._folder / file).stat()
        except (OSError, ValueError):
            return None
        return status.st_size, status.st_mtime_ns

    def _hashes(self, files: list[str]) -> dict[str, str | None]:
        def content(file: str) -> str | None:
            try:
                return file_key(self._folder / file)
            except (OSError, ValueError):  # the adapter says what is wrong with it
                return None

        return dict(zip(files, in_threads(content, files), strict=True))

    def _store(self, corpus: Corpus) -> None:
        """Write all ratings as one array, and the rest as JSON."""
        entries = [
            (
                *(each.id, each.speaker, each.partition, asdict(each.speech), dict(each.attributes)),
                _categories_to_json(each.categories),
                [(target, r.values.shape, r.raters) for target, r in each.ratings.items()],
            )
            for each in corpus.recordings
        ]
        given = (r.values for each in corpus.recordings for r in each.ratings.values())
        write_blocks([self._ratings(entries, self._further)], zip(given))
        scheme = asdict(corpus.scheme) if corpus.scheme else None
        stored = vars(corpus) | {"recordings": entries, "scheme": scheme, "further": self._further}
        write_atomically(cache_folder() / f"{self._name}.json", json.dumps(stored))

    def _restore(self) -> Corpus | None:
        """The corpus with its ratings memory-mapped, if the cache holds it, its audio and its features."""
        path = cache_folder() / f"{self._name}.json"
        try:
            stored = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        except ValueError:
            report_damage(path)
            return None
        further = stored.pop("further")
        array = self._ratings(stored["recordings"], further)
        if not array.is_ready() or self._hashes(list(further)) != further:
            return None
        values, recordings = array.open("c"), []
        for identity, speaker, partition, fields, attributes, votes, given in stored["recordings"]:
            speech = Speech(**fields | {"supplied": fields["supplied"] and TimedRows(**fields["supplied"])})
            if not speech.is_ready():
                return None
            ratings = {}
            for target, shape, raters in given:
                size = math.prod(shape)
                ratings[target], values = Ratings(values[:size].reshape(shape), raters=raters), values[size:]
            categories = _categories_from_json(*votes) if votes else None
            recordings.append(
                Recording(
                    identity,
                    speaker,
                    partition,
                    speech,
                    ratings,
                    categories=categories,
                    attributes=attributes,
                )
            )
        scheme = Scheme(**_with_cautions(stored["scheme"])) if stored["scheme"] else None
        stored |= {"recordings": recordings, "scheme": scheme}
        return Corpus(**_with_cautions(stored))

    def _ratings(self, entries: list[Any], further: dict[str, str | None]) -> CachedArray:
        size = sum(math.prod(shape) for *_, given in entries for _, shape, _ in given)
        return CachedArray(f"{self._name}-{digest(further)}.f32", np.float32, (size,))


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

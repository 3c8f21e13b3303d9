"""A corpus kept in the cache, for an adapter whose ratings are slow to read. It holds ratings alone."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lubench import Adapter, Corpus, Ratings, Recording, Speech
from lubench.kit import (
    CachedArray,
    cache_folder,
    digest,
    file_key,
    fingerprint,
    in_threads,
    report_damage,
    write_atomically,
    write_blocks,
)


def cached(adapter: Adapter, files: Sequence[Path], about: object, read: Callable[[], Corpus]) -> Corpus:
    """What `read` returns, which must follow from the adapter, the content of `files`, and `about`."""

    def stamps() -> list[tuple[int, int]]:
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]

    if not all(map(Path.is_file, files := list(dict.fromkeys(files)))):
        return read()
    before, content = stamps(), list(in_threads(file_key, files))
    name = f"tables/{digest(content, about, adapter.settings(), fingerprint(type(adapter)))}"
    if corpus := restore(name):
        return corpus
    corpus = read()
    # A file that was saved again meanwhile must not be stored under its old content.
    if stamps() == before:
        store(name, corpus)
    return corpus


def store(name: str, corpus: Corpus) -> None:
    """Write all ratings as one array, and the rest as JSON."""
    entries = [
        (
            *(each.id, each.speaker, each.partition, each.speech.key, each.speech.length),
            [(target, r.values.shape, r.raters) for target, r in each.ratings.items()],
        )
        for each in corpus.recordings
    ]
    given = (r.values for each in corpus.recordings for r in each.ratings.values())
    write_blocks([_ratings(name, entries)], zip(given))
    write_atomically(cache_folder() / f"{name}.json", json.dumps(vars(corpus) | {"recordings": entries}))


def restore(name: str) -> Corpus | None:
    """The corpus with its ratings memory-mapped, if the cache holds it and its audio."""
    path = cache_folder() / f"{name}.json"
    try:
        about = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except ValueError:
        report_damage(path)
        return None
    if not (array := _ratings(name, about["recordings"])).is_ready():
        return None
    values, recordings = array.open("c"), []
    for identity, speaker, partition, key, length, given in about["recordings"]:
        ratings = {}
        for target, shape, raters in given:
            size = math.prod(shape)
            ratings[target], values = Ratings(values[:size].reshape(shape), raters=raters), values[size:]
        recordings.append(Recording(identity, speaker, partition, Speech(key, length), ratings))
    if not all(recording.speech.is_ready() for recording in recordings):
        return None
    return Corpus(**about | {"recordings": recordings})


def _ratings(name: str, entries: list[Any]) -> CachedArray:
    size = sum(math.prod(shape) for *_, given in entries for _, shape, _ in given)
    return CachedArray(f"{name}.f32", np.float32, (size,))

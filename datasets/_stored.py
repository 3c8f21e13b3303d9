"""A corpus kept in the cache, for an adapter whose ratings are slow to read. It has no `truth`."""

import json
import math
from typing import Any

import numpy as np

from lubench.audio import Speech
from lubench.cache import CachedArray, report_damage, write_blocks
from lubench.data import Corpus, Ratings, Recording
from lubench.files import cache_folder, write_atomically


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
    """The corpus with its ratings memory-mapped, if the cache holds it. Its audio may be missing."""
    path = cache_folder() / f"{name}.json"
    try:
        about = json.loads(path.read_bytes())
    except FileNotFoundError:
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
    return Corpus(**about | {"recordings": recordings})


def _ratings(name: str, entries: list[Any]) -> CachedArray:
    size = sum(math.prod(shape) for *_, given in entries for _, shape, _ in given)
    return CachedArray(f"{name}.f32", np.float32, (size,))

"""Who the raters are, how well each agrees with the others, and thinning a corpus to fewer raters."""

from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from ..base import ragged
from .corpus import PARTITIONS, Corpus, Ratings, Recording


def rater_index(corpus: Corpus) -> dict[str, int]:
    """The index of every named rater who gave a rating.

    The raters of train come first, then those whom dev adds, then the rest, each sorted by name. So the
    indices that training sees do not depend on who rated the other partitions.
    """
    # Kept on the corpus, as a `cached_property` would be.
    if "_rater_index" not in vars(corpus):
        names: dict[str | None, set[str]] = {partition: set() for partition in (*PARTITIONS, None)}
        for recording in corpus.recordings:
            known = names[recording.partition]
            for given in recording.ratings.values():
                if given.raters and not known.issuperset(given.raters):
                    known.update(map(str, compress(given.raters, given.gave_any)))
        ordered = dict.fromkeys(name for known in names.values() for name in sorted(known))
        vars(corpus)["_rater_index"] = {name: index for index, name in enumerate(ordered)}
    return vars(corpus)["_rater_index"]


def recordings_per_rater(recordings: list[Recording]) -> dict[str, int] | None:
    """How many recordings each named rater rated or voted on, the busiest first. None if none is named."""
    counts: Counter[str] = Counter()
    for recording in recordings:
        names: set[str] = set()
        for given in recording.ratings.values():
            if given.raters and not names.issuperset(given.raters):
                names.update(map(str, compress(given.raters, given.gave_any)))
        if recording.categories and not recording.categories.anonymous:
            names.update(name for name, words in recording.categories.perceived.items() if words)
        counts.update(names)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))) or None


def agreement(ratings: ragged.Array, groups: np.ndarray) -> np.ndarray:
    """Each group's correlation with the mean of the other raters, or 0 if that is undefined.

    `ratings` has raters on its last axis, and NaN where absent. `groups` numbers each rating's group.
    """
    given, entries = ragged.flatten(ratings), ragged.entries_of(ratings)
    present = ~np.isnan(given)
    count = np.bincount(entries, present)[entries]
    others = (np.bincount(entries, np.where(present, given, 0))[entries] - given) / (count - 1).clip(min=1)
    paired = present & (count > 1)
    group, size = groups.ravel()[paired], groups.max(initial=0) + 1

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, size) / np.bincount(group, minlength=size).clip(min=1)

    x, y = (values - average(values)[group] for values in (given[paired], others[paired]))
    norm = np.sqrt(average(x * x) * average(y * y))
    return np.divide(average(x * y), norm, out=np.zeros_like(norm), where=norm > 1e-12)


def thinned(
    recordings: list[Recording], keep: int, per_clip: bool, seed: int, by_agreement: bool = True
) -> list[Recording]:
    """Keep the `keep` raters of each recording and target who agree most with the others.

    Agreement is measured within a trace, or over all of a rater's clips. `seed` breaks ties, and so decides
    alone where clips have no rater ids or `by_agreement` is off. Whoever is kept at one count is also kept
    at a higher one.
    """
    rng, known = np.random.default_rng(seed), _by_rater(recordings) if per_clip and by_agreement else {}
    result = []
    for recording in recordings:
        # One draw for all targets, so that a vote is kept or dropped whole.
        draws = rng.random(max((r.values.shape[1] for r in recording.ratings.values()), default=0))
        kept = dict(recording.ratings)
        for target, given in kept.items():
            width = given.values.shape[1]
            if width <= keep:
                continue
            if per_clip:
                merit = np.array([known.get((target, name), 0) for name in given.raters or range(width)])
            else:
                merit = agreement(given.values, np.broadcast_to(np.arange(width), given.values.shape))
            # Two raters correlate equally with each other, but for rounding.
            columns = np.sort(np.lexsort((draws[:width], merit.round(9), given.mask.any(0)))[-keep:])
            names = given.raters and [given.raters[column] for column in columns]
            kept[target] = Ratings(given.values[:, columns], raters=names)
        whole = all(kept[target] is given for target, given in recording.ratings.items())
        result.append(recording if whole else replace(recording, ratings=kept, truth=None))
    return result


def _by_rater(recordings: list[Recording]) -> dict[tuple[str, object], float]:
    """The agreement of each named rater of clips, by target and name."""
    named = [(t, r) for recording in recordings for t, r in recording.ratings.items() if r.raters]
    if not named:
        return {}
    numbers: dict[tuple[str, object], int] = {}
    groups = [
        numbers.setdefault((t, name), len(numbers)) for t, given in named for name in given.raters or ()
    ]
    ratings = ragged.concatenate([given.values for _, given in named])
    return dict(zip(numbers, agreement(ratings, np.array(groups)), strict=True))

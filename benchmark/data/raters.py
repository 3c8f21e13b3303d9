"""How well each rater agrees with the others, and thinning a corpus to fewer raters."""

from dataclasses import replace

import numpy as np

from .corpus import Ratings, Recording


def agreement(ratings: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's correlation with the mean of the other raters, or 0 if that is undefined.

    `ratings` has raters on its last axis, and NaN where absent. `groups` numbers each rating's group.
    """
    present = ~np.isnan(ratings)
    count = present.sum(-1, keepdims=True)
    others = (np.nansum(ratings, -1, np.float64, keepdims=True) - ratings) / (count - 1).clip(min=1)
    paired = present & (count > 1)
    group, size = groups[paired], groups.max(initial=0) + 1

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, size) / np.bincount(group, minlength=size).clip(min=1)

    x, y = (values - average(values)[group] for values in (ratings[paired], others[paired]))
    norm = np.sqrt(average(x * x) * average(y * y))
    return np.divide(average(x * y), norm, out=np.zeros_like(norm), where=norm > 1e-12)


def thinned(recordings: list[Recording], keep: int, per_clip: bool, seed: int) -> list[Recording]:
    """Keep the `keep` raters of each recording and target who agree most with the others.

    Agreement is measured within a trace, or over all of a rater's clips. `seed` breaks ties, and so decides
    alone where clips have no rater ids. Whoever is kept at one count is also kept at a higher one.
    """
    rng, known = np.random.default_rng(seed), _by_rater(recordings) if per_clip else {}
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
    width = max((given.values.shape[1] for _, given in named), default=0)
    ratings, groups = np.full((len(named), width), np.nan), np.zeros((len(named), width), np.int64)
    numbers: dict[tuple[str, object], int] = {}
    for row, (target, given) in enumerate(named):
        own = [numbers.setdefault((target, name), len(numbers)) for name in given.raters or ()]
        ratings[row, : len(own)], groups[row, : len(own)] = given.values[0], own
    return dict(zip(numbers, agreement(ratings, groups), strict=False))

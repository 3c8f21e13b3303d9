"""When the ratings of a target cannot support a metric, and the words for that."""

import math
from collections.abc import Iterable

import numpy as np

from ...data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from ...storage.plan_record import Flag

#: Under this ceiling of `ccc_std`, over three quarters of the spread's variance is sampling noise.
LEAST_CEILING = 0.5
#: Each half of the raters needs a spread.
_RATERS_FOR_HALVES = 2 * RATERS_FOR_SPREAD

#: For each flag, the metric that it concerns and what to say. `{}` stands for the targets.
CAUTIONS = {
    Flag.UNRELIABLE_SPREAD: (
        "ccc_std",
        "The spread of {} is too unreliable to compare methods on. Two halves of the raters hardly agree on "
        f"it, so even a perfect prediction can expect a ccc_std under {LEAST_CEILING}.",
    ),
    Flag.UNCHECKED_SPREAD: (
        "ccc_std",
        "The spread of {} mostly rests on two or three ratings, which is too few to check its reliability. "
        "Take it as too unreliable to compare methods on by ccc_std.",
    ),
    Flag.THREE_RATERS: (
        "kl_t",
        "With three raters, as most ratings of {} have, kl_t mostly rewards width: its Student-t has three "
        "times the raters' variance, so a prediction that is too wide beats the true spread.",
    ),
}


def spread_flags(counts: np.ndarray, ceiling: float | None) -> list[Flag]:
    """The flags for `ccc_std`, from each row's number of raters and the ceiling, if that is defined."""
    scored = counts[counts >= RATERS_FOR_SPREAD]
    if not len(scored):
        return []
    if np.mean(scored < _RATERS_FOR_HALVES) > 0.5:
        return [Flag.UNCHECKED_SPREAD]
    if ceiling is None or math.isnan(ceiling) or ceiling < LEAST_CEILING:
        return [Flag.UNRELIABLE_SPREAD]
    return []


def width_flags(counts: np.ndarray) -> list[Flag]:
    """The flags for `kl_t`, from each row's number of raters."""
    return [Flag.THREE_RATERS] if np.sum(counts == RATERS_FOR_T) > np.sum(counts > RATERS_FOR_T) else []


def sentences(flagged: Iterable[tuple[Flag, str]]) -> list[tuple[str, str]]:
    """A metric and a sentence for each flag, which names the targets that come with it."""
    pairs = list(dict.fromkeys(flagged))
    found = []
    for flag, (metric, text) in CAUTIONS.items():
        targets = [target for own, target in pairs if own == flag]
        if targets:
            found.append((metric, text.format(" and ".join(targets))))
    return found

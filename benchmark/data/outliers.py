"""Finding ratings that cannot be on the scale of the others, such as a code for an absent one."""

import numpy as np

from ..base.parallel import batches

#: A value is far if its distance from the rest is this many times their range.
_FAR = 3
#: The same, where the rest vary too little to show their scale: 0, 1 and 100 may all be on one.
_VERY_FAR = 100
_USUAL_CODES = [sign * (10**digits - 1) for sign in (-1, 1) for digits in range(1, 7)]


def far_outside(values: np.ndarray) -> np.ndarray:
    """True where a value lies far outside the rest, in the shape of `values`. NaN is never far.

    The rule looks for a wide gap, so a skewed scale passes, and a code is found even if it is frequent.

    >>> far_outside(np.array([1, 4, 7, np.nan, -999])).tolist()
    [False, False, False, False, True]
    """
    distinct, counts = np.unique(values, return_counts=True)
    finite = np.isfinite(distinct)
    distinct, counts = distinct[finite].astype(float), counts[finite]
    codes = _codes(distinct, counts)
    distinct, counts = distinct[~codes], counts[~codes]
    if not len(distinct):
        return np.zeros(np.shape(values), bool)
    low, high = _main_range(distinct, counts)
    return (values < low) | (values > high)


def absence_codes(values: np.ndarray) -> np.ndarray:
    """True where a value is far outside and a code such as -999. A poor score or prediction is only far."""
    usual = np.isin(values, [code for code in _USUAL_CODES if not -99 < code < 999])
    return usual & far_outside(values) if usual.any() else usual


def extremes(given: list[np.ndarray]) -> np.ndarray:
    """[arrays, 2]: the lowest and highest value of each, or NaN if it has none."""
    sizes = np.array([own.size for own in given])
    ends = np.full((len(given), 2), np.nan, np.float32)
    for batch in batches(sizes.tolist()):
        filled, joined = sizes[batch] > 0, np.concatenate(given[batch], axis=None)
        starts = (sizes[batch].cumsum() - sizes[batch])[filled]
        ends[batch][filled] = np.column_stack([end.reduceat(joined, starts) for end in (np.fmin, np.fmax)])
    return ends


def _codes(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which values are codes such as -999. They need less evidence than others, and may be the majority."""
    usual = np.isin(distinct, _USUAL_CODES)
    if usual.all():
        return ~usual
    rest = distinct[~usual]
    distance, width = np.maximum(rest[0] - distinct, distinct - rest[-1]), rest[-1] - rest[0]
    far = distance > _FAR * width
    if rest[0] >= 0:
        far |= (distinct < 0) & (distance > width / 2)
    if len(rest) < 3 or counts[~usual].sum() - counts[~usual].max() < 10:
        far &= ~np.isin(distinct, [9, 99])
    return usual & far


def _main_range(distinct: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The ends of the narrowest run of values around the median that a wide gap parts from a few others."""
    first = last = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    while first > 0 or last < len(distinct) - 1:
        low, high = distinct[first], distinct[last]
        below = low - distinct[first - 1] if first > 0 else np.inf
        above = distinct[last + 1] - high if last < len(distinct) - 1 else np.inf
        gap = min(below, above)
        if gap > _FAR * (high - low) > 0 and _is_the_scale(counts, first, last, gap / (high - low)):
            break
        # The margin keeps rounding from leaving the nearest value out.
        reach = max(_FAR * (high - low), 1.001 * gap)
        first = int(np.searchsorted(distinct, low - reach))
        last = int(np.searchsorted(distinct, high + reach, side="right")) - 1
    return float(distinct[first]), float(distinct[last])


def _is_the_scale(counts: np.ndarray, first: int, last: int, relative_gap: float) -> bool:
    """Whether the values from `first` to `last` are the scale, and not just one end of a polarised one."""
    inside = counts[first : last + 1]
    share = inside.sum() / counts.sum()
    others_are_few = len(counts) - len(inside) <= 3 or share >= 0.99
    varied = len(inside) >= 3 and inside.sum() - inside.max() >= max(20, 0.2 * inside.sum())
    return bool(share > 0.5 and others_are_few and (varied or relative_gap > _VERY_FAR))

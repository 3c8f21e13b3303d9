"""What is predicted: the raters' mean and spread, beside the single ratings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import ragged

RATERS_FOR_SPREAD = 2
RATERS_FOR_T = 3
#: The index of an absent or unknown rater.
NO_RATER = -1
#: The fields that have a value for each rating, and what pads them.
PER_RATING = {"ratings": 0, "mask": False, "raters": NO_RATER}


class _PerRating:
    """A field that may be given a ragged array. Reading one such field pads all of them."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, labels: Labels, value: Any) -> None:
        vars(labels)[self.name] = value

    def __get__(self, labels: Labels | None, owner: type) -> Any:
        if labels is None:
            # This tells `dataclass` that the field has no default.
            raise AttributeError(self.name)
        held = vars(labels)
        if isinstance(held[self.name], ragged.Ragged):
            held.update({name: ragged.pad(held[name], fill) for name, fill in PER_RATING.items()})
        return held[self.name]


@dataclass(frozen=True)
class Labels:
    """Labels for some rows (frames, or clips): NumPy arrays, or tensors inside a neural loss.

    `ratings`, `mask` and `raters` are [rows, targets, raters]; the others are [rows, targets]. `raters` says
    who gave each rating, by one index across the corpus, and is -1 where that is unknown or there is none. An
    entry with too few raters holds a harmless finite value, which `average` leaves out.

    Rows with different numbers of raters are padded to the widest only once `ratings`, `mask` or `raters` is
    read, as `map` and `dataclasses.replace` do. Indexing, `join`, `ratings_of` and `row_means` do not pad.

    >>> labels = Labels.from_ratings(np.array([[[1.0, 3.0, np.nan]]]), floor=0.1)
    >>> labels.mean.item(), labels.ratings_of(0).tolist()
    (2.0, [1.0, 3.0])
    """

    count: Any
    mean: Any
    spread: Any
    floored_spread: Any
    ratings: Any = _PerRating()
    mask: Any = _PerRating()
    raters: Any = _PerRating()

    @classmethod
    def from_ratings(
        cls,
        ratings: ragged.Array,
        floor: Any,
        weights: ragged.Array | None = None,
        raters: ragged.Array | None = None,
    ) -> Labels:
        """Take [rows, targets, raters] with NaN where absent. `weights`, shaped alike, weight the mean.

        `floor` is the least spread: one number, or one for each target.
        """
        widths, given = ragged.widths_of(ratings), ragged.flatten(ratings)
        shaped = ragged.unflattener(widths)
        mask = ~np.isnan(given)
        given = np.where(mask, given, 0).astype(np.float32, copy=False)

        def total(values: np.ndarray) -> np.ndarray:
            return ragged.sums(shaped(values))

        count = total(mask)
        mean = total(given) / count.clip(min=1)
        squares = total(((given - np.repeat(mean, widths.ravel())) * mask) ** 2)
        spread = np.sqrt(squares / (count - 1).clip(min=1)).astype(np.float32)
        if weights is not None:
            weights = ragged.flatten(weights) * mask
            weight = total(weights)
            mean = np.divide(total(weights * given), weight, out=mean, where=weight > 0)
        known = NO_RATER if raters is None else ragged.flatten(raters)
        return cls(
            ratings=shaped(given),
            mask=shaped(mask),
            raters=shaped(np.where(mask, np.int32(known), np.int32(NO_RATER))),
            count=count.astype(np.float32),
            mean=mean.astype(np.float32),
            spread=spread,
            floored_spread=np.maximum(spread, np.asarray(floor, np.float32)),
        )

    @classmethod
    def from_flat(cls, arrays: Mapping[str, np.ndarray], widths: np.ndarray) -> Labels:
        """The inverse of `flat`, given each row's width. It does not copy."""
        shaped = ragged.unflattener(np.broadcast_to(widths[:, None], arrays["count"].shape))
        return cls(**{name: shaped(array) if name in PER_RATING else array for name, array in arrays.items()})

    def flat(self) -> dict[str, np.ndarray]:
        """The arrays by name. Those with a value for each rating are one-dimensional, without padding."""
        return {name: self._flat(name) if name in PER_RATING else array for name, array in vars(self).items()}

    @classmethod
    def join(cls, parts: Sequence[Labels]) -> Labels:
        """The rows of `parts`, one after another."""
        joined = {}
        for name in vars(parts[0]):
            arrays = [vars(part)[name] for part in parts]
            joined[name] = ragged.concatenate(arrays) if name in PER_RATING else np.concatenate(arrays)
        return cls(**joined)

    def map(self, function: Callable[[Any], Any]) -> Labels:
        """Apply `function` to every array."""
        return Labels(**{name: function(getattr(self, name)) for name in list(vars(self))})

    def __getitem__(self, index: Any) -> Labels:
        return Labels(**{name: array[index] for name, array in vars(self).items()})

    def __len__(self) -> int:
        return len(self.count)

    def batches(self) -> list[ragged.Rows]:
        """The rows in batches of bounded size, whose `ratings` need no padding. They may be out of order."""
        return ragged.row_batches(vars(self)["ratings"])

    def with_nan(self) -> ragged.Array:
        """The ratings as `from_ratings` takes them."""
        shaped = ragged.unflattener(ragged.widths_of(vars(self)["ratings"]))
        return shaped(np.where(self._flat("mask"), self._flat("ratings"), np.float32("nan")))

    def ratings_of(self, target: int) -> np.ndarray:
        """All ratings of the target with this index, in one dimension and in the rows' order."""
        return self._present("ratings", target)

    def raters_of(self, target: int) -> np.ndarray:
        """Who gave each of `ratings_of(target)`."""
        return self._present("raters", target)

    def _present(self, name: str, target: int) -> np.ndarray:
        own = self[:, target]
        return own._flat(name)[own._flat("mask")]

    def _flat(self, name: str) -> np.ndarray:
        return ragged.flatten(vars(self)[name])

    def row_means(self, function: Callable[[np.ndarray, ragged.Rows], np.ndarray]) -> np.ndarray:
        """[rows, targets]: the mean of `function(ratings, rows)` over each row's ratings, batch by batch."""
        means = np.empty(self.count.shape)
        for rows in self.batches():
            own = self[rows]
            means[rows] = np.where(own.mask, function(own.ratings, rows), 0).sum(-1) / own.count.clip(min=1)
        return means

    def average(self, values: Any, min_raters: int = 1) -> Any:
        """Average `values` per target, over the rows with enough raters; 0 for a target with none.

        `values` is [rows, targets], or [rows, targets, raters], which is averaged within each row first.
        """
        if values.ndim == 3:
            values = (values * self.mask).sum(-1) / self.count.clip(min=1)
        rated = self.count >= min_raters
        return (values * rated).sum(0) / rated.sum(0).clip(min=1)

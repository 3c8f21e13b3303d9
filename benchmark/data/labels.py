"""What is predicted: the raters' mean and spread, beside the single ratings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

RATERS_FOR_SPREAD = 2
RATERS_FOR_T = 3


@dataclass(frozen=True)
class Labels:
    """Labels for some rows (frames, or clips): NumPy arrays, or tensors inside a neural loss.

    `ratings` and `mask` are [rows, targets, raters]; the others are [rows, targets]. An entry with too few
    raters holds a harmless finite value, which `average` leaves out.
    """

    ratings: Any
    mask: Any
    count: Any
    mean: Any
    spread: Any
    floored_spread: Any

    @classmethod
    def from_ratings(cls, ratings: np.ndarray, floor: Any, weights: np.ndarray | None = None) -> "Labels":
        """Take [rows, targets, raters] with NaN where absent. `weights`, shaped alike, weight the mean.

        `floor` is the least spread: one number, or one for each target.
        """
        mask = ~np.isnan(ratings)
        ratings = np.where(mask, ratings, 0).astype(np.float32)
        count = mask.sum(-1)
        mean = ratings.sum(-1, dtype=np.float64) / count.clip(min=1)
        squares = (((ratings - mean[..., None]) * mask) ** 2).sum(-1)
        spread = np.sqrt(squares / (count - 1).clip(min=1)).astype(np.float32)
        if weights is not None:
            total = (weights * mask).sum(-1)
            mean = np.divide((weights * ratings).sum(-1), total, out=mean, where=total > 0)
        floored = np.maximum(spread, np.asarray(floor, np.float32))
        return cls(ratings, mask, count.astype(np.float32), mean.astype(np.float32), spread, floored)

    @classmethod
    def join(cls, parts: Sequence["Labels"]) -> "Labels":
        """The rows of `parts`, one after another."""
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def map(self, function: Callable[[Any], Any]) -> "Labels":
        """Apply `function` to every array."""
        return Labels(*(function(getattr(self, f.name)) for f in fields(self)))

    def __getitem__(self, rows: Any) -> "Labels":
        return self.map(lambda array: array[rows])

    def __len__(self) -> int:
        return len(self.count)

    def average(self, values: Any, min_raters: int = 1) -> Any:
        """Average `values` per target, over the rows with enough raters; 0 for a target with none.

        `values` is [rows, targets], or [rows, targets, raters], which is averaged within each row first.
        """
        if values.ndim == 3:
            values = (values * self.mask).sum(-1) / self.count.clip(min=1)
        rated = self.count >= min_raters
        return (values * rated).sum(0) / rated.sum(0).clip(min=1)

"""The contract of a metric that a plugin adds to the tables."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from ..base.settings import Configurable
from ..data.labels import Labels
from .prediction import Prediction


class Metric(Configurable, ABC):
    """Subclass this, give it a `name` and `better`, and write `score`.

    >>> class Mae(Metric):
    ...     name, better = "mae", "lower"
    ...
    ...     def score(self, labels, prediction):
    ...         return abs(labels.mean - prediction.mean).mean()
    """

    name: ClassVar[str]
    #: Or the value to be nearest to.
    better: ClassVar[Literal["higher", "lower"] | float]
    task: ClassVar[str] = "dimensional"
    #: Rows with fewer raters are left out.
    min_raters: ClassVar[int] = 1

    @abstractmethod
    def score(self, labels: Labels, prediction: Prediction) -> float | None:
        """The score of one target, whose arrays are [rows, 1]. None if the prediction lacks what it needs."""

    @classmethod
    def direction(cls) -> str | float:
        """`better` as it is stored: "greater", "less" or the value."""
        return {"higher": "greater", "lower": "less"}.get(str(cls.better), cls.better)

    def score_rated(self, labels: Labels, prediction: Prediction) -> float | None:
        """`score` on the rows with `min_raters` raters. None if there are none."""
        rated = np.flatnonzero(labels.count[:, 0] >= self.min_raters)
        value = self.score(labels[rated], prediction[rated]) if len(rated) else None
        return None if value is None else float(value)

"""The contract of a metric that a plugin adds to the tables."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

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

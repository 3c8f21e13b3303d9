"""The contract between the harness and a method of the categorical task."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...base.errors import UserError
from ...features.feature import Feature
from ...features.smile import Is09
from ...models.method import CATEGORICAL, Learner


@dataclass(frozen=True)
class Utterances:
    """All that a classifier may learn from in one fold. Nothing here comes from a held-out speaker.

    `x` is [rows, width], normalised per speaker, and `y` is boolean [rows, label types, emotions]. `folds`
    numbers the rows' groups of speakers, for an inner search. `pool` holds the features of all utterances,
    labelled or not. `note(emotion=..., gamma=...)` adds a row to the run's selection.csv.
    """

    x: np.ndarray
    y: np.ndarray
    folds: np.ndarray
    pool: np.ndarray
    modality: str
    label_types: tuple[str, ...]
    emotions: tuple[str, ...]
    note: Callable[..., None] = lambda **values: None


class Classifier(Learner):
    """A method of the categorical task. Subclass this, give it a `name`, and write `fit` and `predict`.

    Each fold gets a new instance, and freshly seeded global generators.
    """

    task = CATEGORICAL
    #: The audio's features. One with a row for each frame is averaged over the utterance.
    feature: Feature = Is09()

    @abstractmethod
    def fit(self, train: Utterances) -> None:
        """Learn from the training speakers. Raise `Declined` for a corpus that the method cannot use."""

    @abstractmethod
    def predict(self, x: np.ndarray) -> np.ndarray:
        """[rows, label types, emotions] for `x` [rows, width]. Above 0, or True, means present."""

    def validate(self) -> None:
        if not isinstance(self.feature, Feature):
            raise UserError("its `feature` must be an instance, such as `Is09()`, with the brackets")
        super().validate()

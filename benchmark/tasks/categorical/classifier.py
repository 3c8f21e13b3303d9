"""The contract of a classifier, as a layer over that of a method: it gets features as one matrix."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from ...base import randomness
from ...base.errors import UserError
from ...data.audio import Speech
from ...data.labels import Labels
from ...data.partition import Example
from ...features.feature import Feature
from ...features.smile import Is09
from ...models.method import Learner, Method, TrainingSet
from ...models.prediction import Prediction
from .scoring import Layout

#: In place of a speaker's number: the utterance is normalised as an average training speaker's would be.
UNKNOWN_SPEAKER = -1
_NORMALISATION = "normalisation.average"


@dataclass(frozen=True)
class Utterance(Example):
    """An example with the features of its face, if the modality has one, and the number of its fold."""

    modality: str = "audio"
    face: np.ndarray | None = None
    fold: int = 0

    @classmethod
    def of(cls, speech: Speech, speaker: int) -> Utterance:
        """One that is to be predicted from its audio."""
        return cls(speech, speaker, cast(Labels, None))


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

    task = "categorical"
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

    def as_method(self) -> Method:
        return ClassifierMethod(self)


class ClassifierMethod(Method):
    """Its prediction's `mean` has a decision value for each label type and emotion."""

    def __init__(self, classifier: Classifier) -> None:
        self.classifier, self.setup, self.feature = classifier, classifier.setup, classifier.feature
        self.layout = Layout.of(self.setup.targets)

    def fit(self, train: TrainingSet) -> None:
        utterances = [each for each in train.examples if isinstance(each, Utterance)]
        raw, speakers = self._features(utterances), np.array([each.speaker for each in utterances])
        labelled = train.labels.count.all(axis=1)
        x, moments = per_speaker(raw[labelled], speakers[labelled])
        self.average = moments.mean(axis=0)
        self.classifier.fit(
            Utterances(
                x,
                self.layout.present(train.labels.mean[labelled]),
                np.array([each.fold for each in utterances])[labelled],
                per_speaker(raw, speakers)[0],
                utterances[0].modality,
                self.layout.label_types,
                self.layout.emotions,
                train.note,
            )
        )

    def predict(self, speech: Speech) -> Prediction:
        return self.predict_all([Utterance.of(speech, UNKNOWN_SPEAKER)])[0]

    def predict_all(self, examples: Sequence[Example]) -> list[Prediction]:
        raw, speakers = self._features(examples), np.array([each.speaker for each in examples])
        x, unknown = per_speaker(raw, speakers)[0], speakers == UNKNOWN_SPEAKER
        x[unknown] = _standardised(raw[unknown], *self.average)
        randomness.seed(self.setup.seed, self.setup.device)
        found = np.asarray(self.classifier.predict(x), np.float32)
        expected = len(x), len(self.layout.label_types), len(self.layout.emotions)
        if found.shape != expected or not np.isfinite(found).all():
            raise ValueError(
                f"predict must return finite [rows, label types, emotions] = {expected}, not {found.shape}"
            )
        return [Prediction(row.reshape(1, -1)) for row in found]

    def state(self) -> dict[str, np.ndarray] | None:
        state = self.classifier.state()
        return None if state is None else state | {_NORMALISATION: self.average}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.average = state[_NORMALISATION]
        self.classifier.restore({name: array for name, array in state.items() if name != _NORMALISATION})

    def _features(self, examples: Sequence[Example]) -> np.ndarray:
        """[utterances, width], not normalised."""
        rows = []
        for each in examples:
            assert isinstance(each, Utterance)
            audio = [] if each.modality == "face" else [self.inputs(each.speech)[0]]
            rows.append(np.concatenate(audio if each.face is None else [*audio, each.face]))
        return np.stack(rows)


def per_speaker(x: np.ndarray, speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Z-scores within each speaker, and the means and deviations as [speakers, 2, width]."""
    scores, moments = np.zeros(x.shape, np.float32), []
    order = np.argsort(speakers, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(speakers[order])) + 1):
        own = x[rows].astype(np.float64)
        count = np.isfinite(own).sum(0).clip(min=1)
        mean = np.nansum(own, 0) / count
        moments.append([mean, np.sqrt(np.nansum((own - mean) ** 2, 0) / count)])
        scores[rows] = _standardised(own, *moments[-1])
    return scores, np.array(moments)


def _standardised(x: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """A missing value, and a column that does not vary, become 0."""
    centred = np.nan_to_num(x - mean)
    return np.divide(centred, deviation, np.zeros_like(centred), where=deviation > 1e-7 * np.abs(mean))

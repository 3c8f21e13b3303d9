"""From a fitted method to scored predictions: the median filter, the delay, and other corpora."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...base.files import digest
from ...base.fingerprint import fingerprint
from ...data.audio import Speech
from ...data.partition import Partition
from ...models import fitting
from ...models.method import Method, TrainingSet
from ...models.prediction import Prediction


@dataclass(frozen=True)
class Postprocessing:
    """What is done alike to every method's predictions. No rating of the scored corpus enters it.

    A prediction is moved `delay` frames later, where the ratings are. For another corpus, it is cut to the
    shared `targets` and mapped to that corpus's scale by `gain` and `offset`. A model of traces has its
    frames averaged over `clips`, and a model of clips is applied to consecutive windows of `window` frames.
    """

    median_frames: int = 1
    delay: int = 0
    targets: tuple[str, ...] = ()
    gain: float = 1.0
    offset: float = 0.0
    clips: bool = False
    window: int = 0

    @property
    def key(self) -> object:
        """All that decides the predictions, given the model and the audio."""
        return self.median_frames if self._only_filters else digest(vars(self), _code())

    def predict(self, method: Method, partition: Partition) -> Prediction:
        """The predictions for all of a partition's rows."""
        targets = len(self.targets or partition.targets)
        applied = method if self._only_filters else _Adapted(method, self)
        examples = fitting.unlabelled(partition)
        return fitting.predict_examples(applied, examples, partition.rows, targets, self.median_frames)

    def windows(self, speech: Speech) -> list[np.ndarray]:
        """The frames of each window."""
        return np.array_split(np.arange(speech.frames), max(round(speech.frames / self.window), 1))

    @property
    def _only_filters(self) -> bool:
        return self == Postprocessing(self.median_frames)

    def adapt(self, method: Method, speeches: Sequence[Speech]) -> Prediction:
        """The recordings' rows after all the steps that come before the median filter."""
        if self.window:
            prediction = Prediction.join([self._in_windows(method, speech) for speech in speeches])
            lengths = np.array([speech.frames for speech in speeches])
        else:
            prediction = method.predict_batch(speeches)
            lengths = np.array([method.rows(speech) for speech in speeches])
        starts = np.cumsum(lengths) - lengths
        if self.clips:
            parts = (prediction[start : start + rows] for start, rows in zip(starts, lengths, strict=True))
            prediction = Prediction.join([part.averaged() for part in parts])
        else:
            prediction = prediction[np.maximum(np.arange(lengths.sum()) - self.delay, starts.repeat(lengths))]
        columns = [method.setup.targets.index(target) for target in self.targets] or slice(None)
        return prediction[:, columns].rescaled(self.gain, self.offset)

    def _in_windows(self, method: Method, speech: Speech) -> Prediction:
        windows = self.windows(speech)
        parts = method.in_batches([speech.part(each[0], each[-1] + 1) for each in windows])
        prediction = Prediction.join(list(map(method.predict_batch, parts)))
        return prediction[np.repeat(np.arange(len(windows)), list(map(len, windows)))]


class _Adapted(Method):
    """A fitted method, with the steps that come before the median filter."""

    def __init__(self, method: Method, steps: Postprocessing) -> None:
        self.method, self.steps, self.setup = method, steps, method.setup

    def fit(self, train: TrainingSet) -> None:
        self.method.fit(train)

    def predict(self, speech: Speech) -> Prediction:
        return self.predict_batch([speech])

    def predict_batch(self, speeches: Sequence[Speech]) -> Prediction:
        return self.steps.adapt(self.method, speeches)


@cache
def _code() -> str:
    return fingerprint(Postprocessing, harness=False)

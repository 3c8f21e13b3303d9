"""From a fitted method to scored predictions: the median filter, the delay, and other corpora."""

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

    def adapt(self, method: Method, speech: Speech) -> Prediction:
        if self.window:
            windows = self.windows(speech)
            prediction = Prediction.join([method.predict(speech.part(s[0], s[-1] + 1)) for s in windows])
            prediction = prediction[np.repeat(np.arange(len(windows)), list(map(len, windows)))]
        else:
            prediction = method.predict(speech)
        rows = (np.arange(len(prediction.mean)) - self.delay).clip(min=0)
        columns = [method.setup.targets.index(target) for target in self.targets] or slice(None)
        prediction = prediction.averaged() if self.clips else prediction[rows]
        return prediction[:, columns].rescaled(self.gain, self.offset)


class _Adapted(Method):
    """A fitted method, with the steps that come before the median filter."""

    def __init__(self, method: Method, steps: Postprocessing) -> None:
        self.method, self.steps, self.setup = method, steps, method.setup

    def fit(self, train: TrainingSet) -> None:
        self.method.fit(train)

    def predict(self, speech: Speech) -> Prediction:
        return self.steps.adapt(self.method, speech)


@cache
def _code() -> str:
    return fingerprint(Postprocessing, harness=False)

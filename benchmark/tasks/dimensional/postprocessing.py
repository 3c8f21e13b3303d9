"""From a fitted method to scored predictions: the median filter, the delay, and other corpora."""

from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import cast

import numpy as np

from ...base.files import digest
from ...base.fingerprint import fingerprint
from ...data.audio import FRAME_SAMPLES, Speech
from ...data.partition import Partition
from ...models import fitting
from ...models.method import Method
from ...models.prediction import Prediction


@dataclass(frozen=True)
class Postprocessing:
    """What is done alike to every method's predictions. No rating of the scored corpus enters it.

    A prediction is moved `delay` frames later, where the ratings are. For another corpus, it is cut to the
    shared `targets` and mapped to that corpus's scale by `gain` and `offset`. A model of traces has its
    frames averaged over `clips`, and a model of clips hears a trace in stretches of `window` frames.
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
        if not self._only_filters:
            fitted = method
            adapted = SimpleNamespace(setup=method.setup, predict=lambda speech: self._one(fitted, speech))
            method, partition = (
                cast(Method, adapted),
                replace(partition, targets=self.targets or partition.targets),
            )
        return fitting.predict(method, partition, self.median_frames)

    def stretches(self, speech: Speech) -> list[np.ndarray]:
        """The frames of each window."""
        return np.array_split(np.arange(speech.frames), max(round(speech.frames / self.window), 1))

    @property
    def _only_filters(self) -> bool:
        return self == Postprocessing(self.median_frames)

    def _one(self, method: Method, speech: Speech) -> Prediction:
        if self.window:
            stretches = self.stretches(speech)
            samples = (speech.samples(s[0] * FRAME_SAMPLES, (s[-1] + 1) * FRAME_SAMPLES) for s in stretches)
            prediction = Prediction.join([method.predict(Speech.from_samples(each)) for each in samples])
            prediction = prediction[np.repeat(np.arange(len(stretches)), list(map(len, stretches)))]
        else:
            prediction = method.predict(speech)
        rows = (np.arange(len(prediction.mean)) - self.delay).clip(min=0)
        columns = [method.setup.targets.index(target) for target in self.targets] or slice(None)
        prediction = prediction.averaged() if self.clips else prediction[rows]
        return prediction[:, columns].rescaled(self.gain, self.offset)


@cache
def _code() -> str:
    return fingerprint(Postprocessing, harness=False)

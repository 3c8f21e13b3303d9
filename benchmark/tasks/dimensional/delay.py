"""Label delay: raters react late, so a model learns from ratings that are moved earlier."""

from dataclasses import replace

import numpy as np

from ...base.cache import CachedArray
from ...base.errors import UserError
from ...base.files import digest
from ...base.fingerprint import fingerprint
from ...base.regression import ridge_weights
from ...data.audio import FRAME_RATE, FRAME_SAMPLES, Speech
from ...data.corpus import Ratings, Recording
from ...data.partition import Partition
from ...data.splits import make_splits
from ...features.feature import Samples

#: The delays that are tried: up to 6 s, in steps of 0.08 s or of one frame.
_LONGEST_SECONDS, _STEP_SECONDS = 6, 0.08
#: The probe takes about an hour, and at most five minutes of a recording.
_PROBE_SECONDS, _RECORDING_SECONDS = 3600, 300
_FOLDS = 5
#: The first FFT bin of each band, about half an octave apart from 50 Hz.
_BANDS = np.unique(np.geomspace(2, FRAME_SAMPLES // 2, 16).astype(int))[:-1]


def advanced(recordings: list[Recording], frames: int) -> list[Recording]:
    """The recordings with their ratings `frames` earlier. Their last `frames` frames are then unrated."""

    def moved(given: Ratings) -> Ratings:
        values = np.full_like(given.values, np.nan)
        values[: max(len(values) - frames, 0)] = given.values[frames:]
        return Ratings(values, raters=given.raters)

    if not frames:
        return recordings
    return [replace(r, ratings={t: moved(v) for t, v in r.ratings.items()}, truth=None) for r in recordings]


def choose_delay(train: Partition) -> int:
    """The delay, in frames, at which a linear probe best predicts held-out training speakers.

    The probe is none of the methods, so the choice favours none of them.
    """
    array = CachedArray(
        f"delays/{digest(train.key, fingerprint(choose_delay, harness=False))}", np.int64, (1,)
    )
    if not array.is_ready():
        rate = train.recordings[0].speech.frame_rate
        array.write([_search(train.sample(round(_PROBE_SECONDS * rate), _RECORDING_SECONDS * rate), rate)])
    return int(array.read()[0])


def _search(part: Partition, rate: float) -> int:
    examples = part.examples()
    if len({example.group for example in examples}) < 2:
        raise UserError("label_delay: auto needs two training speakers. Give a number of seconds.")
    lengths = [min(rows, round(_RECORDING_SECONDS * rate)) for rows in part.rows]
    longest = int(min(_LONGEST_SECONDS * rate, np.median(lengths) / 2))
    delays = np.arange(0, longest + 1, max(round(_STEP_SECONDS * rate), 1))
    inputs, means, folds = [], [], np.empty(len(examples), int)
    for number, split in enumerate(make_splits([each.group for each in examples], _FOLDS, alternate=True)):
        folds[split.test] = number
    for example, length in zip(examples, lengths, strict=True):
        # Every delay is judged on the same audio.
        later = np.arange(max(length - delays[-1], 0))[:, None] + delays
        inputs.append(_probe_inputs(example.speech, length)[: len(later)])
        means.append(np.where(example.labels.count[later] > 0, example.labels.mean[later], np.nan))
    x, y, fold = np.concatenate(inputs), np.concatenate(means), np.repeat(folds, list(map(len, inputs)))
    fits = [_fit(x, y[..., target], fold) for target in range(len(part.targets))]
    if not any(fit.any() for fit in fits):
        raise UserError("label_delay: auto finds too few unbroken training traces. Give a number of seconds.")
    return int(delays[np.argmax(np.sum(fits, axis=0))])


def _fit(x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """For each column of y [frames, delays], its correlation with ridge predictions from the other folds."""
    rated = ~np.isnan(y).any(axis=1)
    x, y, fold = x[rated], y[rated].astype(np.float64), fold[rated]
    if len(np.unique(fold)) < 2:
        return np.zeros(y.shape[1])
    x, y = (x - x.mean(0)) / x.std(0).clip(min=1e-9), y - y.mean(0)
    predicted = np.empty_like(y)
    for held in (fold == number for number in np.unique(fold)):
        predicted[held] = x[held] @ ridge_weights(x[~held], y[~held], 1e-3 * np.sum(~held))
    return (predicted * y).mean(0) / (predicted.std(0) * y.std(0)).clip(min=1e-12)


def _probe_inputs(speech: Speech, frames: int) -> np.ndarray:
    """The first frames' supplied features or else loudness, centred on the recording's mean."""
    if speech.supplied_width:
        values = speech.features(0, frames).astype(np.float64)
        return values - values.mean(0)
    centres = ((np.arange(frames) + 0.5) * FRAME_RATE / speech.frame_rate).astype(int)
    centres = centres.clip(max=speech.audio.frames - 1)
    return _loudness(speech.audio, centres[-1] + 1)[centres]


def _loudness(speech: Speech, frames: int) -> np.ndarray:
    """Each band's log energy, averaged over a centred second and centred on the recording's mean."""
    from scipy import ndimage

    power = np.abs(np.fft.rfft(Samples()(speech, 0, frames) * np.hanning(FRAME_SAMPLES))) ** 2
    energy = ndimage.uniform_filter1d(
        np.log(np.add.reduceat(power, _BANDS, axis=1) + 1e-8), FRAME_RATE, axis=0
    )
    return energy - energy.mean(0)

"""A source-filter voice that follows a hidden state."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import pairwise

import numpy as np
import scipy  # Its submodules load on first use, which a cached corpus never makes.

from lubench.kit import FRAME_SAMPLES, SAMPLE_RATE

#: The first three formants of five vowels, in Hz.
VOWELS = np.array(
    [[730, 1090, 2440], [530, 1840, 2480], [270, 2290, 3010], [570, 840, 2410], [300, 870, 2240]]
)
# A voice is made in blocks of this many frames, or of this many syllables.
_BLOCK_FRAMES, _BLOCK_SYLLABLES = 400, 64


def voice(rng: np.random.Generator, state: np.ndarray, domain: str) -> Iterator[np.ndarray]:
    """A source-filter voice for [frames, (arousal, valence, breathiness)], each in [-1, 1], in blocks."""
    edges = _syllable_edges(state)
    register = rng.uniform(130, 220)
    # The breath's noise comes next in the stream, but is needed a block at a time.
    breath_rng = deepcopy(rng)
    for start, stop in pairwise(edges):
        rng.normal(size=stop - start)
    tract = rng.uniform(0.92, 1.08)
    formants = iter([tract * rng.choice(VOWELS) for _ in edges[1:]])
    gain = rng.uniform(0.85, 1.15)

    count_syllables, count_periods, periods = _running_sum(), _running_sum(), np.zeros(1)
    band, low, high = _filter((70, 350), "band"), _filter(1200, "low"), _filter(2200, "high")
    channel = _filter((250, 3800), "band")
    for first in range(0, len(edges) - 1, _BLOCK_SYLLABLES):
        block = edges[first : first + _BLOCK_SYLLABLES + 1]
        arousal, valence, breathiness = (_per_sample(column, block[0], block[-1]) for column in state.T)
        syllables = count_syllables(_syllable_rate(arousal))
        pitch = register * 2 ** (0.45 * arousal + 0.08 * np.sin(2 * np.pi * syllables / 3))
        before, periods = periods[-1], np.floor(count_periods(pitch))
        pulses = np.diff(periods, prepend=before) * np.sqrt(SAMPLE_RATE / pitch)
        breath = (0.35 + 0.3 * breathiness) ** 2
        source = np.sqrt(1 - breath) * pulses + np.sqrt(breath) * breath_rng.normal(size=len(pitch))
        vowels = np.concatenate(
            [
                sum(
                    scipy.signal.lfilter(*scipy.signal.iirpeak(f, f / 90, SAMPLE_RATE), part)
                    for f in next(formants)
                )
                for part in np.split(source, block[1:-1] - block[0])
            ]
        )
        dark, bright = low(vowels) + band(source), high(vowels + 0.15 * source)
        envelope = np.abs(np.sin(np.pi * syllables)) ** 0.7 * 2 ** (1.3 * arousal) * gain
        audio = 0.1 * envelope * (dark + 0.6 * 2 ** (2 * valence) * bright)
        if domain == "b":
            audio = 0.7 * channel(audio)
        yield (audio + rng.normal(0, 0.0003 if domain == "a" else 0.002, len(audio))).clip(-1, 1)


def _syllable_rate(arousal: np.ndarray) -> np.ndarray:
    return 4 * 2 ** (0.4 * arousal)


def _syllable_edges(state: np.ndarray) -> np.ndarray:
    """The samples at which syllables start, and the end of the last."""
    length, step = len(state) * FRAME_SAMPLES, _BLOCK_FRAMES * FRAME_SAMPLES
    edges, count, syllables = [0], _running_sum(), np.zeros(1)
    for start in range(0, length, step):
        rate = _syllable_rate(_per_sample(state[:, 0], start, min(start + step, length)))
        before, syllables = syllables[-1], np.floor(count(rate))
        edges.extend(start + np.flatnonzero(np.diff(syllables, prepend=before)))
    return np.array([*edges, length])


def _per_sample(values: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Values at the frames' centres, interpolated at the samples from `start` to `stop`."""
    return np.interp((np.arange(start, stop) + 0.5) / FRAME_SAMPLES - 0.5, np.arange(len(values)), values)


def _running_sum() -> Callable[[np.ndarray], np.ndarray]:
    """Turns consecutive blocks of a rate in Hz into the number of cycles so far."""
    total = 0.0

    def add(rate: np.ndarray) -> np.ndarray:
        nonlocal total
        sums = np.cumsum(np.append(total, rate))[1:]
        total = sums[-1]
        return sums / SAMPLE_RATE

    return add


def _filter(cutoff: float | tuple[float, float], kind: str) -> Callable[[np.ndarray], np.ndarray]:
    """A Butterworth filter for consecutive blocks."""
    b, a = scipy.signal.butter(2, cutoff, kind, fs=SAMPLE_RATE)
    memory = np.zeros(len(a) - 1)

    def apply(block: np.ndarray) -> np.ndarray:
        filtered, memory[:] = scipy.signal.lfilter(b, a, block, zi=memory)
        return filtered

    return apply

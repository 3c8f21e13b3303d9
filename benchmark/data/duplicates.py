"""Finding the same recording in two groups, also at another gain, encoding, sample rate or padding.

Each recording gets a sketch: a string of bits for the fine structure of its average spectrum, which none of
those changes move much. Sorting the sketches brings similar ones together (Charikar, 2002), so that no step
looks at all pairs. A likely pair counts only if its waveforms then agree, which two takes of one
sentence do not. A recording with too little structure, such as a pure tone, matches only its exact copy.
So do supplied features.
"""

import sys
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Protocol

import numpy as np
import scipy  # Its submodules load on first use, which a cached corpus never makes.
from numpy.lib.stride_tricks import sliding_window_view

from ..base.cache import CachedArray
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.parallel import in_threads
from ..base.progress import tracked
from .audio import SAMPLE_RATE, Speech

# The telephone band, in Hz, survives every usual codec and rate.
_LOW, _HIGH = 300, 3400
_BLOCK_SAMPLES = 2**18

# A sketch compares each of _BITS bins from _LOW upwards with the bin that lies _GAP above it.
_SKETCH_WINDOW, _SKETCH_HOP, _BITS, _GAP = 2048, 512, 384, 3
# In each of _ORDERS sortings, a sketch meets the next _NEIGHBOURS. Its _CANDIDATES nearest are checked,
# if they differ in at most _MOST_DIFFERENT bits.
_ORDERS, _NEIGHBOURS, _CANDIDATES, _MOST_DIFFERENT = 64, 4, 3, 108

# Waveforms are compared over _EXCERPT samples (8 s), in frames of _WINDOW, of which _LEAST_FRAMES (0.25 s)
# must be loud and have a spectrum that is more than a tone's.
_EXCERPT, _WINDOW, _HOP, _LEAST_FRAMES = 2**17, 512, 256, 16
# Fewer samples than this cannot touch that many frames.
_SHORTEST = (_LEAST_FRAMES - 1) * _HOP - _WINDOW
# As ratios of power: a loud frame to the loudest ones, and a tone's median bin to its peak.
_LOUD, _TONAL = 1e-2, 1e-7
# All but _EXEMPT of the loud frames must reach both bounds. The correlation tells apart voices that share
# only their pitch, and the phase agreement, in which every bin counts alike, sounds that share a loud tone.
_LEAST_CORRELATION, _LEAST_PHASE_AGREEMENT, _EXEMPT = 0.8, 0.25, 0.2


class HasSpeech(Protocol):
    @property
    def speech(self) -> Speech: ...


def find_duplicates[R: HasSpeech](
    recordings: Sequence[R], groups: Sequence[Hashable]
) -> Iterator[tuple[R, R]]:
    """Yield pairs that are the same recording in different groups. `groups` has a label for each recording.

    A recording with several copies is paired with one of them. The earlier of a pair comes first.
    """
    pairs = _same_audio(recordings, groups) | _same_features(recordings, groups)
    for first, second in sorted(pairs):
        yield recordings[first], recordings[second]


def describe_duplicate(one: Speech, other: Speech) -> str:
    """What to call a pair in a message."""
    if one.has_audio and other.has_audio and one.audio == other.audio:
        return "the same audio"
    if one.supplied and other.supplied and one.supplied.name == other.supplied.name:
        return "the same array of features"
    return "the same audio (at another gain, encoding or padding)"


def _same_features(recordings: Sequence[HasSpeech], groups: Sequence[Hashable]) -> set[tuple[int, ...]]:
    holders: dict[str, dict[Hashable, int]] = {}
    for index, (recording, group) in enumerate(zip(recordings, groups, strict=True)):
        if recording.speech.supplied:
            holders.setdefault(recording.speech.supplied.name, {}).setdefault(group, index)
    return {(first, other) for first, *others in map(dict.values, holders.values()) for other in others}


def _same_audio(recordings: Sequence[HasSpeech], groups: Sequence[Hashable]) -> set[tuple[int, ...]]:
    members: dict[Hashable, dict[Speech, int]] = {}
    for index, (recording, group) in enumerate(zip(recordings, groups, strict=True)):
        if recording.speech.has_audio:
            members.setdefault(group, {}).setdefault(recording.speech.audio, index)
    if len(members) < 2:
        return set()
    # In this order, the cache does not depend on the order of the recordings or on the groups' names.
    ordered = [sorted(own.items(), key=lambda item: item[0].key) for own in members.values()]
    ordered.sort(key=lambda own: [speech.key for speech, _ in own])
    indices = [index for own in ordered for _, index in own]
    twins = _twins([[speech for speech, _ in own] for own in ordered])
    return {tuple(sorted((indices[at], indices[twin]))) for at, twin in enumerate(twins) if twin >= 0}


def _twins(groups: list[list[Speech]]) -> list[int]:
    """For each speech of the groups in a row, the position of a copy in another group, or -1."""
    speeches = [speech for group in groups for speech in group]
    keys = [[speech.key for speech in group] for group in groups]
    stored = CachedArray(f"duplicates/{digest(keys, _VERSION)}.twins", np.int64, (len(speeches),))
    if not stored.is_ready():
        sketches = np.concatenate([_sketches(group) for group in groups])
        labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        comparable = np.flatnonzero([speech.length >= _SHORTEST for speech in speeches])
        nearest = _candidates(sketches[comparable], labels[comparable])
        candidates = np.full((len(speeches), _CANDIDATES), -1)
        candidates[comparable] = np.where(nearest < 0, -1, comparable[nearest])
        first: dict[Speech, int] = {}
        for at, speech in enumerate(speeches):
            first.setdefault(speech, at)

        def twin(at: int) -> int:
            if first[speeches[at]] != at:
                return first[speeches[at]]
            for other in candidates[at]:
                if other >= 0 and _is_copy(speeches[at], speeches[other]):
                    return other
            return -1

        twins = in_threads(twin, range(len(speeches)))
        stored.write(list(tracked("Looking for duplicates", twins, len(speeches))))
    return stored.read().tolist()


def _sketches(speeches: list[Speech]) -> np.ndarray:
    """[speeches, bytes]. They are cached by group, because a partition is compared with several others."""
    name = digest([speech.key for speech in speeches], _VERSION)
    stored = CachedArray(f"duplicates/{name}.sketches", np.uint8, (len(speeches), _BITS // 8))
    if not stored.is_ready():
        stored.write(list(tracked("Fingerprinting audio", in_threads(_sketch, speeches), len(speeches))))
    return stored.read()


def _sketch(speech: Speech) -> np.ndarray:
    """Packed bits that say where the average spectrum rises. Frames are weighted by their energy."""
    if speech.length < _SHORTEST:
        return np.zeros(_BITS // 8, np.uint8)
    band, overlap = _band(_SKETCH_WINDOW), _SKETCH_WINDOW - _SKETCH_HOP
    total = np.zeros(band.stop - band.start)
    for start in range(-overlap, speech.length, _BLOCK_SAMPLES):
        samples = _excerpt(speech, start, min(start + _BLOCK_SAMPLES, speech.length + _SKETCH_HOP) + overlap)
        power = np.abs(_spectra(samples, _SKETCH_WINDOW, _SKETCH_HOP)[:, band]).astype(np.float64) ** 2
        total += (power * power.sum(axis=1, keepdims=True)).sum(axis=0)
    return np.packbits(total[_GAP : _GAP + _BITS] > total[:_BITS])


def _candidates(sketches: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[sketches, _CANDIDATES]: the positions of near sketches in other groups, nearest first, or -1."""
    size, rng = len(sketches), np.random.default_rng(0)
    bits, words = np.unpackbits(sketches, axis=1), sketches.view(np.uint64)
    # An entry is distance * size + position, so that sorting ranks by distance.
    absent = (_MOST_DIFFERENT + 1) * size
    best = np.full((size, _CANDIDATES), absent)
    for _ in range(_ORDERS):
        chosen = np.packbits(bits.take(rng.choice(_BITS, 64, replace=False), axis=1), axis=1)
        order = np.argsort(chosen.view(">u8")[:, 0], kind="stable")
        for step in range(1, _NEIGHBOURS + 1):
            left, right = order[:-step], order[step:]
            distance = np.bitwise_count(words[left] ^ words[right]).sum(axis=1, dtype=np.int64)
            near = (distance <= _MOST_DIFFERENT) & (labels[left] != labels[right])
            for own, other in ((left[near], right[near]), (right[near], left[near])):
                entry = distance[near] * size + other
                entry[(best[own] == entry[:, None]).any(axis=1)] = absent
                best[own] = np.sort(np.column_stack([best[own], entry]), axis=1)[:, :_CANDIDATES]
    return np.where(best < absent, best % size, -1)


def _is_copy(one: Speech, other: Speech) -> bool:
    """Whether two recordings, once aligned, agree wherever either is loud."""
    spectra = [_spectra(samples, _WINDOW, _HOP) for samples in _aligned(one, other)]
    band = _band(_WINDOW)
    loud = np.zeros(len(spectra[0]), bool)
    for spectrum in spectra:
        power = np.abs(spectrum).astype(np.float64) ** 2
        broad = np.median(power[:, band], axis=1) > _TONAL * power.max(axis=1)
        if broad.sum() < _LEAST_FRAMES:
            return False
        energy = np.where(broad, power[:, band].sum(axis=1), 0)
        # The reference is not the loudest frame, which may be a click.
        loud |= energy > _LOUD * np.sort(energy)[-_LEAST_FRAMES]
    first, second = (spectrum[loud, band] for spectrum in spectra)
    return (
        _similarity(first, second) >= _LEAST_CORRELATION
        and _similarity(_unit(first), _unit(second)) >= _LEAST_PHASE_AGREEMENT
    )


def _similarity(first: np.ndarray, second: np.ndarray) -> float:
    """The absolute cosine similarity that all but _EXEMPT of the rows of two [frames, bins] reach."""
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(np.quantile(np.abs(np.vecdot(first, second)) / np.maximum(norms, 1e-30), _EXEMPT))


def _aligned(one: Speech, other: Speech) -> tuple[np.ndarray, np.ndarray]:
    """An excerpt around the loudest moment of `one`, and the stretch of `other` that fits it best."""
    own, others = _envelope(one), _envelope(other)
    start = int(own.argmax()) * _HOP - _EXCERPT // 2
    # The envelopes give a rough lag, and the phases of the excerpts' cross-spectrum the exact one.
    rough = (int(scipy.signal.correlate(others, own, method="fft").argmax()) - len(own) + 1) * _HOP
    samples = _excerpt(one, start, start + _EXCERPT)
    nearby = _excerpt(other, start + rough, start + rough + _EXCERPT)
    cross, band = np.zeros(_EXCERPT // 2 + 1, np.complex64), _band(_EXCERPT)
    cross[band] = _unit(scipy.fft.rfft(nearby)[band]) * _unit(scipy.fft.rfft(samples)[band]).conj()
    peak = int(np.abs(scipy.fft.fftshift(scipy.fft.irfft(cross))).argmax())
    start += rough + peak - _EXCERPT // 2
    return samples, _excerpt(other, start, start + _EXCERPT)


def _envelope(speech: Speech) -> np.ndarray:
    """The variance of each _HOP samples."""
    length = speech.length + -speech.length % _HOP
    blocks = (
        _excerpt(speech, start, min(start + _BLOCK_SAMPLES, length))
        for start in range(0, length, _BLOCK_SAMPLES)
    )
    return np.concatenate([block.reshape(-1, _HOP).var(axis=1, dtype=np.float64) for block in blocks])


def _excerpt(speech: Speech, start: int, stop: int) -> np.ndarray:
    """The samples from `start` to `stop`, with zeros outside the recording."""
    excerpt = np.zeros(stop - start, np.float32)
    inside = speech.samples(max(start, 0), max(stop, 0))
    excerpt[max(-start, 0) :][: len(inside)] = inside
    return excerpt


def _spectra(samples: np.ndarray, window: int, hop: int) -> np.ndarray:
    """[frames, bins]: the short-time Fourier transform."""
    return scipy.fft.rfft(sliding_window_view(samples, window)[::hop] * _taper(window))


@cache
def _taper(window: int) -> np.ndarray:
    return np.hanning(window).astype(np.float32)


def _band(window: int) -> slice:
    return slice(_LOW * window // SAMPLE_RATE, _HIGH * window // SAMPLE_RATE)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.abs(values), 1e-30)


_VERSION = fingerprint(sys.modules[__name__], harness=False)

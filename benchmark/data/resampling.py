"""A corpus of traces at another frame rate."""

from dataclasses import replace

import numpy as np

from .corpus import Corpus, Ratings, Recording
from .traces import to_frames


def at_frame_rate(corpus: Corpus, rate: float) -> Corpus:
    """The corpus with `rate` frames a second. Each frame takes the rating at its end, as in `to_frames`."""
    if corpus.per_clip or rate == corpus.frame_rate:
        return corpus
    return replace(corpus, recordings=[_resampled(recording, rate) for recording in corpus.recordings])


def _resampled(recording: Recording, rate: float) -> Recording:
    speech = recording.speech.at_frame_rate(rate)
    times = np.arange(1, recording.speech.frames + 1) / recording.speech.frame_rate
    ratings = {}
    for target, given in recording.ratings.items():
        traces = [to_frames(times, trace, speech.frames, rate) for trace in given.values.T]
        ratings[target] = Ratings(np.reshape(traces, (-1, speech.frames)).T, raters=given.raters)
    # Interpolated ratings no longer follow the model that generated them.
    return replace(recording, speech=speech, ratings=ratings, truth=None)

"""Speech-like audio, and files in the encodings that FFmpeg writes."""

from types import SimpleNamespace

import av
import numpy as np
import scipy.signal
import soxr


def utterance(seed, seconds=2.0):
    """A voice at 16 kHz. All seeds share the rhythm and the vowel, as takes of one sentence do."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * 16_000)) / 16_000
    pitch = rng.uniform(140, 160) * (1 + 0.1 * np.sin(2 * np.pi * (time + rng.random())))
    source = np.diff(np.floor(np.cumsum(pitch) / 16_000), prepend=0) + rng.normal(0, 0.02, len(time))
    vowel = sum(scipy.signal.lfilter(*scipy.signal.iirpeak(f, 5, 16_000), source) for f in (600, 1400, 2500))
    samples = vowel * np.sin(2 * np.pi * time) ** 2
    return 0.5 * samples / np.abs(samples).max()


def encode(path, samples, container, codec, rate=16_000, piped=False, tags=None, **options):
    """Write 16 kHz samples at `rate`. A piped file's header cannot be completed, so it states no length."""
    values = soxr.resample(samples, 16_000, rate).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(values[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    with path.open("wb") as file:
        target = SimpleNamespace(write=file.write) if piped else file
        with av.open(target, "w", format=container) as output:
            output.metadata.update(tags or {})
            stream = output.add_stream(codec, rate=rate, layout="mono", options=options)
            output.mux(stream.encode(frame))
            output.mux(stream.encode(None))
    return path

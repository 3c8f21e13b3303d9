"""Filling the feature cache ahead of training."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from ..base.hardware import computing_with
from ..base.parallel import cores, in_threads
from ..base.progress import Display
from ..data.audio import FRAME_RATE, Speech
from ..features import encoders
from ..features.feature import Feature
from ..study.run import Run

#: The most audio that a thread takes at a time.
_CHUNK_FRAMES = 120 * FRAME_RATE
#: Less is taken where the threads would otherwise end far apart.
_CHUNKS_PER_THREAD = 8


def extract_features(runs: list[Run], display: Display) -> None:
    """Fill the feature cache on all cores."""
    for run, feature, speeches in missing_features(runs):
        text = f"Extracting {type(feature).__name__} for {run.corpus}"
        display.say(text)
        # The run that needs the feature meets the same error, and reports it.
        with suppress(Exception), computing_with(max(cores() // len(speeches), 1)):
            display.count(text, _prepared(feature, speeches), len(speeches))
    encoders.unload()


def missing_features(runs: Sequence[Run]) -> Iterator[tuple[Run, Feature, list[Speech]]]:
    """Each feature that the cache lacks for some recordings, with a run that needs it."""
    seen: set[tuple[str, Speech]] = set()
    for run in {(run.kind, run.fold): run for run in runs}.values():
        feature = run.method().feature
        if feature is None:
            continue
        new = [speech for speech in dict.fromkeys(run.data.speeches()) if (feature.key, speech) not in seen]
        seen.update((feature.key, speech) for speech in new)
        missing = [speech for speech in new if not feature.is_ready(speech)]
        if missing:
            yield run, feature, missing


def _prepared(feature: Feature, speeches: list[Speech]) -> Iterator[Speech]:
    """Cache the recordings, and yield each once that is done."""

    def prepare(chunk: list[Speech]) -> list[Speech]:
        feature.prepare_all(chunk)
        return chunk

    return chain.from_iterable(in_threads(prepare, _chunks(speeches)))


def _chunks(speeches: list[Speech]) -> Iterator[list[Speech]]:
    """The longest recordings first, so that those of equal length can share a batch."""
    most = min(sum(speech.audio.frames for speech in speeches) / cores() / _CHUNKS_PER_THREAD, _CHUNK_FRAMES)
    chunk, frames = [], 0
    for speech in sorted(speeches, key=lambda speech: speech.audio.frames, reverse=True):
        chunk.append(speech)
        frames += speech.audio.frames
        if frames >= most:
            yield chunk
            chunk, frames = [], 0
    if chunk:
        yield chunk

"""Filling the feature cache ahead of training."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import Any

import torch

from ..base.errors import UserError
from ..base.hardware import computing_with
from ..base.parallel import cores, in_threads
from ..base.progress import Display
from ..data.audio import FRAME_RATE, Speech
from ..features import encoders
from ..features.feature import Feature, probe_speech
from ..features.pretrained import Pretrained
from ..study.run import Run
from .processes import in_workers

#: The most audio that a thread or a card takes at a time.
_CHUNK_FRAMES = 120 * FRAME_RATE
#: Less is taken where they would otherwise end far apart.
_CHUNKS_PER_WORKER = 8
#: The host's share of a card's work is spectrograms of single clips, which gain nothing from more threads.
_THREADS_PER_CARD = 4


def extract_features(runs: list[Run], cards: Sequence[str], display: Display) -> None:
    """Fill the feature cache: a pretrained encoder's on the `cards`, and any other on all cores."""
    for run, feature, speeches in missing_features(runs, cards):
        text = f"Extracting {type(feature).__name__} for {run.corpus}"
        used = cards_for(feature, cards)
        display.say(text + (f" on {', '.join(used)}" if used else ""))
        if used:
            # Every run's record holds the values for this sound, so no run need load the encoder.
            speeches = [*speeches, probe_speech()]
        if used and type(feature) is Pretrained:
            display.count(text, _in_card_processes(feature, speeches, used), len(speeches))
            continue
        # The run that needs the feature meets the same error, and reports it.
        with suppress(Exception):
            done = _on_card(feature, speeches, used[0]) if used else _on_cores(feature, speeches)
            display.count(text, done, len(speeches))
    encoders.unload()
    torch.cuda.empty_cache()


def cards_for(feature: Feature, cards: Sequence[str]) -> Sequence[str]:
    """The cards that extract a feature. A user's subclass may rely on this process, so it gets only one."""
    if not isinstance(feature, Pretrained):
        return ()
    return cards if type(feature) is Pretrained else cards[:1]


def missing_features(
    runs: Sequence[Run], cards: Sequence[str]
) -> Iterator[tuple[Run, Feature, list[Speech]]]:
    """Each feature that the cache lacks for some recordings, with a run that needs it."""
    seen: set[tuple[str, Speech]] = set()
    for run in {(run.kind, run.fold, run.identity.feature): run for run in runs}.values():
        feature = run.method().feature
        if feature is None:
            continue
        if isinstance(feature, Pretrained):
            # Whether the method itself uses a card does not matter here.
            setup = run.setup
            feature.adapt(
                setup.per_clip, cards[0] if cards else "cpu", setup.frame_rate, setup.supplied_width
            )
        new = [speech for speech in dict.fromkeys(run.data.speeches()) if (feature.key, speech) not in seen]
        seen.update((feature.key, speech) for speech in new)
        missing = [speech for speech in new if not feature.is_ready(speech)]
        if missing:
            yield run, feature, missing


def _on_cores(feature: Feature, speeches: list[Speech]) -> Iterator[Speech]:
    """Cache the recordings with a thread for each core, and yield each once that is done."""

    def prepare(chunk: list[Speech]) -> list[Speech]:
        feature.prepare_all(chunk)
        return chunk

    with computing_with(max(cores() // len(speeches), 1)):
        yield from chain.from_iterable(in_threads(prepare, _chunks(speeches, cores())))


def _on_card(feature: Feature, speeches: list[Speech], card: str) -> Iterator[Speech]:
    """The same on one card, from this thread."""
    with computing_with(min(cores(), _THREADS_PER_CARD), card):
        for chunk in _chunks(speeches, 1):
            feature.prepare_all(chunk)
            yield from chunk


def _in_card_processes(feature: Pretrained, speeches: list[Speech], cards: Sequence[str]) -> Iterator[Speech]:
    """The same with a process for each card. They end with the work, which leaves the cards wholly free."""
    chunks = list(_chunks(speeches, len(cards)))
    threads = max(min(cores() // len(cards), _THREADS_PER_CARD), 1)
    extractor = partial(_Extractor, feature.settings(), feature.per_clip, chunks, threads)
    with closing(in_workers(extractor, [True] * len(chunks), cards, threads)) as events:
        for index, kind, content, _ in events:
            if kind == "broken":
                # Left to the runs, the work would fail again in each, or fall to the CPU unnoticed.
                raise UserError(
                    f"{feature.pretrained} failed on the GPU: {content.rstrip('.')}. "
                    "What was extracted is cached. With --device cpu, the rest needs no GPU."
                )
            if kind == "ended":
                yield from chunks[index]


class _Extractor:
    """A worker's side. Its feature has a key of its own making, in case the code was edited meanwhile."""

    def __init__(
        self, settings: dict[str, Any], clips: bool, chunks: list[list[Speech]], threads: int
    ) -> None:
        self.feature, self.clips, self.chunks, self.threads = Pretrained(**settings), clips, chunks, threads

    def execute(self, index: int, card: str, progress: object) -> None:
        self.feature.adapt(self.clips, card)
        with computing_with(self.threads, card):
            self.feature.prepare_all(self.chunks[index])


def _chunks(speeches: list[Speech], workers: int) -> Iterator[list[Speech]]:
    """The longest recordings first, so that those of equal length can share a batch."""
    most = min(sum(speech.audio.frames for speech in speeches) / workers / _CHUNKS_PER_WORKER, _CHUNK_FRAMES)
    chunk, frames = [], 0
    for speech in sorted(speeches, key=lambda speech: speech.audio.frames, reverse=True):
        chunk.append(speech)
        frames += speech.audio.frames
        if frames >= most:
            yield chunk
            chunk, frames = [], 0
    if chunk:
        yield chunk

"""A corpus made ready for a plan: loaded and labelled."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lubench.adapter import Adapter
from lubench.audio import FRAME_RATE, SAMPLE_RATE
from lubench.data import Corpus, Recording
from lubench.errors import DiskFull, Problems, UserError, explain, place_of
from lubench.partitions import Partition

#: About this much of the dev partition is scored after each epoch, for the curves.
MONITOR_FRAMES = 5 * 60 * FRAME_RATE


@dataclass(frozen=True)
class PreparedCorpus:
    """A corpus's training partition, the partitions that are reported, and a sample of dev for the curves."""

    name: str
    adapter: Adapter
    corpus: Corpus
    scale: tuple[float, float]
    floor: float
    train: Partition
    reported: dict[str, Partition]
    monitor: Partition | None

    @classmethod
    def load(cls, name: str, adapter: Adapter, path: Path | None, report: Sequence[str]) -> "PreparedCorpus":
        """Load a corpus. With an empty `report`, test is reported if it is rated, and otherwise dev."""
        place = path or name
        corpus = read_corpus(name, adapter, path)
        rated = {
            recording.partition
            for recording in corpus.recordings
            if any(ratings.mask.any() for ratings in recording.ratings.values())
        }
        report = sorted(set(report)) or ["test" if "test" in rated else "dev"]
        for partition in ("train", *report):
            if partition not in rated:
                raise UserError(f"{place}: the {partition} partition has no rated recordings")
        low, high = corpus.scale or _training_scale(corpus)
        floor = spread_floor(adapter, corpus.per_clip, (low, high))
        weighted = adapter.mean == "evaluator-weighted"
        parts = {
            partition: Partition.prepare(corpus, corpus.partition(partition), floor, weighted)
            for partition in rated & {"train", "dev", *report}
        }
        for target, counts in zip(corpus.targets, parts["train"].labels.count.T, strict=True):
            if not counts.any():
                raise UserError(f"{place}: the train partition has no {target} ratings")
        monitor = parts["dev"].sample(MONITOR_FRAMES) if "dev" in parts else None
        return cls(
            name, adapter, corpus, (low, high), floor, parts["train"], {p: parts[p] for p in report}, monitor
        )

    def label(self, recordings: list[Recording]) -> Partition:
        """Label changed copies of some recordings, as the corpus's own are."""
        return Partition.prepare(self.corpus, recordings, self.floor, self.adapter.mean != "plain")

    @cached_property
    def typical_frames(self) -> int:
        """The median length of a training recording."""
        return max(int(np.median([recording.speech.frames for recording in self.train.recordings])), 2)

    @cached_property
    def longest_frames(self) -> int:
        return max(recording.speech.frames for recording in self.corpus.recordings)

    @cached_property
    def signature(self) -> list[float]:
        """Numbers that change with the training audio and ratings, and hardly with rounding."""
        labels = self.train.labels
        both = np.stack([labels.mean, labels.floored_spread]).reshape(2, -1)
        wave = np.cos(np.arange(both.shape[1])) / np.sqrt(both.shape[1])
        return [*both.mean(axis=1, dtype=np.float64).tolist(), *(both @ wave).tolist(), *loudness(self.train)]

    def known_scale(self, purpose: str) -> tuple[float, float]:
        """The stated scale, or -1 to 1 for ratings of both signs within it. Any other would be a guess."""
        if self.corpus.scale:
            return self.scale
        low, high = _training_range(self.corpus)
        if not -1 <= low < 0 < high <= 1:
            remedy = (
                f"Give it, as in --set '{self.name}.scale=[1,7]'"
                if "scale" in self.adapter.settings()
                else "Its adapter must set `scale` on the Corpus"
            )
            raise UserError(
                f"{purpose}: {self.name} has ratings from {low:.3g} to {high:.3g}, and states no scale. "
                f"{remedy}."
            )
        return self.scale


def spread_floor(adapter: Adapter, per_clip: bool, scale: tuple[float, float]) -> float:
    """The adapter's setting, or the default on a scale."""
    return adapter.spread_floor or (0.05 if per_clip else 0.01) * (scale[1] - scale[0]) / 2


def read_corpus(name: str, adapter: Adapter, path: Path | None) -> Corpus:
    """The adapter's corpus. Each of its problems names a file, or else the corpus."""
    place = path or name
    try:
        corpus = adapter.load(path or Path())
    except DiskFull:
        raise
    except UserError as error:
        found = error if isinstance(error, Problems) else Problems([str(error)])
        named = [each if _names_a_file(each, Path(place)) else f"{place}: {each}" for each in found.problems]
        raise Problems(named, found.corpus) from error
    except Exception as error:
        source = place_of(error, adapter.load.__code__.co_filename)
        raise UserError(f"{place}: cannot be read as {adapter.name}: {explain(error)} ({source})") from error
    if not isinstance(corpus, Corpus):
        raise UserError(f"{type(adapter).__name__}.load must return a Corpus, not {type(corpus).__name__}")
    if not corpus.recordings:
        reasons = "".join(f" Left out: {why} ({n:,})." for why, n in corpus.left_out.items())
        raise Problems([f"{place}: has no recording with ratings.{reasons}"], corpus)
    return corpus


def _names_a_file(problem: str, place: Path) -> bool:
    return str(place) in problem or (place.is_file() and problem.startswith(f"{place.parent}{os.sep}"))


def loudness(partition: Partition) -> list[float]:
    """The level in decibels of the first seconds of some recordings, evenly spaced by id."""
    chosen = partition.recordings[:: -(-len(partition.recordings) // 16)]
    powers = (np.square(each.speech.samples(0, 5 * SAMPLE_RATE), dtype=np.float64).mean() for each in chosen)
    return [round(10 * float(np.log10(power + 1e-12)), 5) for power in powers]


def _training_range(corpus: Corpus) -> tuple[float, float]:
    given = [r.values for each in corpus.partition("train") for r in each.ratings.values() if r.values.size]
    low, high = (float(end.reduce([end.reduce(v, axis=None) for v in given])) for end in (np.fmin, np.fmax))
    return low, high


def _training_scale(corpus: Corpus) -> tuple[float, float]:
    """-1 to 1, or the range of the training ratings if they go beyond that."""
    low, high = _training_range(corpus)
    return (low, high) if max(-low, high) > 1 and low < high else (-1.0, 1.0)

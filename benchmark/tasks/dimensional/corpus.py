"""A corpus made ready for a plan: loaded and labelled."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import DiskFull, Problems, UserError, explain, place_of
from ...data.adapter import Adapter
from ...data.audio import FRAME_RATE, SAMPLE_RATE
from ...data.corpus import Corpus, Recording
from ...data.outliers import far_outside
from ...data.partition import Partition

#: About this much of the dev partition is scored after each epoch, for the curves.
MONITOR_FRAMES = 5 * 60 * FRAME_RATE
_SAMPLED_RATINGS = 10**6


@dataclass(frozen=True)
class PreparedCorpus:
    """A corpus's training partition, the partitions that are reported, and a sample of dev for the curves."""

    name: str
    adapter: Adapter
    corpus: Corpus
    scale: tuple[float, float]
    #: Each target's scale, if they differ.
    target_scales: tuple[tuple[float, float], ...]
    #: One number or, if they differ, an array with one for each target.
    floor: Any
    train: Partition
    reported: dict[str, Partition]
    monitor: Partition | None

    @classmethod
    def load(cls, name: str, adapter: Adapter, path: Path | None, report: Sequence[str]) -> "PreparedCorpus":
        """Load a corpus. With an empty `report`, test is reported if it is rated, and otherwise dev."""
        place = path or name
        corpus = read_corpus(name, adapter, path)
        rated = {
            recording.partition or ""
            for recording in corpus.recordings
            if any(ratings.mask.any() for ratings in recording.ratings.values())
        }
        final = "test" if "test" in rated else "dev"
        report = sorted({final if each == "auto" else each for each in report or ["auto"]})
        for partition in ("train", *report):
            if partition not in rated:
                remedy = ". Rate some, or give `report`" if partition != "train" else ""
                raise UserError(f"{place}: the {partition} partition has no rated recordings{remedy}")
        for target in corpus.targets:
            if np.isnan(_training_range(corpus, [target])[0]):
                raise UserError(f"{place}: the train partition has no {target} ratings")
        stated = corpus.scale and (corpus.scale[0], corpus.scale[1])
        scale = stated or _training_scale(corpus, corpus.targets)
        scales = tuple(stated or _training_scale(corpus, [target]) for target in corpus.targets)
        floors = [spread_floor(adapter, corpus.per_clip, each) for each in scales]
        floor = floors[0] if len(set(floors)) == 1 else np.array(floors)
        weighted = adapter.mean == "evaluator-weighted"
        parts = {
            partition: Partition.prepare(corpus, corpus.partition(partition), floor, weighted)
            for partition in rated & {"train", "dev", *report}
        }
        monitor = parts["dev"].sample(MONITOR_FRAMES) if "dev" in parts else None
        scales = scales if len(set(scales)) > 1 else ()
        reported = {partition: parts[partition] for partition in report}
        return cls(name, adapter, corpus, scale, scales, floor, parts["train"], reported, monitor)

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
        low, high = _training_range(self.corpus, self.corpus.targets)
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
    if corpus.scale is None and (outliers := list(_outliers(corpus))):
        raise Problems([f"{place}: {each}" for each in outliers], corpus)
    return corpus


def _outliers(corpus: Corpus) -> Iterator[str]:
    """One rating far from the rest would set the scale, and with it the spread floor."""
    for target in corpus.targets:
        rated = [each for each in corpus.recordings if target in each.ratings]
        given = [each.ratings[target].values.ravel() for each in rated]
        step = -(-sum(map(len, given)) // _SAMPLED_RATINGS) or 1
        ends = [[end.reduce(own, initial=np.nan) for end in (np.fmin, np.fmax)] for own in given]
        sample = np.concatenate([own[::step] for own in given] + ([np.ravel(ends)] if step > 1 else []))
        far = sample[far_outside(sample)]
        for recording, own in zip(rated, ends, strict=True) if len(far) else ():
            for value in sorted({end for end in own if end in far}):
                yield (
                    f"{recording.id} has the {target} rating {value:g}, far outside the others. Make an "
                    "absent rating NaN, or state the corpus's `scale`."
                )


def _names_a_file(problem: str, place: Path) -> bool:
    return str(place) in problem or (place.is_file() and problem.startswith(f"{place.parent}{os.sep}"))


def loudness(partition: Partition) -> list[float]:
    """The level in decibels of the first seconds of some recordings, evenly spaced by id."""
    chosen = partition.recordings[:: -(-len(partition.recordings) // 16)]
    powers = (np.square(each.speech.samples(0, 5 * SAMPLE_RATE), dtype=np.float64).mean() for each in chosen)
    return [round(10 * float(np.log10(power + 1e-12)), 5) for power in powers]


def _training_range(corpus: Corpus, targets: Sequence[str]) -> tuple[float, float]:
    """NaN if they have no ratings."""
    train = corpus.partition("train")
    given = [each.ratings[target].values for each in train for target in targets if target in each.ratings]
    low, high = (
        float(end.reduce([end.reduce(v, axis=None, initial=np.nan) for v in given], initial=np.nan))
        for end in (np.fmin, np.fmax)
    )
    return low, high


def _training_scale(corpus: Corpus, targets: Sequence[str]) -> tuple[float, float]:
    """-1 to 1, or the range of the training ratings if they go beyond that."""
    low, high = _training_range(corpus, targets)
    return (low, high) if max(-low, high) > 1 and low < high else (-1.0, 1.0)

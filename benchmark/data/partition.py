"""A corpus's partitions, with their labels prepared for training and scoring."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..base.cache import CachedArray, write_blocks
from ..base.errors import UserError
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.parallel import batches
from .audio import Speech
from .corpus import Corpus, Recording
from .labels import Labels
from .raters import agreement


@dataclass(frozen=True)
class Example:
    """One training recording. `speaker` is a number that serves only to group recordings.

    Recordings with one `group` must be held out together. Unless the corpus has wider groups, it follows the
    speaker.
    """

    speech: Speech
    speaker: int
    labels: Labels
    group: int = 0


@dataclass(frozen=True)
class Partition:
    """Recordings and their labels, whose rows follow the recordings' order.

    The labels stay in the cache, so a pickle is small. The recordings come without any ratings, and
    a pickle leaves out their `truth`.
    """

    recordings: list[Recording]
    targets: tuple[str, ...]
    rows: list[int]
    #: One for each field of `Labels`.
    arrays: tuple[CachedArray, ...]

    @classmethod
    def prepare(cls, corpus: Corpus, recordings: list[Recording], floor: Any, weighted: bool) -> "Partition":
        """Label `recordings`, with the evaluator-weighted mean if `weighted`."""
        targets, rows = corpus.targets, [corpus.rows(recording) for recording in recordings]
        width = max((r.values.shape[1] for each in recordings for r in each.ratings.values()), default=1)

        def label(batch: slice) -> Labels:
            ratings = np.full((sum(rows[batch]), len(targets), width), np.nan, np.float32)
            # Ratings in one group share a weight: a rater's trace, or all the clips that a rater rated.
            groups = np.zeros(ratings.shape if weighted else 0, np.int64)
            numbers: dict[object, int] = {}
            for recording, span in zip(recordings[batch], _spans(rows[batch]), strict=True):
                for target, given in recording.ratings.items():
                    place = span, targets.index(target), slice(given.values.shape[1])
                    ratings[place] = given.values
                    if not weighted:
                        continue
                    if corpus.per_clip and given.raters is None:
                        raise UserError("the evaluator-weighted mean of clip ratings needs the raters' ids")
                    scope = target, None if corpus.per_clip else recording.id
                    raters = given.raters or range(given.values.shape[1])
                    groups[place] = [numbers.setdefault((scope, rater), len(numbers)) for rater in raters]
            weights = agreement(ratings, groups).clip(min=0)[groups] if weighted else None
            return Labels.from_ratings(ratings, floor, weights)

        content = [
            {target: digest(r.values, weighted and r.raters) for target, r in recording.ratings.items()}
            for recording in recordings
        ]
        source = fingerprint(Partition, Labels, agreement, harness=False)
        key = digest(content, rows, targets, corpus.per_clip, np.asarray(floor, float), weighted, source)
        # A group must not straddle batches.
        parts = (
            [slice(None)] if weighted and corpus.per_clip else batches(n * len(targets) * width for n in rows)
        )
        arrays = _cached(key, (sum(rows), len(targets), width), map(label, parts))
        bare = [replace(each, ratings={}, categories=None, markers=None) for each in recordings]
        return cls(bare, targets, rows, arrays)

    @property
    def labels(self) -> Labels:
        """All rows, read-only."""
        for array in self.arrays:
            array.check()
        return self._mapped

    @cached_property
    def _mapped(self) -> Labels:
        return Labels(*(array.open() for array in self.arrays))

    @cached_property
    def spans(self) -> list[slice]:
        """Each recording's rows."""
        return _spans(self.rows)

    @cached_property
    def audio_key(self) -> str:
        """A hash of the audio, in order."""
        return digest([recording.speech.key for recording in self.recordings], self.rows)

    @cached_property
    def key(self) -> str:
        """A hash of the audio, the labels and which recordings share a speaker."""
        return digest(self.audio_key, self.targets, self._speakers(), *vars(self.labels).values())

    def examples(self) -> list[Example]:
        """What a method may see: no ids, no file names, and labels that it may write into."""
        labels = Labels(*(array.open("c") for array in self.arrays))
        return [
            Example(recording.speech, speaker, labels[span], group)
            for recording, (speaker, group), span in zip(
                self.recordings, self._speakers(), self.spans, strict=True
            )
        ]

    def sample(self, frames: int, longest: float = np.inf) -> "Partition":
        """A fixed, scattered choice of whole recordings with about `frames` frames, `longest` from each."""
        order = sorted(range(len(self.recordings)), key=lambda i: self.recordings[i].speech.key)
        before = accumulate((min(self.recordings[i].speech.frames, longest) for i in order), initial=0)
        chosen = [i for i, total in zip(order, before, strict=False) if total < frames]
        rows, ratings = [self.rows[i] for i in chosen], self.arrays[0]
        parts = (self.labels[self.spans[i]] for i in chosen)
        arrays = _cached(digest(ratings.name, chosen), (sum(rows), *ratings.shape[1:]), parts)
        return Partition([self.recordings[i] for i in chosen], self.targets, rows, arrays)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_mapped", "spans")}
        return state | {"recordings": [replace(r, truth=None) if r.truth else r for r in self.recordings]}

    def _speakers(self) -> list[tuple[int, int]]:
        """Each recording's speaker and group, numbered in order of appearance."""
        speakers: dict[str, int] = {}
        groups: dict[str, int] = {}
        return [
            (
                speakers.setdefault(each.speaker, len(speakers)),
                groups.setdefault(each.group or each.speaker, len(groups)),
            )
            for each in self.recordings
        ]


def _cached(key: str, shape: tuple[int, ...], parts: Iterable[Labels]) -> tuple[CachedArray, ...]:
    """Labels with ratings of `shape`. `parts` yields their rows, and is read only if the cache lacks them."""
    empty = Labels.from_ratings(np.empty((0, *shape[1:])), 0)
    arrays = tuple(
        CachedArray(f"labels/{key}.{name}", array.dtype, (shape[0], *array.shape[1:]))
        for name, array in vars(empty).items()
    )
    if not all(array.is_ready() for array in arrays):
        write_blocks(arrays, (vars(part).values() for part in parts))
    return arrays


def _spans(rows: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(rows, initial=0))]

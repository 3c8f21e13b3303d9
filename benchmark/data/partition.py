"""A corpus's partitions, with their labels prepared for training and scoring."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from ..base import ragged
from ..base.cache import CachedArray, write_blocks
from ..base.errors import UserError
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.parallel import batches
from .audio import Speech
from .corpus import Corpus, Recording, replace_unchecked
from .labels import NO_RATER, PER_RATING, Labels
from .raters import agreement, rater_index


@dataclass(frozen=True)
class Example:
    """One training recording. `speaker` is a number that serves only to group recordings.

    Recordings with one `group` must be held out together. Unless the corpus has wider groups, it follows the
    speaker.
    """

    speech: Speech
    speaker: int
    labels: Labels
    group: int = -1

    def __post_init__(self) -> None:
        if self.group < 0:
            object.__setattr__(self, "group", self.speaker)


@dataclass(frozen=True)
class Partition:
    """Recordings and their labels, whose rows follow the recordings' order.

    The labels stay in the cache, so a pickle is small. The recordings come without any ratings, and
    a pickle leaves out their `truth`.
    """

    recordings: list[Recording]
    targets: tuple[str, ...]
    rows: list[int]
    #: One for each array of `Labels.flat`.
    arrays: tuple[CachedArray, ...]
    #: Each recording's number of raters.
    widths: list[int] = field(default_factory=list)
    #: The names of the corpus's raters, by their index.
    raters: tuple[str, ...] = ()

    @classmethod
    def prepare(cls, corpus: Corpus, recordings: list[Recording], floor: Any, weighted: bool) -> Partition:
        """Label `recordings`, with the evaluator-weighted mean if `weighted`.

        They are the corpus's own, or copies of them with thinned or delayed ratings.
        """
        targets, index = corpus.targets, rater_index(corpus)
        rows = [corpus.rows(recording) for recording in recordings]
        widths = [max([1, *(r.values.shape[1] for r in each.ratings.values())]) for each in recordings]
        named = (given.raters is not None for each in recordings for given in each.ratings.values())
        if weighted and corpus.per_clip and not all(named):
            raise UserError("the evaluator-weighted mean of clip ratings needs the raters' ids")

        def indices(names: tuple[str, ...] | None) -> list[int]:
            return [index.get(str(name), NO_RATER) for name in names] if names else [NO_RATER]

        def label(batch: slice) -> Labels:
            ratings, raters = [], []
            for recording, length, width in zip(recordings[batch], rows[batch], widths[batch], strict=True):
                ratings.append(np.full((length, len(targets), width), np.nan, np.float32))
                raters.append(np.full((length, len(targets), width), NO_RATER, np.int32))
                for target, given in recording.ratings.items():
                    place = slice(None), targets.index(target), slice(given.values.shape[1])
                    ratings[-1][place] = given.values
                    raters[-1][place] = indices(given.raters)
            joined, who = ragged.concatenate(ratings), ragged.concatenate(raters)
            weights = None
            if weighted:
                groups = _clip_groups(who, len(targets)) if corpus.per_clip else _trace_groups(ratings)
                weights = agreement(joined, groups).clip(min=0)[groups]
            return Labels.from_ratings(joined, floor, weights, who)

        sizes = _sizes(rows, targets, widths)
        content = [_content(recordings[batch], index) for batch in batches(sizes)]
        source = fingerprint(Partition, Labels, agreement, ragged, harness=False)
        key = digest(content, rows, targets, corpus.per_clip, np.asarray(floor, float), weighted, source)
        # A group must not straddle batches.
        parts = [slice(None)] if weighted and corpus.per_clip and recordings else batches(sizes)
        arrays = _cached(key, (sum(rows), len(targets)), sum(sizes), map(label, parts))
        bare = [replace_unchecked(each, ratings={}, categories=None, markers=None) for each in recordings]
        return cls(bare, targets, rows, arrays, widths, tuple(index))

    @property
    def labels(self) -> Labels:
        """All rows, read-only."""
        for array in self.arrays:
            array.check()
        # A copy, so that padding does not outlive the caller that asked for it.
        return copy(self._mapped)

    @cached_property
    def _mapped(self) -> Labels:
        return Labels.from_flat(self._open("r"), np.repeat(np.array(self.widths, np.int32), self.rows))

    def _open(self, mode: Literal["r", "c"]) -> dict[str, np.ndarray]:
        return {array.name.rpartition(".")[2]: array.open(mode) for array in self.arrays}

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
        """A hash of the audio, the labels, the raters' indices and which recordings share a speaker."""
        return digest(self.audio_key, self.targets, self._speakers(), self.widths, *self._open("r").values())

    def examples(self) -> list[Example]:
        """What a method may see: no ids, no names, and labels that it may write into."""
        return [
            Example(recording.speech, speaker, labels, group)
            for recording, (speaker, group), labels in zip(
                self.recordings, self._speakers(), self._each_recording(), strict=True
            )
        ]

    def _each_recording(self) -> Iterator[Labels]:
        """Each recording's labels, as copy-on-write views that are as wide as it has raters."""
        arrays, runs = self._open("c"), _spans(_sizes(self.rows, self.targets, self.widths))
        for span, run, rows, width in zip(self.spans, runs, self.rows, self.widths, strict=True):
            shape = rows, len(self.targets), width
            yield Labels(
                **{n: a[run].reshape(shape) if n in PER_RATING else a[span] for n, a in arrays.items()}
            )

    def sample(self, frames: int, longest: float = np.inf) -> Partition:
        """A fixed, scattered choice of whole recordings with about `frames` frames, `longest` from each."""
        order = sorted(range(len(self.recordings)), key=lambda i: self.recordings[i].speech.key)
        before = accumulate((min(self.recordings[i].speech.frames, longest) for i in order), initial=0)
        chosen = [i for i, total in zip(order, before, strict=False) if total < frames]
        rows, widths = [self.rows[i] for i in chosen], [self.widths[i] for i in chosen]
        key, size = digest(self.arrays[0].name, chosen), sum(_sizes(rows, self.targets, widths))
        parts = (self.labels[self.spans[i]] for i in chosen)
        arrays = _cached(key, (sum(rows), len(self.targets)), size, parts)
        return Partition(
            [self.recordings[i] for i in chosen], self.targets, rows, arrays, widths, self.raters
        )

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


def _content(recordings: list[Recording], index: dict[str, int]) -> str:
    """A hash of the ratings, and of the indices of their raters."""
    given = [ratings for each in recordings for ratings in each.ratings.values()]
    names = [name for ratings in given for name in ratings.raters or ()]
    return digest(
        [",".join(map(repr, each.ratings)) for each in recordings],
        np.array([size for ratings in given for size in ratings.values.shape]),
        np.array([bool(ratings.raters) for ratings in given]),
        np.array([index.get(str(name), NO_RATER) for name in names]),
        np.concatenate([ratings.values for ratings in given] or [np.empty(0)], axis=None),
    )


def _clip_groups(raters: ragged.Array, targets: int) -> np.ndarray:
    """A number for each rating. All of a rater's ratings of one target share a number, and so a weight."""
    return (ragged.flatten(raters) - NO_RATER) * targets + ragged.entries_of(raters) % targets


def _trace_groups(ratings: list[np.ndarray]) -> np.ndarray:
    """A number for each rating of some recordings. Those of one trace share a number, and so a weight."""
    traces = _spans([math.prod(each.shape[1:]) for each in ratings])
    pairs = zip(traces, ratings, strict=True)
    return np.concatenate([np.tile(np.arange(own.start, own.stop), len(each)) for own, each in pairs])


def _sizes(rows: list[int], targets: tuple[str, ...], widths: list[int]) -> list[int]:
    """Each recording's number of ratings, present or absent."""
    return [length * len(targets) * width for length, width in zip(rows, widths, strict=True)]


def _cached(key: str, shape: tuple[int, int], size: int, parts: Iterable[Labels]) -> tuple[CachedArray, ...]:
    """Labels of `shape` with `size` ratings. `parts` yields their rows, and is read only on a cache miss."""
    empty = Labels.from_ratings(np.empty((0, shape[1], 1)), 0)
    arrays = tuple(
        CachedArray(f"labels/{key}.{name}", array.dtype, (size,) if name in PER_RATING else shape)
        for name, array in empty.flat().items()
    )
    if not all(array.is_ready() for array in arrays):
        write_blocks(arrays, (part.flat().values() for part in parts))
    return arrays


def _spans(rows: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(rows, initial=0))]

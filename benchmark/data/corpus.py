"""The data model: a corpus is recordings, and a recording keeps every rater's ratings."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import Problems, UserError
from ..base.progress import plural
from .audio import FRAME_RATE, Speech
from .duplicates import describe_duplicate, find_duplicates

PARTITIONS = ("train", "dev", "test")


class Caution(StrEnum):
    """A fact about a corpus that goes wherever its results go."""

    SYNTHETIC = "Synthetic data"
    #: The dimensional ratings are computed from something else, such as categorical votes.
    DERIVED = "Derived labels"
    INCOMPLETE = "Incomplete copy"
    #: The audio is made from a score, and is not what the raters heard.
    RENDERED = "Rendered audio"
    #: Set by `Corpus`, where its `official_split` has a speaker in two partitions.
    SHARED_SPEAKERS = "Official split shares speakers"


class Ratings:
    """One target's ratings of one recording.

    `values` is [frames, raters], or [raters] for a clip. A rating is absent where it
    is NaN or `mask` is False. `raters` names the columns, if the corpus knows who rated.
    """

    def __init__(
        self,
        values: np.ndarray | Sequence[float],
        mask: np.ndarray | None = None,
        raters: Sequence[str] | None = None,
    ) -> None:
        array = np.atleast_2d(np.asarray(values, dtype=np.float32))
        if array.ndim != 2 or (raters is not None and len(raters) != array.shape[1]):
            raise UserError(f"ratings must be [frames, raters], one name per rater; got {array.shape}")
        self.values = array if mask is None else np.where(mask, array, np.float32("nan"))
        if np.isinf(self.values).any():
            raise UserError("ratings must be finite, or NaN where absent")
        self.raters = None if raters is None else tuple(raters)

    @classmethod
    def restored(cls, values: np.ndarray, raters: tuple[str, ...] | None) -> Ratings:
        """From the attributes of an earlier object, which are not checked again."""
        ratings = cls.__new__(cls)
        ratings.values, ratings.raters = values, raters
        return ratings

    @property
    def mask(self) -> np.ndarray:
        """[frames, raters], True where a rating is present."""
        return ~np.isnan(self.values)

    @property
    def gave_any(self) -> list[bool]:
        """For each rater, whether they gave a rating."""
        if len(self.values) == 1:
            # For a clip's few numbers, this is five times as fast as NumPy.
            return [not math.isnan(value) for value in self.values[0].tolist()]
        return self.mask.any(axis=0).tolist()


@dataclass(frozen=True)
class RaterModel:
    """The truth behind generated ratings: each is an independent Gaussian. Both [frames, targets, raters]."""

    loc: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class Categories:
    """The emotions that each outside rater named, and those that the speaker did, if they were asked.

    With `anonymous`, the keys of `perceived` only tell this recording's raters apart.
    """

    perceived: Mapping[str, tuple[str, ...]]
    self_reported: tuple[str, ...] | None = None
    anonymous: bool = False


@dataclass(frozen=True)
class Scheme:
    """How a corpus's `Categories` become the labels of the categorical task.

    `classes` maps the raters' words to the emotions that are modelled, and `own` names the speaker's label.
    An emotion is perceived if `least_votes` raters name it, or by default more than half. With `need_both`,
    only utterances that have an emotion of each label type are kept. `note` is printed under every table,
    and `cautions` add to the corpus's in this task.
    """

    classes: dict[str, str]
    own: str = "self-report"
    least_votes: int | None = None
    need_both: bool = True
    note: str = ""
    cautions: dict[Caution, str] = field(default_factory=dict)

    @property
    def emotions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.classes.values()))

    def shares(self, given: Collection[tuple[str, ...]]) -> np.ndarray:
        """For each emotion, the share of the raters who name it."""
        named = [{self.classes.get(word) for word in words} for words in given]
        return np.array([sum(each in own for own in named) for each in self.emotions]) / max(len(named), 1)

    def labels(self, categories: Categories) -> np.ndarray | None:
        """[2, emotions]: the speaker's own labels and the perceived ones. None if it is not kept."""
        if categories.self_reported is None or not (raters := len(categories.perceived)):
            return None
        votes = np.rint(self.shares(categories.perceived.values()) * raters)
        perceived = votes >= (self.least_votes or raters // 2 + 1)
        labels = np.stack([self.shares([categories.self_reported]) > 0, perceived])
        return labels if labels.any(axis=1).all() or not self.need_both else None


@dataclass(frozen=True)
class Markers:
    """Motion capture of the speaker's face. `positions` is [times, names, 3], with NaN where not seen."""

    names: tuple[str, ...]
    times: np.ndarray
    positions: np.ndarray


@dataclass(frozen=True)
class Recording:
    """One stretch of audio or supplied features, with its ratings by target. A target may be missing.

    `attributes` are free facts about it as text, such as a gender or a session. Methods never see them.
    `markers` reads the markers when it is called, because few methods need them. If it reads `marker_file`,
    their features are cached by that file's content.
    """

    id: str
    speaker: str
    partition: str | None
    speech: Speech
    ratings: dict[str, Ratings]
    truth: RaterModel | None = None
    categories: Categories | None = None
    markers: Callable[[], Markers] | None = None
    marker_file: Path | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    #: Set by the harness: what stays within one partition or fold, if that is wider than the speaker.
    group: str = ""

    def __post_init__(self) -> None:
        for name in ("id", "speaker"):
            object.__setattr__(self, name, str(getattr(self, name)))
        object.__setattr__(self, "attributes", {name: str(text) for name, text in self.attributes.items()})
        if not isinstance(self.speech, Speech):
            raise UserError(f"{self.id}: the audio must be a Speech, as `read_audio` returns")
        if not (
            isinstance(self.ratings, dict) and all(isinstance(r, Ratings) for r in self.ratings.values())
        ):
            raise UserError(f"{self.id}: the ratings must map each target's name to a Ratings object")


@dataclass(frozen=True)
class Corpus:
    """What an adapter returns. Construction refuses a corpus that leaks between partitions.

    `left_out` counts what the adapter dropped, by reason. `notes` are printed under every table.
    `scale` is the lowest and highest rating, if the adapter knows them. For `lubench inspect`, `examples`
    names some of what is left out, and `expected` gives counts beside those of a complete copy. With a
    `scheme`, it suits the categorical task. All recordings have one frame rate and one width of supplied
    features.

    With `official_split`, the partitions are the makers' own, on which published results rest. A speaker in
    two of them is then counted in a caution, and not refused. The same audio in two of them still is refused.
    """

    recordings: list[Recording]
    per_clip: bool
    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    scale: tuple[float, float] | None = None
    examples: dict[str, list[str]] = field(default_factory=dict)
    expected: dict[str, tuple[int, str]] = field(default_factory=dict)
    scheme: Scheme | None = None
    #: Each with its explanation, which tables print after the caution's name and a colon.
    cautions: dict[Caution, str] = field(default_factory=dict)
    official_split: bool = False

    def __post_init__(self) -> None:
        ids: set[str] = set()
        problems: dict[object, str] = {}
        by_speaker: dict[str, Recording] = {}
        shared: set[str] = set()
        for recording in self.recordings:
            self._check(recording)
            if recording.id in ids:
                problems[recording.id] = f"two recordings have the id {recording.id!r}"
            ids.add(recording.id)
            first = by_speaker.setdefault(recording.speaker, recording)
            if first.partition != recording.partition and self.official_split:
                shared.add(recording.speaker)
            elif first.partition != recording.partition:
                problems["speaker", first.id] = _leak(f"speaker {recording.speaker!r}", first, recording)
        for first, second in find_duplicates(self.recordings, [each.partition for each in self.recordings]):
            problems["audio", first.id] = _leak(
                describe_duplicate(first.speech, second.speech), first, second
            )
        if problems:
            raise Problems(list(problems.values()))
        if shared:
            caution = {Caution.SHARED_SPEAKERS: _describe_shared(self.recordings, shared)}
            object.__setattr__(self, "cautions", self.cautions | caution)
        headed = {rows.columns: each.id for each in self.recordings if (rows := each.speech.supplied)}
        headed.pop("", None)
        if len(headed) > 1:
            one, other, *_ = headed.values()
            raise UserError(f"the features of {one} and {other} have other columns, or another order of them")

    def _check(self, recording: Recording) -> None:
        if recording.partition not in (*PARTITIONS, None):
            raise UserError(f"{recording.id}: partition {recording.partition!r} is not one of {PARTITIONS}")
        speech, first = recording.speech, self.recordings[0].id
        if speech.supplied_width != self.supplied_width:
            raise UserError(
                f"{recording.id} has {speech.supplied_width} supplied features in a row, and {first} has "
                f"{self.supplied_width}"
            )
        if speech.frame_rate != self.frame_rate:
            raise UserError(
                f"{recording.id} has {speech.frame_rate:g} frames a second, and {first} has "
                f"{self.frame_rate:g}"
            )
        for target, ratings in recording.ratings.items():
            if len(ratings.values) != self.rows(recording):
                frame = f"{1000 / self.frame_rate:g} ms frame"
                raise UserError(
                    f"{recording.id}: {target} has {len(ratings.values)} rows of ratings, and needs "
                    f"{self.rows(recording)} (one per {'clip' if self.per_clip else frame})"
                )

    @property
    def targets(self) -> tuple[str, ...]:
        """The rated dimensions, in order of first appearance."""
        return tuple(dict.fromkeys(target for recording in self.recordings for target in recording.ratings))

    @property
    def frame_rate(self) -> float:
        """The recordings' frames per second."""
        return self.recordings[0].speech.frame_rate if self.recordings else FRAME_RATE

    @property
    def supplied_width(self) -> int:
        """The number of supplied features in a row, or 0."""
        return self.recordings[0].speech.supplied_width if self.recordings else 0

    def partition(self, name: str) -> list[Recording]:
        """A partition's recordings, sorted by id so that the order of a user's rows changes nothing."""
        return sorted((r for r in self.recordings if r.partition == name), key=lambda r: r.id)

    def rows(self, recording: Recording) -> int:
        """How many rows of ratings and predictions a recording has."""
        return 1 if self.per_clip else recording.speech.frames


def replace_unchecked[Checked: ("Recording", "Corpus")](original: Checked, **changes: Any) -> Checked:
    """Like `dataclasses.replace`, for a change that cannot fail the checks, which take most of the time."""
    changed = object.__new__(type(original))
    vars(changed).update(vars(original), **changes)
    return changed


def _describe_shared(recordings: list[Recording], speakers: set[str]) -> str:
    """How many of each partition's recordings are by `speakers`, who are in several partitions."""
    totals = Counter(each.partition for each in recordings)
    affected = Counter(each.partition for each in recordings if each.speaker in speakers)
    counts = [f"{affected[name]:,} of {totals[name]:,} in {name}" for name in PARTITIONS if affected[name]]
    return (
        f"it has {plural(len(speakers), 'speaker')} in more than one partition, such as "
        f"{min(speakers)}. Their recordings are {', '.join(counts)}. That can flatter scores on this split."
    )


def _leak(what: str, first: Recording, second: Recording) -> str:
    return (
        f"{what} is in two partitions: {first.partition} ({first.id}) and "
        f"{second.partition} ({second.id}). That would flatter the scores."
    )

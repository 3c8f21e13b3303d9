"""Splitting a corpus as the config's `folds` and `report` ask, for any task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..base.errors import Problems, UserError
from ..data.corpus import Recording
from ..data.duplicates import describe_duplicate, find_duplicates
from ..data.overlaps import find_overlaps
from ..data.splits import Split, make_splits
from .loading import LoadedCorpus

Folds = int | Literal["auto", "speakers", "column"]
#: The partition into which the predictions of all folds are pooled.
HELD_OUT = "held-out"
#: A corpus without partitions is cross-validated if it has fewer speakers than this.
_FEW_SPEAKERS = 40
#: `auto` makes a fold of each speaker up to this many, and otherwise `_FOLDS`.
_MOST_ALONE, _FOLDS = 12, 5
_LEAST_GROUPS, _MOST_NAMED = 3, 40


@dataclass(frozen=True)
class CorpusSplits:
    """Recordings in the order of their ids, their splits, and the positions of each reported partition."""

    recordings: list[Recording]
    splits: list[Split]
    reported: dict[str, np.ndarray]
    notes: list[str]
    #: The split of the model that trains on all folds.
    whole: Split | None = None

    @property
    def cross_validated(self) -> bool:
        return len(self.splits) > 1

    def take(self, positions: np.ndarray) -> list[Recording]:
        return [self.recordings[at] for at in positions]

    def partitions(self) -> dict[str, list[Recording]]:
        """The recordings of the fixed split's partitions, or those that the folds are pooled over."""
        first = self.splits[0]
        fixed = {"train": first.train, "dev": first.validation, "test": first.test}
        return {
            name: self.take(own) for name, own in (self.reported if self.cross_validated else fixed).items()
        }

    def speakers(self, positions: np.ndarray) -> list[str]:
        return sorted({recording.speaker for recording in self.take(positions)})

    def speaker_groups(self, positions: np.ndarray) -> list[list[str]]:
        """The groups of two or more speakers who are held out together."""
        members: dict[str, set[str]] = {}
        for recording in self.take(positions):
            members.setdefault(recording.group or recording.speaker, set()).add(recording.speaker)
        return sorted(sorted(own) for own in members.values() if len(own) > 1)

    def speakers_note(self, partition: str) -> str:
        """A sentence that names the speakers who are reported."""
        names = self.speakers(self.reported[partition])
        if len(names) <= _MOST_NAMED:
            return f"Reported speakers: {', '.join(names)}."
        return f"Reported speakers: {len(names):,}, from {names[0]} to {names[-1]}, as listed in plan.json."


def split_corpus(
    source: LoadedCorpus,
    recordings: Sequence[Recording],
    folds: Folds,
    report: Sequence[str],
    always_folds: bool = False,
    validated: bool = False,
) -> CorpusSplits:
    """Split some of the corpus's `recordings`. With `always_folds`, `auto` cross-validates any corpus.

    If `validated`, every split has validation speakers who are not among those that it reports.
    """
    recordings = sorted(recordings, key=lambda recording: recording.id)
    unpartitioned = [each.id for each in recordings if each.partition is None]
    if 0 < len(unpartitioned) < len(recordings):
        raise UserError(f"{source.place}: {unpartitioned[0]} has no partition, and other recordings have one")
    few = len({each.speaker for each in recordings}) < _FEW_SPEAKERS
    asks_for_folds = folds != "auto" or always_folds
    defaults_to_folds = bool(unpartitioned) and few
    cross_validates = asks_for_folds or (defaults_to_folds and set(report) <= {"auto"})
    if not cross_validates:
        found = _fixed(source, recordings, report)
    elif "test" in report:
        remedy = "" if always_folds else ", or leave out `folds`"
        raise UserError(
            f"{source.place}: cross-validation scores every speaker, also those of dev, so it gives no test "
            f"scores. Give --set report=auto{remedy}."
        )
    elif set(report) == {"dev"}:
        # Settings are chosen on these scores, so the test partition takes no part.
        kept = np.setdiff1d(np.arange(len(recordings)), _partitions(source, recordings).test)
        found = _cross_validated(source, [recordings[at] for at in kept], folds, "dev")
    else:
        found = _cross_validated(source, recordings, folds, HELD_OUT)
    if (asks_for_folds or defaults_to_folds) and not always_folds and set(report) == {"dev"}:
        found.notes.append(
            "Report settings that are chosen here with report=test and folds=auto. Cross-validation would "
            "score these speakers again."
        )
    if folds != "column" and recordings[0].attributes.get("fold"):
        found.notes.append("The corpus's own folds are not used. For those, give folds=column.")
    return _with_validation(source, found) if validated else found


def is_rated(recording: Recording) -> bool:
    return any(ratings.mask.any() for ratings in recording.ratings.values())


def _with_validation(source: LoadedCorpus, found: CorpusSplits) -> CorpusSplits:
    """Dev validates unless it is reported. Otherwise a fifth of each split's training groups does."""
    if len(found.splits[0].validation) and "dev" not in found.reported:
        return replace(found, notes=[*found.notes, "The validation speakers are those of dev."])

    def held_out(split: Split) -> Split:
        own = found.take(split.train)
        groups, rated = [each.group for each in own], list(map(is_rated, own))
        inner, *others = make_splits(groups, _FOLDS, scored=rated, alternate=True)
        if not others:
            raise UserError(
                f"{source.place}: tuning and early stopping hold out some training speakers, and a split has "
                "only one with labels"
            )
        return Split(split.train[inner.train], split.train[inner.test], split.test)

    whose = "each fold's" if found.cross_validated else "the"
    return replace(
        found,
        splits=list(map(held_out, found.splits)),
        whole=found.whole and held_out(found.whole),
        notes=[*found.notes, f"The validation speakers are about a fifth of {whose} training speakers."],
    )


def _fixed(source: LoadedCorpus, recordings: list[Recording], report: Sequence[str]) -> CorpusSplits:
    split, notes = _partitions(source, recordings), []
    parts = {"train": split.train, "dev": split.validation, "test": split.test}
    # The corpus has a caution for the speakers that its official split shares. A user's `group` must hold.
    check_groups = not source.corpus.official_split or source.adapter.group is not None
    _refuse_leaks(source, recordings, parts, "partitions", check_groups)
    rated = {name for name, own in parts.items() if any(is_rated(recordings[at]) for at in own)}
    final = "test" if "test" in rated else "dev"
    names = sorted({final if each == "auto" else each for each in report or ["auto"]})
    for name in ("train", *names):
        if name not in rated:
            remedy = "" if name == "train" else ". Give `report` another partition, or `folds` a number"
            raise UserError(f"{source.place}: the {name} partition has no rated recordings{remedy}")
    if recordings[0].partition is None:
        notes.append(
            f"{source.name} has no partitions, so it is split 60/20/20 by speaker, in a fixed order."
        )
    validation = split.validation if "dev" in rated else split.validation[:0]
    reported = {name: parts[name] for name in names}
    return CorpusSplits(
        recordings, [Split(split.train, validation, split.test)], reported, notes + _groups(source)
    )


def _partitions(source: LoadedCorpus, recordings: list[Recording]) -> Split:
    groups = [each.group for each in recordings]
    if recordings[0].partition is not None:
        return make_splits(groups, given=[each.partition for each in recordings])[0]
    _require_groups(source, len(set(groups)), "a corpus without partitions")
    return make_splits(groups)[0]


def _cross_validated(
    source: LoadedCorpus, recordings: list[Recording], folds: Folds, partition: str
) -> CorpusSplits:
    groups, rated = [each.group for each in recordings], list(map(is_rated, recordings))
    given = _own_folds(source, recordings) if folds == "column" else None
    count = len({unit for unit, counts in zip(given or groups, rated, strict=True) if counts})
    _require_groups(source, count, "cross-validation", "folds" if given else "")
    if isinstance(folds, int):
        count = min(count, folds)
    elif folds == "auto" and count > _MOST_ALONE:
        count = _FOLDS
    splits = make_splits(groups, count, given=given, scored=rated)
    parts = {str(number + 1): split.test for number, split in enumerate(splits)}
    parts["none"] = np.setdiff1d(splits[0].train, np.concatenate([split.test for split in splits]))
    _refuse_leaks(source, recordings, parts, "folds")
    whole = Split(np.arange(len(recordings)), np.empty(0, int), np.empty(0, int))
    found = CorpusSplits(recordings, splits, {partition: np.flatnonzero(rated)}, [], whole)
    found.notes.extend([*_fold_notes(found, partition), *_groups(source)])
    return found


def _own_folds(source: LoadedCorpus, recordings: list[Recording]) -> list[str]:
    for recording in recordings:
        if not recording.attributes.get("fold"):
            raise UserError(
                f"{source.place}: `folds: column` needs a fold for {recording.id}, and it has none"
            )
    # So that fold 10 comes after fold 9.
    return [recording.attributes["fold"].casefold().rjust(8) for recording in recordings]


def _require_groups(source: LoadedCorpus, count: int, purpose: str, unit: str = "") -> None:
    if count < _LEAST_GROUPS:
        unit = unit or (f"separate values of {source.adapter.group}" if source.adapter.group else "speakers")
        raise UserError(
            f"{source.place}: {purpose} needs {_LEAST_GROUPS} {unit} with labels, and it has {count}"
        )


def _refuse_leaks(
    source: LoadedCorpus,
    recordings: list[Recording],
    parts: dict[str, np.ndarray],
    kind: str,
    check_groups: bool = True,
) -> None:
    """Refuse a group, or a recording and its copy, in two of the parts."""
    names = {recordings[at].id: name for name, own in parts.items() for at in own}
    first: dict[str, Recording] = {}
    pairs = {}
    for recording in recordings:
        other = first.setdefault(recording.group, recording)
        if check_groups and names[other.id] != names[recording.id]:
            shared = (
                "a speaker" if other.speaker == recording.speaker else f"a group ({source.adapter.group})"
            )
            pairs[other.id] = shared, other, recording
    in_order = [names[each.id] for each in recordings]
    for one, other in find_duplicates(recordings, in_order):
        pairs[one.id] = describe_duplicate(one.speech, other.speech), one, other
    for one, other in find_overlaps(recordings, in_order):
        pairs[one.id] = "a stretch of one file, which `group: file` would keep together,", one, other
    if pairs:
        raise Problems(
            [
                f"{source.place}: {what} is in two {kind}: {names[one.id]} ({one.id}) and {names[other.id]} "
                f"({other.id}). That would flatter the scores."
                for what, one, other in pairs.values()
            ],
            source.corpus,
        )


def _fold_notes(found: CorpusSplits, partition: str) -> Iterator[str]:
    folds = [found.speakers(split.test) for split in found.splits]
    yield (
        f"Cross-validated in {len(folds)} folds. Each recording is predicted by a model that was trained "
        "without its speaker, and each seed's predictions are pooled."
    )
    if partition != HELD_OUT:
        yield "The folds leave out the test partition."
    if max(map(len, folds)) == 1:
        yield "Folds: one for each speaker."
    elif sum(map(len, folds)) <= _MOST_NAMED:
        yield f"Folds: {'; '.join(', '.join(own) for own in folds)}."
    else:
        sizes = sorted({min(map(len, folds)), max(map(len, folds))})
        yield f"Folds: {' to '.join(f'{size:,}' for size in sizes)} speakers each."


def _groups(source: LoadedCorpus) -> list[str]:
    return (
        [f"Recordings with one {source.adapter.group} are held out together."] if source.adapter.group else []
    )

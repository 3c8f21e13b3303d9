"""Splits as data: which recordings train, which validate and which are held out. One function makes all."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.files import digest


@dataclass(frozen=True)
class Split:
    """The positions of three sets of recordings that share no group."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def make_splits(
    groups: Sequence[Any],
    folds: int | None = None,
    *,
    given: Sequence[Hashable] | None = None,
    scored: Sequence[bool] | None = None,
    alternate: bool = False,
) -> list[Split]:
    """Split recordings so that each group, such as a speaker, stays together.

    Args:
        groups: Each recording's group.
        folds: The number of folds, or None for one split of 60, 20 and 20 % in the order of the groups'
            hashes. A fold is a run of groups in their sorted order, and the later folds are the larger.
        given: Each recording's own partition ("train", "dev" or "test") or, with `folds`, its own fold.
        scored: Which recordings have labels. In folds, a group without any only ever trains.
        alternate: Whether the groups are dealt to the folds in turn, and not in runs.

    >>> [split.test.tolist() for split in make_splits(["a", "a", "b", "c"], 2)]
    [[0, 1], [2, 3]]
    """
    if folds is None:
        roles = np.array(_hashed_partitions(groups) if given is None else given, object)
        return [Split(*(np.flatnonzero(roles == name) for name in ("train", "dev", "test")))]
    labelled = np.ones(len(groups), bool) if scored is None else np.array(scored, bool)
    units = groups if given is None else given
    names = sorted({unit for unit, counts in zip(units, labelled, strict=True) if counts})  # type: ignore[type-var]
    count = min(folds, len(names))
    if alternate:
        numbers = np.arange(len(names)) % count
    else:
        sizes = [len(run) for run in np.array_split(np.arange(len(names)), count)]
        numbers = np.repeat(np.arange(count), sizes[::-1])
    number_of = dict(zip(names, numbers, strict=True))
    fold_of, none = np.array([number_of.get(unit, -1) for unit in units]), np.empty(0, int)
    return [
        Split(np.flatnonzero(fold_of != fold), none, np.flatnonzero(fold_of == fold)) for fold in range(count)
    ]


def _hashed_partitions(groups: Sequence[Any]) -> list[str]:
    names = sorted(set(groups), key=digest)
    fifth = max(round(len(names) / 5), 1)
    roles = dict(zip(names, ["test"] * fifth + ["dev"] * fifth, strict=False))
    return [roles.get(group, "train") for group in groups]

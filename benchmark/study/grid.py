"""A grid over settings, from which every study is made.

An axis over a method's setting gives more rows, which compete in one table. An axis over a setting of a
corpus or of the protocol gives *conditions*, each with tables of its own.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from ..base.errors import UserError, unknown
from ..base.files import digest
from ..models.component import ComponentSpec, owners
from ..models.equality import behaviour
from ..models.family import Family
from ..storage.plan_record import FIELDS, MOST_METHODS, STATISTICS, Axes, Value, spelled
from .config import TASK_KEYS, Config

#: The config's keys that an axis can vary.
PROTOCOL = (
    "precision",
    "folds",
    "frame_rate",
    "patience",
    *(key for key, task in TASK_KEYS.items() if key not in task.file_keys),
)
MOST_RUNS = 100_000


@dataclass(frozen=True)
class Axis:
    """`name` takes each of `values` in the methods or corpora `labels`, or else in the config."""

    column: str
    name: str
    values: list[Any]
    kind: str
    labels: list[str]
    place: str


@dataclass(frozen=True)
class Variant:
    """A row of the tables: the method `base` with the values `axes`."""

    choice: ComponentSpec
    base: str
    axes: Axes


@dataclass(frozen=True)
class Condition:
    """One value of each axis that is not a method's."""

    axes: Axes
    config: Config
    corpora: dict[str, ComponentSpec]


@dataclass(frozen=True)
class Grid:
    """`tests` names the corpora on which every model is scored, beside its own."""

    columns: list[str]
    variants: dict[str, Variant]
    conditions: list[Condition]
    tests: list[str]
    #: Those that vary something.
    axes: list[Axis]


def expand(
    config: Config,
    methods: dict[str, ComponentSpec],
    others: dict[str, ComponentSpec],
    corpora: dict[str, ComponentSpec],
    pinned: set[str],
    place: str,
) -> Grid:
    """Expand `config.grid`. `others` are methods that it may name but that do not run.

    The config's `pinned` keys, like a choice's, are not varied.
    """
    grid = dict(config.grid)
    tests = [str(name) for name in grid.pop("test_corpus", [])]
    tests = list(corpora) if tests == ["all"] else tests
    for name in tests:
        if name not in corpora:
            raise UserError(f"{place} test_corpus: {unknown('corpus', name, ['all', *corpora])}")
    found = [_axis(key, grid, others | methods, corpora, f"{place} {key}") for key in grid]
    axes = [axis for axis in found if not (axis.kind == "config" and axis.name in pinned)]
    if math.prod(len(axis.values) for axis in axes) * len(corpora) * config.seeds > MOST_RUNS:
        raise UserError(f"{place}: it has more than {MOST_RUNS:,} runs. Split the study.")

    variants: dict[str, Variant] = {}
    for base, choice in methods.items():
        own = [a for a in axes if a.kind == "method" and base in a.labels and a.name not in choice.pinned]
        for label, variant in _variants(base, choice, own):
            first = variants.setdefault(label, variant)
            if first.choice.cls != variant.choice.cls or digest(first.choice.given) != digest(
                variant.choice.given
            ):
                raise UserError(f"{place}: two methods would be called {label!r}. Give one another name.")
            variants[label] = replace(first, axes=first.axes | variant.axes)
            if len(variants) > MOST_METHODS:
                raise UserError(f"{place}: a table takes at most {MOST_METHODS} methods. Split the study.")
    outer = [
        axis
        for axis in axes
        if axis.kind == "config"
        or (axis.kind == "corpus" and any(axis.name not in corpora[label].pinned for label in axis.labels))
    ]
    conditions = [_condition(config, corpora, cell) for cell in _cells(outer)]
    used = set(conditions[0].axes).union(*(variant.axes for variant in variants.values()))
    axes = [axis for axis in axes if axis.column in used]
    return Grid([axis.column for axis in axes], variants, conditions, tests, axes)


def distinct(grid: Grid, kinds: Collection[tuple[bool, bool]]) -> tuple[Grid, list[str]]:
    """The grid with equal methods once, and notes that say so. An axis without effect is refused.

    `kinds` says for each corpus whether it rates clips, and whether it supplies features.
    """
    keys = {
        label: tuple(behaviour(variant.choice, *kind) for kind in kinds)
        for label, variant in grid.variants.items()
    }
    for axis in grid.axes:
        if axis.kind == "method":
            rows = grid.variants.items()
            refuse_if_idle(axis, [(each.base, each.axes, keys[label]) for label, each in rows])
    first: dict[object, str] = {}
    equals = [(first.setdefault(key, label), label) for label, key in keys.items()]
    notes = [
        f"With these settings {label} is the same method as {kept}, so it is shown and tested once."
        for kept, label in equals
        if kept != label
    ]
    return replace(grid, variants={label: grid.variants[label] for label in first.values()}), notes


def refuse_if_idle(axis: Axis, cells: Iterable[tuple[object, Axes, object]]) -> None:
    """Refuse an axis along which nothing changes. A cell is its series, its values and what comes of them."""
    results: dict[object, list[object]] = defaultdict(list)
    for series, values, result in cells:
        others = frozenset(item for item in values.items() if item[0] != axis.column)
        results[series, others].append(result)
    varied = [each for each in results.values() if len(each) > 1]
    if varied and all(len(set(each)) == 1 for each in varied):
        key = axis.place.rpartition(" ")[2]
        raise UserError(
            f"{axis.place}: has no effect with these methods, settings and data. "
            f"Leave it out, or fix it with --set {key}={_cell(axis.values[0])}."
        )


def _axis(
    key: str,
    grid: Mapping[str, list[Any]],
    methods: dict[str, ComponentSpec],
    corpora: dict[str, ComponentSpec],
    place: str,
) -> Axis:
    label, _, name = key.rpartition(".")
    named, values = corpora | methods, grid[key]
    if not values or len({_cell(value) for value in values}) < len(values):
        raise UserError(f"{place}: give a list of different values, as in [1, 2]")
    # A plugin's setting of the same name must not take over a study. It is reached by the plugin's name.
    if key in PROTOCOL:
        return Axis(key, name, values, "config", [], place)
    if label and label not in named:
        raise UserError(f"{place}: {unknown('method or corpus', label, named)}")
    alone = sum(other.rpartition(".")[2] == name for other in grid) == 1
    if not label and not alone:
        raise UserError(f"{place}: another axis varies {name} too. Name the method or corpus in both.")
    candidates = {label: named[label]} if label else named
    owners(name, list(candidates.values()), place, ["test_corpus", *PROTOCOL])
    labels = [each for each, choice in candidates.items() if choice.has(name)]
    kind, *others = {"method" if each in methods else "corpus" for each in labels}
    if others:
        raise UserError(f"{place}: say whose setting it is, as in {labels[0]}.{name}")
    free = alone and name not in FIELDS and (kind == "method" or name not in STATISTICS)
    return Axis(name if free else f"{label or kind}.{name}", name, values, kind, labels, place)


def _cells(axes: Sequence[Axis]) -> Iterator[list[tuple[Axis, Any]]]:
    return (list(zip(axes, values, strict=True)) for values in product(*(axis.values for axis in axes)))


def _variants(base: str, choice: ComponentSpec, axes: Sequence[Axis]) -> Iterator[tuple[str, Variant]]:
    for cell in _cells(axes):
        varied, label = replace(choice, given=dict(choice.given)), base
        for axis, value in cell:
            varied.offer(axis.name, value, axis.place)
        # Tuning leaves these settings as they are.
        varied.pinned = choice.pinned | {axis.name for axis, _ in cell}
        if issubclass(choice.cls, Family):
            member = varied.build().member()
            given = {k: v for k, v in varied.given.items() if k in member.setting_types()}
            varied = ComponentSpec(member, given, pinned=varied.pinned)
            label = member.name if base == choice.cls.name else f"{base}: {member.name}"
            cell = [(a, v) for a, v in cell if varied.has(a.name) or a.name in choice.cls.own_types()]
        if named := {axis.column: _cell(value) for axis, value in cell if varied.has(axis.name)}:
            label += f" ({spelled(named)})"
        yield label, Variant(varied, base, {axis.column: _cell(value) for axis, value in cell})


def _condition(config: Config, corpora: dict[str, ComponentSpec], cell: list[tuple[Axis, Any]]) -> Condition:
    corpora = {label: replace(choice, given=dict(choice.given)) for label, choice in corpora.items()}
    for axis, value in cell:
        if axis.kind == "config":
            config = config.with_values({axis.name: value}, axis.place)
        for label in axis.labels:
            corpora[label].offer(axis.name, value, axis.place)
    return Condition({axis.column: _cell(value) for axis, value in cell}, config, corpora)


def _cell(value: Any) -> Value:
    """A value as the tables show it."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, int | float | str) else str(value)

"""Figures of a grid: the cross-corpus heat map, the ablation grid, and curves along an axis."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from ....evaluation.scoring import BETTER
from ....reporting import statements
from ....reporting.document import Picture, heading, score_cell
from ....reporting.figures.canvas import Canvas, footer, headline, heat_map, shading, short, wrapped
from ....reporting.figures.styles import MethodStyles
from ....reporting.leaderboard import condition_series, panels_of
from ....reporting.results import Results
from ....storage.plan_record import Flag, Section, Value, spelled
from ..transfer import Matrix, losses, matrices

#: For each of a curve's values on the axis, the section and the method that give its score.
Curve = Mapping[Value, tuple[Section, str]]
_MOST_ROWS, _MOST_COLUMNS = 16, 6


def transfer_maps(results: Results, most: int) -> Iterator[Picture]:
    for matrix in matrices(results)[: most // 2]:
        for metric in headline(results, list(matrix.sections.values())):
            yield from _transfer_map(results, matrix, metric)


def _transfer_map(results: Results, matrix: Matrix, metric: str) -> Iterator[Picture]:
    sections, trains, tests = list(matrix.sections.values()), matrix.corpora(0), matrix.corpora(1)
    columns = [c for _, each in panels_of(results, sections, [metric]) for c in each.values()]
    cast = MethodStyles(
        results, {m for column in columns for m in column.methods} - set(results.record.baselines)
    )
    if not cast.methods or len(trains) > _MOST_COLUMNS:
        return
    across = min(max(10 // len(tests), 1), len(cast.methods))
    down = -(-len(cast.methods) // across)
    height = len(matrix.targets) * down * (0.45 * len(trains) + 0.3) + 0.6
    canvas = Canvas(len(matrix.targets) * down, across, height)
    for target, panels in zip(matrix.targets, canvas.axes.reshape(len(matrix.targets), -1), strict=True):
        values = np.full((len(cast.methods), len(trains), len(tests)), np.nan)
        texts = np.full(values.shape, "", object)
        for (train, test), section in matrix.sections.items():
            column = results.columns(section, target).get(metric)
            lost = losses(results, matrix, section, target, metric)
            for index, method in enumerate(cast.methods):
                at, cell = (index, trains.index(train), tests.index(test)), score_cell(column, method)
                values[at], texts[at] = np.nan if cell.value is None else cell.value, cell.text
                if method in lost and np.isfinite(lost[method].percent):
                    texts[at] += f"\nloss {lost[method].percent:z.0f} %"
        for index, (method, axes) in enumerate(zip(cast.methods, panels, strict=False)):
            heat_map(axes, values[index], texts[index], shading(values.flat, BETTER[metric]))
            axes.set_xticks(np.arange(len(tests)) + 0.5, [wrapped(name, 11) for name in tests])
            names = [wrapped(name, 14) for name in trains] if index % across == 0 else []
            axes.set_yticks(np.arange(len(names)) + 0.5, names)
            axes.set_title(wrapped(f"{target}: {cast.names[method]}", 90 // across))
        for axes in panels[len(cast.methods) :]:
            axes.set_axis_off()
    canvas.figure.supylabel("trained on")
    canvas.figure.suptitle(f"{heading(metric, BETTER[metric])}, by test corpus", size=8)
    caption = (
        f"Mean {metric} over {statements.unit(panels_of(results, sections))}, by training "
        "corpus (rows) and test corpus (columns). Each target has its own colour scale."
        + " The loss is a share of the column's matched score."
        * metric.startswith("ccc")
    )
    place = ", ".join(dict.fromkeys(f"{each.test_corpus} {each.partition}" for each in sections))
    name, title = f"cross-corpus-{metric}-{matrix.title}", f"Cross-corpus {metric}"
    yield canvas.picture(
        name,
        ", ".join(filter(None, [title, matrix.title])),
        caption,
        "Brighter is better.",
        cast.remark,
        footer(results, sections, place),
    )


def method_grid(results: Results, section: Section) -> Iterator[Picture]:
    """The methods that have two or more axes: the last across, and the others down."""
    about = {method: results.record.about[method] for method in results.methods(section)}
    varied = {method: each for method, each in about.items() if len(each.axes) > 1}
    metrics = headline(results, [section])
    if not varied or not metrics:
        return
    *down, last = (axis for axis in results.record.axes if any(axis in each.axes for each in varied.values()))
    several = len({each.base for each in varied.values()}) > 1
    places = {
        method: (
            ", ".join([each.base] * several + [str(v) for axis, v in each.axes.items() if axis != last]),
            str(each.axes.get(last, "")),
        )
        for method, each in varied.items()
    }
    rows, columns = (list(dict.fromkeys(side)) for side in zip(*places.values(), strict=True))
    if len(rows) > _MOST_ROWS or len(columns) * len(metrics) > 2 * _MOST_COLUMNS:
        return
    canvas = Canvas(
        len(section.targets), len(metrics), len(section.targets) * (0.26 * len(rows) + 0.6), sharey=True
    )
    for (target, metric), axes in zip(product(section.targets, metrics), canvas.axes.flat, strict=True):
        values = np.full((len(rows), len(columns)), np.nan)
        texts = np.full(values.shape, "", object)
        for method, (row, across) in places.items():
            at = rows.index(row), columns.index(across)
            cell = score_cell(results.columns(section, target).get(metric), method)
            values[at] = np.nan if cell.value is None else cell.value
            texts[at] = f"{cell.text} {cell.mark}".strip()
        heat_map(axes, values, texts.tolist(), shading(values.flat, BETTER[metric]))
        axes.set_xticks(np.arange(len(columns)) + 0.5, [wrapped(name, 12) for name in columns])
        axes.set_yticks(np.arange(len(rows)) + 0.5, map(short, rows))
        axes.set(title=f"{short(target)}: {heading(metric, BETTER[metric])}")
    for axes in canvas.axes[-1]:
        axes.set_xlabel(short(last))
    canvas.figure.supylabel(wrapped(", ".join(["method"] * several + down), 40))
    caption = (
        f"Means over {statements.unit(panels_of(results, [section]))}, with the table's "
        f"marks, by {' and '.join(down)} (rows) and {last} (columns). Each panel has its own colour scale."
    )
    title = (
        "Ablation grid" if any(each.base == "ablation" for each in varied.values()) else "Grid of settings"
    )
    yield canvas.picture(
        f"grid-{section.title}", title, caption, "Brighter is better.", footer(results, [section])
    )


def method_curves(results: Results, section: Section) -> Iterator[Picture]:
    """A curve for each method that has one axis. It takes the look of its first variant."""
    about = {method: results.record.about[method] for method in results.methods(section)}
    for axis in results.record.axes:
        curves: dict[str, dict[Value, tuple[Section, str]]] = {}
        first: dict[str, str] = {}
        for method, each in about.items():
            if list(each.axes) == [axis]:
                curves.setdefault(first.setdefault(each.base, method), {})[each.axes[axis]] = section, method
        if curves:
            names = {method: base for base, method in first.items()}
            yield from _curves(results, axis, curves, section.title, names)


def condition_curves(results: Results, most: int) -> Iterator[Picture]:
    """A curve for each method along each axis of the conditions, the other axes at their first values."""
    series = [sections for sections in condition_series(results) if sections[0].matched]
    cases = [(sections, axis) for sections in series for axis in sections[0].condition]
    for sections, axis in cases[:most]:
        first = sections[0]
        fixed = {name: value for name, value in first.condition.items() if name != axis}
        along = [section for section in sections if section.condition.items() >= fixed.items()]
        # A flat line over raters who do not exist would say that more of them do not help.
        along = [s for s in along if axis != "raters" or Flag.TOO_FEW_RATERS not in s.flags]
        curves = {m: {s.condition[axis]: (s, m) for s in along} for m in results.methods(*along)}
        place = ", ".join(filter(None, [first.corpora, f"{first.partition} partition", spelled(fixed)]))
        if len(along) > 1:
            yield from _curves(results, axis, curves, place, {})


def _curves(
    results: Results, axis: str, curves: Mapping[str, Curve], place: str, names: Mapping[str, str]
) -> Iterator[Picture]:
    sections = list(
        {section.place: section for own in curves.values() for section, _ in own.values()}.values()
    )
    metrics, cast, targets = headline(results, sections), MethodStyles(results, curves), sections[0].targets
    if not metrics:
        return
    values = _ordered([value for own in curves.values() for value in own])
    numbers = sum(not isinstance(value, str) for value in values)
    canvas = Canvas(len(targets), len(metrics), 1.6 * len(targets) + 0.3, sharex=True)
    for (target, metric), axes in zip(product(targets, metrics), canvas.axes.flat, strict=True):
        for index, method in enumerate(cast.methods):
            points = [
                (values.index(value), each.mean, np.nan_to_num(each.margin))
                for value, (section, label) in curves[method].items()
                if (column := results.columns(section, target).get(metric))
                and (each := column.standings.get(label))
            ]
            if points:
                at, means, margins = np.array(sorted(points)).T
                # Side by side, so that no interval hides another.
                at += 0.25 * (index - (len(cast.methods) - 1) / 2) / len(cast.methods)
                axes.errorbar(at, means, margins, elinewidth=0.7, **cast.point(method))
                joined = at < numbers - 0.5
                axes.plot(at[joined], means[joined], **cast.line(method))
        step = -(-len(values) // 7)
        axes.set_xticks(range(0, len(values), step), [wrapped(str(value), 9) for value in values[::step]])
        axes.set_title(f"{short(target)}: {heading(metric, BETTER[metric])}")
        axes.grid(axis="y")
    for axes in canvas.axes[-1]:
        axes.set_xlabel(short(axis))
    canvas.legend({short(names[m]) if names else name: cast.line(m) for m, name in cast.names.items()})
    caption = f"{statements.intervals(panels_of(results, sections))} The values of {axis} are evenly spaced."
    yield canvas.picture(
        f"{axis}-{place}",
        f"Scores by {axis}",
        caption,
        "" if names else cast.remark,
        footer(results, sections, place),
    )


def _ordered(values: Sequence[Value]) -> list[Value]:
    """Numbers rising, then the others as they were given."""
    return sorted(dict.fromkeys(values), key=lambda value: np.inf if isinstance(value, str) else value)

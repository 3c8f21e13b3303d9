"""The leaderboard of each reported partition, and the table that sets a grid's conditions side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..base.progress import plural
from ..storage.plan_record import Section, spelled
from . import convergence, statements
from .document import Cell, Panel, Table, heading, number, score_cell
from .results import Results

_MOST_CONDITIONS = 8
#: Leads from a metric's heading to the note that cautions against it.
_CAUTION = "†"


def leaderboard(results: Results, section: Section) -> Table:
    """Every method by every metric, with a panel for each target."""
    panels = []
    for target in section.targets:
        best = section.best.get(target) if results.rules_of(section).cells == "seeds" else None
        blanks = [Cell("")] * len(method_axes(results, [section]))
        footer = (
            [[Cell("(best possible)"), *blanks, *(number(best.get(m)) for m in results.better)]]
            if best
            else []
        )
        leaders = statements.leaders(results.columns(section, target))
        panels.append(Panel(target, _rows(results, section, target, [section]), footer, leaders))
    notes = [*mark_notes(results, [section]), *statements.experiment(results, [section])]
    if any(cell.text == "-" for panel in panels for row in panel.rows for cell in row):
        notes.append(
            "A dash means that the method does not predict what the metric needs, or too few raters."
        )
    if any(panel.footer for panel in panels):
        notes.append(
            "The best possible score knows all but the raters' noise, and is chosen for each metric."
        )
    labels = ["method", *method_axes(results, [section])]
    return Table(
        f"leaderboard-{section.title}",
        f"Scores on {section.title}",
        labels + metric_heads(results, [section]),
        panels,
        notes,
        len(labels),
    )


def across_conditions(results: Results) -> Iterator[Table]:
    """For each corpus and partition, one table of all conditions. A mark compares methods within one."""
    for sections in condition_series(results):
        first, axes = sections[0], list(sections[0].condition)
        panels = [
            Panel(
                target,
                [
                    [*(Cell(str(value)) for value in section.condition.values()), *row]
                    for section in sections
                    for row in _rows(results, section, target, sections)
                ],
            )
            for target in first.targets
        ]
        described = sections if len(sections) <= _MOST_CONDITIONS else [first, sections[-1]]
        notes = [
            f"Marks compare the methods at equal {' and '.join(axes)}.",
            *mark_notes(results, sections),
            *statements.experiment(results, described, lambda section: spelled(section.condition)),
        ]
        labels = [*axes, "method", *method_axes(results, sections)]
        title = f"{first.corpora}, {first.partition} partition, by {' and '.join(axes)}"
        yield Table(
            f"conditions-{title}",
            f"Scores on {title}",
            labels + metric_heads(results, sections),
            panels,
            notes,
            len(labels),
        )


def condition_series(results: Results) -> list[list[Section]]:
    """The groups of two or more sections that differ only in their condition."""
    series = defaultdict(list)
    for section in results.record.sections:
        series[section.place[:3], tuple(section.condition)].append(section)
    return [sections for sections in series.values() if len(sections) > 1]


def method_axes(results: Results, sections: Sequence[Section]) -> list[str]:
    """The axes that need a column, because the methods' names do not spell them out."""
    about, methods = results.record.about, results.methods(*sections)
    return [
        axis
        for axis in results.record.axes
        if any(axis in about[m].axes and f"{axis}=" not in m for m in methods)
    ]


def panels_of(
    results: Results, sections: Sequence[Section], metrics: Sequence[str] = ()
) -> statements.Panels:
    """The columns of some sections, all of them or those of `metrics`."""
    panels = []
    for section in sections:
        detail = "" if len(sections) == 1 else spelled(section.condition) or section.corpora
        for target in section.targets:
            columns = {
                m: c for m, c in results.columns(section, target).items() if m in metrics or not metrics
            }
            panels.append((f"{target}, {detail}" if detail else target, columns))
    return panels


def mark_notes(results: Results, sections: Sequence[Section], metrics: Sequence[str] = ()) -> list[str]:
    """The notes on the cells and marks of `panels_of`."""
    panels = panels_of(results, sections, metrics)
    notes = [
        f"{_CAUTION} {text}"
        for metric, text in results.task.metric_cautions(sections)
        if metric in metrics or not metrics
    ]
    notes += convergence.notes(results, sections)
    notes += statements.statistics(panels, results.record.baselines)
    if any(section.groups and results.rules_of(section).over == "both" for section in sections):
        notes.append("Speakers who are held out together, such as those of one session, count as one.")
    for metric in results.record.metrics:
        methods = {m for section in sections for m in results.unscored.get((section.place, metric), ())}
        if methods and (metric in metrics or not metrics):
            notes.append(
                f"Runs of {statements.listed(sorted(methods))} were added without the plugin of {metric}, "
                "and get no marks on it. To score them, run lubench report with --plugin."
            )
    return notes


def method_cells(results: Results, section: Section) -> dict[str, Cell]:
    """Each method's name, with its number of seeds where that is not the usual one, and any flags."""
    entries = results.entries(section)
    planned = Counter(entry.method for entry in entries)
    ended = Counter((entry.method, entry.status) for entry in entries)
    cells, symbols = {}, convergence.symbols(results, section)
    for method in results.methods(section):
        done = ended[method, "finished"]
        if not done:
            remark = " (failed)" if ended[method, "failed"] else " (declined)"
        elif done < planned[method]:
            remark = f" ({done} of {planned[method]} seeds)"
        else:
            remark = f" ({plural(done, 'seed')})" if len(set(planned.values())) > 1 else ""
        if method in symbols:
            remark += f" {symbols[method]}"
        cells[method] = Cell(method + remark, method=method)
    return cells


def _rows(results: Results, section: Section, target: str, beside: Sequence[Section]) -> list[list[Cell]]:
    columns, axes = results.columns(section, target), method_axes(results, beside)
    return [
        [
            name,
            *(Cell(str(results.record.about[method].axes.get(axis, ""))) for axis in axes),
            *(score_cell(columns.get(metric), method) for metric in results.better),
        ]
        for method, name in method_cells(results, section).items()
    ]


def metric_heads(results: Results, sections: Sequence[Section]) -> list[str]:
    return [metric_head(results, sections, metric) for metric in results.better]


def metric_head(results: Results, sections: Sequence[Section], metric: str) -> str:
    """A metric's heading, marked if `mark_notes` cautions against it."""
    head = heading(metric, results.better[metric])
    return f"{head} {_CAUTION}" if metric in dict(results.task.metric_cautions(sections)) else head

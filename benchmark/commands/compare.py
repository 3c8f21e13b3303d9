"""`lubench compare`: the leaderboard's tests and tables, for scores that were made anywhere."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..base.errors import UserError, unknown
from ..base.files import check_outputs, write_atomically
from ..base.progress import print_result
from ..base.tables import Sheet, csv_text, one_spelling
from ..evaluation.directions import directions
from ..evaluation.jackknife import Jackknife
from ..evaluation.score_checks import refuse_other_units, refuse_remarks, refuse_summaries
from ..evaluation.standings import TEST_FIELDS, Column, Rules, stacked
from ..reporting import statements
from ..reporting.document import Cell, Document, Panel, Table, heading, named, score_cell
from ..reporting.latex import as_latex
from ..reporting.markdown import as_markdown, for_terminal
from ..storage.plan_record import MOST_METHODS
from .arguments import Place, several

_REQUIRED = ["method", "seed", "metric", "value"]

_BASELINES = ("constant", "histogram", "always")


@dataclass(frozen=True)
class Comparison:
    """The content of `significance.csv`, and the tables."""

    tests: pd.DataFrame
    document: Document


def compare(
    scores: Place | pd.DataFrame,
    *,
    correction: str = "holm",
    over: str = "auto",
    better: Mapping[str, str | float] | None = None,
    ignore: Sequence[str] = (),
    anchors: Sequence[str] | None = None,
    out: Place | Sequence[Place] = (),
    ask: Callable[[str], str] | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Test the scores in a CSV file or a DataFrame, and return a row for each ordered pair of methods.

    With a column of five speakers or more, the tests are by default `over` "both" seeds and speakers.
    `better` maps a metric to "higher", "lower" or the value to be nearest to, and `ask` is called for any
    other that is not known. Each `out` file gets the tests (.csv) or the tables (.md, .tex, .html).
    """
    rules = Rules(over, correction)
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(scores, pd.DataFrame):
            write_atomically(path := Path(folder, "scores.csv"), csv_text(scores))
        else:
            path = Path(scores).expanduser()
        files = check_outputs(several(out), _WRITERS, [path])
        named = None if anchors is None else several(anchors)
        comparison = compare_file(path, rules, better or {}, several(ignore), named, ask)
    for file in files:
        write_atomically(file, _WRITERS[file.suffix.lower()](comparison))
    if not quiet:
        print_result(for_terminal(comparison.document))
    return comparison.tests


def _html(comparison: Comparison) -> str:
    from ..reporting.html import as_html

    return as_html(comparison.document)


_WRITERS: dict[str, Callable[[Comparison], str]] = {
    ".csv": lambda comparison: csv_text(comparison.tests),
    ".md": lambda comparison: as_markdown(comparison.document),
    ".tex": lambda comparison: as_latex(comparison.document.tables),
    ".html": _html,
}


def compare_file(
    path: Path,
    rules: Rules,
    better: Mapping[str, str | float],
    ignore: Sequence[str],
    baselines: Sequence[str] | None,
    ask: Callable[[str], str] | None = None,
) -> Comparison:
    """Compare the methods within each group of the file's other columns."""
    required = [*_REQUIRED, "speaker"] if rules.over in ("both", "speakers") else _REQUIRED
    sheet, ignore = Sheet.read(path, required, None, ["value"]), [name.strip().lower() for name in ignore]
    has_speakers = sheet.filled.get("speaker") and "speaker" not in ignore
    rules = rules.given(one_spelling(sheet.text["speaker"]).nunique() if has_speakers else 0)
    unit = "seed" if rules.over == "seeds" else "speaker"
    rows, groups, repeats = _rows(sheet, unit, ignore)
    methods = rows["method"].unique().tolist()
    baselines = _baselines(baselines, methods)
    ways = directions(rows["metric"].unique().tolist(), better, ask, str(path))
    for keys, column in _groups(rows, [*groups, "metric"]):
        refuse_other_units(sheet, column, keys["metric"], ways[keys["metric"]])
    source = f"The scores are from {path.name}. lubench knows neither their data, selection rule nor budget."
    notes = [source]
    if rules.over == "both":
        notes.append("A seed's score is the mean of its speakers' scores.")
    if repeats:
        notes.append(f"Rows that repeat another count once: {repeats:,}.")

    if (
        groups
        and unit == "seed"
        and not rows.duplicated([*groups, "method", "metric"]).any()
        and rows["seed"].nunique() > 1
    ):
        notes.append(
            f"No group has two seeds. If one of {', '.join(groups)} only describes a run, give --ignore."
        )

    # Targets share a table, as in a leaderboard.
    outer = [name for name in groups if name != "target"]
    tables, tests = [], []
    by_title: dict[str, dict[str, Column]] = {}
    for keys, table in _groups(rows, outer):
        panels = {}
        for inner, panel in _groups(table, [name for name in groups if name == "target"]):
            columns = {
                str(metric): _column(own, str(metric), ways[metric], rules, baselines)
                for metric, own in panel.groupby("metric", sort=False, observed=True)
            }
            panels[inner.get("target", "")] = columns
            tests += [
                keys | inner | {"metric": metric} | column.tests() for metric, column in columns.items()
            ]
        title = ", ".join(f"{name}={value}" for name, value in keys.items() if value) or path.stem
        tables.append(_table(title, panels, rules, baselines, notes))
        by_title |= {f"{title}: {target}" if target else title: each for target, each in panels.items()}
    document = Document(f"Comparison: {path.name}", "", "", list(named(tables)), by_title, methods)
    return Comparison(stacked(tests, [*groups, "metric", *TEST_FIELDS]), document)


def _column(
    rows: pd.DataFrame, metric: str, better: str | float, rules: Rules, baselines: list[str]
) -> Column:
    if rules.over != "both":
        unit = "seed" if rules.over == "seeds" else "speaker"
        return Column(rows[["method", unit, "value"]].itertuples(False), better, rules, baselines, (), metric)
    speaker, speakers = pd.factorize(rows["speaker"])
    run, runs = pd.MultiIndex.from_frame(rows[["method", "seed"]]).factorize()
    values, has = np.zeros((len(runs), len(speakers))), np.zeros((len(runs), len(speakers)), bool)
    values[run, speaker], has[run, speaker] = rows["value"], True
    scores, jackknives = [], defaultdict(list)
    for (method, seed), own, scored in zip(runs, values, has, strict=True):
        scores.append((method, seed, float(own[scored].mean())))
        jackknives[method].append(Jackknife.of_average(own, scored))
    return Column(scores, better, rules, baselines, (), metric, jackknives)


def _rows(sheet: Sheet, unit: str, ignore: list[str]) -> tuple[pd.DataFrame, list[str], int]:
    """One row for each score, the columns that group them, and the number of repeated rows."""
    others = [name for name in sheet.filled if name not in (*_REQUIRED, unit)]
    for name in ignore:
        if name not in others:
            raise UserError(f"--ignore: {unknown('grouping column', name, others)}")
    groups = [name for name in others if sheet.filled[name] and name not in ignore and name[0] != "_"]
    if clash := [name for name in groups if name in TEST_FIELDS]:
        raise UserError(
            f"{sheet.path}: the results have a column {clash[0]!r} too. Rename it, or give --ignore."
        )
    keys = list(dict.fromkeys([*groups, "method", "seed", unit, "metric"]))
    for name in ("method", "seed", unit, "metric"):
        sheet.refuse_empty(name)
    rows = pd.DataFrame({name: one_spelling(sheet.text[name], name == "seed") for name in keys})
    rows["value"] = sheet.numbers("value")
    refuse_summaries(sheet, rows, groups, unit)
    refuse_remarks(sheet, rows, groups)
    repeated = rows.duplicated()
    cause = (
        "differs from an earlier row with the same "
        + ", ".join(keys)
        + ". Add a column that tells them apart"
    )
    sheet.refuse(rows.duplicated(keys) & ~repeated, "value", cause)
    rows = rows[~repeated]
    most = rows.groupby([*groups, "metric"], observed=True)["method"].nunique().max()
    if most > MOST_METHODS:
        raise UserError(
            f"{sheet.path}: {most:,} methods in one table, which takes {MOST_METHODS}. Group them."
        )
    if most < 2 <= rows["method"].nunique() and groups:
        spans = rows.groupby("method", observed=True)[groups].nunique().max()
        likely = [n for n in groups if rows[n].nunique() > spans[n]]
        raise UserError(
            f"{sheet.path}: grouped by {', '.join(groups)}, no two methods meet. For each column that only "
            f"describes a method or a run, give --ignore COLUMN: perhaps {', '.join(likely or groups)}."
        )
    return rows, groups, int(repeated.sum())


def _baselines(given: Sequence[str] | None, methods: list[str]) -> list[str]:
    names = {method.casefold(): method for method in methods}
    for name in given or ():
        if name and name.casefold() not in names:
            raise UserError(f"--anchor: {unknown('method', name, methods)}")
    return [names[n.casefold()] for n in (_BASELINES if given is None else given) if n.casefold() in names]


def _groups(rows: pd.DataFrame, names: list[str]) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    for values, group in rows.groupby(names, sort=False, observed=True) if names else [((), rows)]:
        yield dict(zip(names, values, strict=True)), group


def _table(
    title: str, panels: dict[str, dict[str, Column]], rules: Rules, baselines: list[str], notes: list[str]
) -> Table:
    ways = {metric: column.better for each in panels.values() for metric, column in each.items()}
    decimals = {metric: _decimals([c[metric] for c in panels.values() if metric in c]) for metric in ways}
    made = []
    for target, columns in panels.items():
        rows = []
        for method in dict.fromkeys(method for column in columns.values() for method in column.methods):
            sizes = sorted({c.standings[method].n for c in columns.values() if method in c.standings})
            count = Cell(" to ".join(map(str, sorted({sizes[0], sizes[-1]}))), sizes[0])
            cells = (score_cell(columns.get(metric), method, decimals[metric]) for metric in ways)
            rows.append([Cell(method, method=method), count, *cells])
        made.append(Panel(target, rows, leaders=statements.leaders(columns)))
    if len({s.n for each in panels.values() for c in each.values() for s in c.standings.values()}) > 1:
        notes = [
            f"Some methods have fewer {rules.cells}. If runs failed, those that are left may flatter them.",
            *notes,
        ]
    columns_of = (column for each in panels.values() for column in each.values())
    if any(
        len({(each.jackknife.sizes > 0).tobytes() for each in c.samples.values()}) > 1 for c in columns_of
    ):
        notes = ["The methods are not all scored on the same speakers, which may flatter some.", *notes]
    notes = [*statements.statistics(list(panels.items()), baselines), *notes]
    return Table(title, title, ["method", "n", *map(heading, ways, ways.values(), strict=True)], made, notes)


def _decimals(columns: list[Column]) -> int:
    """Three, or enough for three digits of the scores and two of the distance from best to worst."""
    means = [s.mean for column in columns for s in column.standings.values() if math.isfinite(s.mean)] or [0]
    size, gap = max(map(abs, means)), max(means) - min(means)
    needs = [
        1 - math.floor(math.log10(value)) for value in (size / 10, gap) if 1e-9 * size < value < math.inf
    ]
    return min(max([3, *needs]), 12)

"""The leaderboard as Markdown, laid out so that it also reads well in a terminal."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd
from tabulate import tabulate

from lubench.record import Entry, Record, Section
from lubench.significance import ALPHA, BETTER, marks

_SECTION_KEYS = ("train_corpus", "test_corpus", "partition")
_ARROWS: dict[str | float, str] = {"greater": "↑", "less": "↓"}


def leaderboard(record: Record, scores: pd.DataFrame, tests: pd.DataFrame, width: int | None = None) -> str:
    """A table for each reported partition and target, with all that a reader needs to interpret it.

    A table wider than `width` characters is split.
    """
    blocks = [f"# Leaderboard: {escape(record.name)}", escape(record.description)]
    for section in record.sections:
        place = {key: getattr(section, key) for key in _SECTION_KEYS}
        entries = [e for e in record.entries if all(getattr(e, key) == value for key, value in place.items())]
        blocks.append(f"## {escape(section.test_corpus)}, {section.partition} partition")
        for target in section.targets:
            chosen = (_where(table, **place, target=target) for table in (scores, tests))
            blocks += [
                f"### {escape(target)}",
                *_fit(_rows(record, section, target, entries, *chosen), width),
            ]
        notes = [*section.notes, *_run_notes(entries), *_untested_notes(record, _where(tests, **place))]
        if section.best:
            notes.append(
                "The best possible score knows all but the raters' noise, and is chosen for each metric."
            )
        blocks.append(_bullets(map(escape, notes)))
    blocks += ["## How to read the tables", _bullets(_method_notes(record))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape(text: str) -> str:
    """`text` as one line that Markdown shows literally. An underscore inside a word needs no escape."""
    return re.sub(r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def _rows(
    record: Record,
    section: Section,
    target: str,
    entries: list[Entry],
    scores: pd.DataFrame,
    tests: pd.DataFrame,
) -> list[list[str]]:
    failed = {entry.method for entry in entries if entry.status == "failed"}
    stars = {m: marks(_where(tests, metric=m), set(record.anchors), failed) for m in BETTER}
    values = {key: group["value"].to_numpy() for key, group in scores.groupby(["method", "metric"])}
    rows = []
    for method in record.methods:
        done = sum(entry.method == method and entry.status == "finished" for entry in entries)
        remark = "" if done == record.seeds else f" ({done} of {record.seeds} seeds)"
        remark = remark if done else " (failed)" if method in failed else " (declined)"
        cells = [_cell(values.get((method, metric)), stars[metric].get(method, "")) for metric in BETTER]
        rows.append([escape(method) + remark, *cells])
    if best := section.best.get(target):
        rows.append(["(best possible)", *(_cell(np.array([best[m]]) if m in best else None) for m in BETTER)])
    headers = ["method", *(f"{m} {_ARROWS.get(better, f'→ {better}')}" for m, better in BETTER.items())]
    return [headers, *rows]


def _fit(rows: list[list[str]], width: int | None) -> list[str]:
    """The table, or as many tables as `width` needs, each with the first column."""
    for end in range(len(rows[0]), 1, -1):
        table = tabulate([row[:end] for row in rows], "firstrow", "github", disable_numparse=True)
        if width is None or table.index("\n") <= width:
            break
    rest = [[row[0], *row[end:]] for row in rows]
    return [table, *(_fit(rest, width) if end < len(rows[0]) else [])]


def _cell(values: np.ndarray | None, mark: str = "") -> str:
    if values is None:
        return "-"
    if not np.isfinite(values).all():
        return "undefined"
    deviation = f" ± {values.std(ddof=1):.3f}" if len(values) > 1 else ""
    return f"{values.mean():z.3f}{deviation} {mark}".strip()


def _run_notes(entries: list[Entry]) -> list[str]:
    seeds = defaultdict(list)
    for entry in entries:
        if entry.status != "finished":
            seeds[entry.method, entry.status, entry.reason].append(str(entry.seed))
    return [
        f"{method} {status} (seed {', '.join(numbers)}): {reason}"
        for (method, status, reason), numbers in seeds.items()
    ]


def _untested_notes(record: Record, tests: pd.DataFrame) -> list[str]:
    ranked = tests[~tests["method_a"].isin(record.anchors) & ~tests["method_b"].isin(record.anchors)]
    return [
        f"Some pairs among {', '.join(group['method_a'].unique())} have no test, and so no mark: "
        f"{test.removeprefix('none: ')}."
        for test, group in ranked[ranked["p"].isna()].groupby("test")
    ]


def _method_notes(record: Record) -> list[str]:
    notes = [
        f"Cells are the mean ± standard deviation over seeds (n = {record.seeds}). A dash means that the "
        "method does not predict what the metric needs, or that there are too few raters.",
        "`**` is better than all other methods in its column, `*` better than some: one-tailed Welch "
        f"t-tests over seeds at {ALPHA}, with Holm's correction over the column's ordered pairs. Seeds show "
        "how training varies, not how speakers do. coverage_90 is tested by each seed's distance from 0.9. A "
        "method with a failed run gets no marks.",
        "Selection: the model at the end of training. No reported label reaches a method.",
    ]
    if record.anchors:
        notes.append(f"Anchors stay out of the marks: {escape(', '.join(record.anchors))}.")
    # Settings are grouped by the methods that share them.
    users, shared = defaultdict(list), defaultdict(list)
    for method, settings in record.methods.items():
        for name, value in settings.items():
            users[f"{name} {', '.join(map(str, value)) if isinstance(value, list) else value}"].append(method)
    for setting, methods in users.items():
        shared[", ".join(methods)].append(setting)
    return notes + [
        escape(f"Not at the defaults, for {who}: {'; '.join(what)}.") for who, what in shared.items()
    ]


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _where(table: pd.DataFrame, **values: str) -> pd.DataFrame:
    return table[np.logical_and.reduce([table[key] == value for key, value in values.items()])]

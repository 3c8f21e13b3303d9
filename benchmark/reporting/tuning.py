"""The tuning trials of a plan, as trials.csv and as a table of what each search cost and chose."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from ..storage.plan_record import ALL_FOLDS, Trial, spelled
from . import statements
from .document import Cell, Panel, Table, digits, heading, number
from .results import Results

_FIELDS = ("method", "fold", "trial", "metric", "value", "chosen", "epochs", "seconds", "run")


def trials_csv(results: Results) -> pd.DataFrame:
    """A row for each trial. A setting whose name is taken, such as `epochs`, is called `settings.epochs`."""
    rows, taken = [], {"train_corpus", *_FIELDS, *results.conditions}
    for trial in results.record.trials:
        row = {"train_corpus": trial.train_corpus} | {
            axis: trial.condition.get(axis) for axis in results.conditions
        }
        row |= {name: getattr(trial, name) for name in _FIELDS}
        for name, value in trial.settings.items():
            row[f"settings.{name}" if name in taken else name] = _as_text(value)
        rows.append(row)
    # As objects, whole numbers stay whole in a column that some methods leave empty.
    return pd.DataFrame(rows, dtype=object).astype({"value": float} if rows else {})


def by_study(trials: Iterable[Trial]) -> dict[str, dict[str, list[Trial]]]:
    """By corpus and condition, and then by method. The trials for a model that is not scored are left out."""
    found: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in (each for each in trials if each.fold != ALL_FOLDS):
        found[", ".join(filter(None, [trial.train_corpus, spelled(trial.condition)]))][trial.method].append(
            trial
        )
    return found


def tuning_tables(results: Results) -> Iterator[Table]:
    record = results.record
    panels = [
        Panel(title, [_row(results, method, own[method]) for method in record.methods if method in own])
        for title, own in by_study(record.trials).items()
    ]
    if not panels:
        return
    notes = [
        "The score is the chosen trial's on the validation speakers, averaged over the targets and any "
        "folds. As the best of several it is optimistic. The seconds are those of all trials, and a method "
        "that is built on another shares that one's trials."
    ]
    spaces = statements.grouped(
        (f"{name}: {values}", method)
        for method in record.methods
        for name, values in record.about[method].search_space.items()
    )
    notes += [
        f"Searched for {statements.listed(methods)}: {space}." for space, methods in _joined(spaces).items()
    ]
    notes += [f"{stamp}."] if (stamp := statements.stamp(results, record.sections)) else []
    header = ["method", "chosen", "by", "score", "trials", "diverged", "seconds"]
    yield Table("tuning", "Tuning", header, panels, notes, labels=3)


def _joined(spaces: dict[str, list[str]]) -> dict[str, tuple[str, ...]]:
    """The ranges that the same methods have, as one text."""
    alike = statements.grouped((tuple(methods), space) for space, methods in spaces.items())
    return {"; ".join(own): methods for methods, own in alike.items()}


def _row(results: Results, method: str, trials: list[Trial]) -> list[Cell]:
    chosen = [trial for trial in trials if trial.chosen]
    choices = {", ".join(f"{k}={_as_text(v)}" for k, v in trial.settings.items()) for trial in chosen}
    values = [trial.value for trial in chosen if trial.value is not None]
    metric, seconds = trials[0].metric, sum(trial.seconds for trial in trials)
    diverged = sum(trial.value is None for trial in trials)
    return [
        Cell(method, method=method),
        Cell("for each fold, as in trials.csv" if len(choices) > 1 else "".join(choices) or "nothing"),
        Cell(heading(metric, results.better[metric]) if metric in results.better else metric),
        number(sum(values) / len(values) if values else None),
        Cell(str(len(trials)), len(trials)),
        Cell(str(diverged), diverged),
        Cell(digits(seconds, 1), seconds),
    ]


def _as_text(value: Any) -> Any:
    """A list, a truth value or None as a config would give it."""
    return json.dumps(value) if value is None or isinstance(value, list | dict | bool) else value

"""How the runs were made: the time that each method took, and the settings that are not the defaults."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from . import statements
from .document import Cell, Panel, Table, digits
from .results import Results


@dataclass
class Timing:
    """The training seconds of a method's runs, and what they ran on."""

    seconds: list[float] = field(default_factory=list)
    hardware: set[str] = field(default_factory=set)


#: By training corpus and method.
Times = dict[str, dict[str, Timing]]


def time_note(results: Results) -> str:
    folds = " A seed's folds are added up." if any(entry.folds for entry in results.record.entries) else ""
    return (
        f"Wall-clock seconds of training, {results.task.timed}.{folds} They depend on the machine and its "
        "load, and are not tested."
    )


def timings(results: Results) -> Times:
    found: Times = defaultdict(lambda: defaultdict(Timing))
    runs = ((e.train_corpus, e.method, e.run) for e in results.record.entries if e.status == "finished")
    for corpus, method, folder in dict.fromkeys(runs):
        if results.store.has(name := f"{folder}/run.json"):
            run, timing = results.store.read_json(name), found[corpus][method]
            timing.seconds.append(run["training_seconds"])
            timing.hardware.add(f"{run['setup']['device']}, {run['precision']}, threads: {run['threads']}")
    return {corpus: dict(methods) for corpus, methods in found.items()}


def run_tables(results: Results, times: Times) -> Iterator[Table]:
    record = results.record
    panels = [
        Panel(corpus, [_time_row(results, method, own[method]) for method in record.methods if method in own])
        for corpus, own in times.items()
    ]
    if panels:
        notes = [f"{time_note(results)} Cells are the mean ± standard deviation over the runs."]
        notes += [f"{stamp}."] if (stamp := statements.stamp(results, record.sections)) else []
        header = ["method", "on", "budget", "runs", "seconds"]
        yield Table("time", "Training time", header, panels, notes, labels=3)
    # A grid's values are in the methods' names, so a method's variants are listed as one.
    about = record.about
    users = statements.grouped(
        (
            (name, ", ".join(map(str, value)) if isinstance(value, list) else str(value)),
            _base(results, method),
        )
        for method, settings in record.methods.items()
        for name, value in settings.items()
        if not any(axis.rpartition(".")[2] == name for axis in about[method].axes)
    )
    if rows := [
        [Cell(name), Cell(value), Cell(statements.listed(who))] for (name, value), who in users.items()
    ]:
        title, varied = "Settings that are not the defaults", any(each.axes for each in about.values())
        notes = ["A setting holds for those of a method's variants that have it."] * varied
        yield Table("settings", title, ["setting", "value", "methods"], [Panel("", rows)], notes, labels=3)


def _base(results: Results, method: str) -> str:
    about = results.record.about[method]
    return about.base if about.axes else method


def _time_row(results: Results, method: str, timing: Timing) -> list[Cell]:
    runs, mean = len(timing.seconds), float(np.mean(timing.seconds))
    deviation = digits(float(np.std(timing.seconds, ddof=1)), 1) if runs > 1 else ""
    labels = Cell(method, method=method), Cell("; ".join(sorted(timing.hardware)))
    return [
        *labels,
        Cell(results.record.about[method].budget),
        Cell(str(runs), runs),
        Cell(digits(mean, 1), mean, deviation),
    ]

"""From a seed's runs to its entries in the plan. The predictions of folds are pooled into one file."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..base.files import digest
from ..data.partition import Partition
from ..models.prediction import Prediction
from ..storage.plan_record import Entry
from ..storage.store import Store
from ..study.run import Run, SeedRuns
from .execution import Outcome


def entries_of(seed: SeedRuns, outcomes: Mapping[str, Outcome], store: Store) -> list[Entry]:
    """One for each section. `outcomes` has those of its runs that did not finish, by their folders."""
    first, folded = seed.runs[0], len(seed.runs) > 1
    unfinished = [run for run in seed.runs if run.folder in outcomes]
    # Scores on some of the folds would not compare with the other methods'.
    culprit = min(unfinished, key=lambda run: outcomes[run.folder].status != "failed", default=None)
    outcome = outcomes[culprit.folder] if culprit else Outcome("finished")
    shown = culprit or (_pooled_run(seed, store) if folded else first)
    entries = []
    for number, (section, labels) in enumerate(seed.sections):
        if folded and not culprit:
            predictions = _pooled_predictions(seed, number, shown.folder, store)
        else:
            predictions = shown.predictions(shown.data.evaluated[number])
        entries.append(
            Entry(
                section.train_corpus,
                section.test_corpus,
                section.partition,
                first.label,
                first.setup.seed,
                outcome.status,
                f"{culprit.fold}: {outcome.reason}" if culprit and folded else outcome.reason,
                shown.folder,
                predictions,
                store.write_truth(f"{section.test_corpus}-{section.partition}", labels),
                condition=section.condition,
                task=first.choice.cls.task,
                folds=[run.folder for run in seed.runs] if folded else [],
                refit=seed.refit.folder if seed.refit and seed.refit.folder not in outcomes else "",
            )
        )
    return entries


def _pooled_run(seed: SeedRuns, store: Store) -> Run:
    """A stand-in whose folder sums up the folds: their time, their mean curves and all their choices."""
    records = [store.read_json(run.record) for run in seed.runs]
    pooled = replace(seed.runs[0], fold="", key=digest([run.key for run in seed.runs]))
    record = records[0] | {
        "key": pooled.key,
        # What differs, such as a label delay or a tuned setting, is in each fold's own record.
        "corpus": _shared([each["corpus"] for each in records]),
        "settings": _shared([each["settings"] for each in records]),
        "epochs": sum(each["epochs"] or 0 for each in records) or None,
        "stopping": [loop for each in records for loop in each["stopping"]],
        "inner_loss_falling": any(each["inner_loss_falling"] for each in records),
        "training_seconds": round(sum(each["training_seconds"] for each in records), 2),
        "weights": False,
        "folds": [run.folder for run in seed.runs],
    }
    if store.has(pooled.record) and store.read_json(pooled.record) == record:
        return pooled
    for name in ("curves.csv", "selection.csv"):
        files = [store.root / run.folder / name for run in seed.runs]
        tables = {number: pd.read_csv(file) for number, file in enumerate(files, 1) if file.exists()}
        if tables:
            table = pd.concat(tables, names=["fold"]).reset_index("fold")
            if name == "curves.csv":
                table = table.drop(columns="fold").groupby("epoch", as_index=False).mean()
            store.write_csv(f"{pooled.folder}/{name}", table)
    store.write_json(pooled.record, record)
    return pooled


def _shared(mappings: list[dict[str, object]]) -> dict[str, object]:
    return {
        name: value for name, value in mappings[0].items() if all(each[name] == value for each in mappings)
    }


def _pooled_predictions(seed: SeedRuns, number: int, folder: str, store: Store) -> str:
    """The file with every fold's predictions for a section, in the order of its labels."""
    sets = [run.data.evaluated[number] for run in seed.runs]
    files = [run.predictions(each) for run, each in zip(seed.runs, sets, strict=True)]
    section, labels = seed.sections[number]
    key = digest([store.content_key(file) for file in files], *(each.positions for each in sets))
    name = f"{folder}/predictions/{section.partition}-{key[:16]}.safetensors"
    if not store.has(name):
        joined = Prediction.join([Prediction.from_arrays(store.read_arrays(file)[0]) for file in files])
        rows = _rows(labels, np.concatenate([each.positions for each in sets]))
        store.write_arrays(name, joined[np.argsort(rows)].arrays(), rows=labels.rows, targets=sets[0].targets)
    return name


def _rows(labels: Partition, positions: np.ndarray) -> np.ndarray:
    """The rows of the recordings at `positions`."""
    return np.concatenate([np.arange(labels.spans[at].start, labels.spans[at].stop) for at in positions])

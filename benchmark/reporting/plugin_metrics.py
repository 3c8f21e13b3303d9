"""Scoring a folder's predictions by the metrics of plugins."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..base.errors import UserError, explain
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.variables import variables_hash
from ..models.metric import Metric
from ..models.prediction import Prediction
from ..storage.metric_scores import Row, scores_key, write_metric
from ..storage.plan_record import PlanRecord
from ..storage.store import Store, Truth
from .results import ReportedTask, Scorer

_DIRECTIONS = {"higher": "greater", "lower": "less"}


def metrics_for(task: ReportedTask, metrics: Iterable[type[Metric]]) -> list[type[Metric]]:
    """Those of `metrics` that belong to the task. None may have the name of one of its own."""
    own = [metric for metric in metrics if metric.task == task.name]
    for metric in own:
        if metric.name in task.better:
            raise UserError(f"{metric.__name__} has the name {metric.name!r}, which lubench's own metric has")
    return own


def add_metrics(store: Store, task: ReportedTask, metrics: Iterable[type[Metric]]) -> None:
    """Score every finished entry of the folder's plan, and add the metrics to the plan."""
    metrics = metrics_for(task, metrics)
    if not metrics:
        return
    record, scorer = PlanRecord.read(store), Scorer(store, task)
    scores: dict[type[Metric], dict[str, list[Row]]] = {metric: {} for metric in metrics}
    for entry in sorted(record.entries, key=lambda entry: entry.labels):
        if entry.status != "finished":
            continue
        prediction, truth = scorer.read(entry)
        for metric in metrics:
            try:
                scores[metric][scores_key(store, entry)] = list(_rows(metric(), prediction, truth))
            except Exception as error:
                raise UserError(
                    f"the metric {metric.name} fails on {entry.method}: {explain(error)}. Finished runs are "
                    "stored; mend it, and repeat the command."
                ) from error
    for metric in metrics:
        write_metric(store, metric.name, digest(fingerprint(metric), variables_hash(metric)), scores[metric])
    better = {metric.name: _DIRECTIONS.get(str(metric.better), metric.better) for metric in metrics}
    replace(record, metrics=record.metrics | better).write(store)


def _rows(metric: Metric, prediction: Prediction, truth: Truth) -> Iterator[Row]:
    for column, target in enumerate(truth.targets):
        labels, own = truth.of((target,)).labels, prediction[:, [column]]
        groups: list[tuple[str | None, np.ndarray]] = [(None, np.arange(len(labels)))]
        for speaker, rows in [*groups, *truth.speaker_rows.items()]:
            rated = rows[labels.count[rows, 0] >= metric.min_raters]
            value = metric.score(labels[rated], own[rated]) if len(rated) else None
            if value is not None:
                yield speaker, target, metric.name, float(value)

"""Scoring a folder's predictions by the metrics of plugins."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..base.errors import UserError, explain
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.variables import variables_hash
from ..data.labels import Labels
from ..evaluation.sums import Speakers
from ..models.metric import Metric
from ..models.prediction import Prediction
from ..storage.metric_scores import Row, scores_key, write_metric
from ..storage.plan_record import PlanRecord
from ..storage.store import Store, Truth
from .results import ReportedTask, Scorer, groups_by_place

#: A plugin's metric is computed anew for each part that is left out, so many speakers are left out in blocks.
_MOST_BLOCKS = 20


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
    groups = groups_by_place(record)
    for entry in sorted(record.entries, key=lambda entry: entry.labels):
        if entry.status != "finished":
            continue
        prediction, truth = scorer.read(entry)
        key, speakers = scores_key(store, entry), scorer.speakers(entry.labels, groups[entry.place])
        for metric in metrics:
            try:
                scores[metric][key] = list(_rows(metric(), prediction, truth, speakers))
            except Exception as error:
                raise UserError(
                    f"the metric {metric.name} fails on {entry.method}: {explain(error)}. Finished runs are "
                    "stored; mend it, and repeat the command."
                ) from error
    for metric in metrics:
        write_metric(store, metric.name, digest(fingerprint(metric), variables_hash(metric)), scores[metric])
    better = {metric.name: metric.direction() for metric in metrics}
    replace(record, metrics=record.metrics | better).write(store)


def _rows(metric: Metric, prediction: Prediction, truth: Truth, speakers: Speakers) -> Iterator[Row]:
    blocks = _blocks(speakers)
    for column, target in enumerate(truth.targets):
        labels, own = truth.of((target,)).labels, prediction[:, [column]]
        rated = labels.count[:, 0] >= metric.min_raters
        score = partial(_score, metric, labels, own)
        if (pooled := score(np.flatnonzero(rated))) is None:
            continue
        sizes = np.bincount(blocks, rated).tolist()
        left_out = [score(np.flatnonzero(rated & (blocks != block))) for block in range(len(sizes))]
        yield (
            None,
            target,
            metric.name,
            pooled,
            [np.nan if each is None else each for each in left_out],
            sizes,
        )
        for speaker, rows in truth.speaker_rows.items():
            if (value := score(rows[rated[rows]])) is not None:
                yield speaker, target, metric.name, value


def _score(metric: Metric, labels: Labels, prediction: Prediction, rows: np.ndarray) -> float | None:
    value = metric.score(labels[rows], prediction[rows]) if len(rows) else None
    return None if value is None else float(value)


def _blocks(speakers: Speakers) -> np.ndarray:
    """Each row's block of speakers. The groups are dealt out by size, so that the blocks are alike."""
    groups = speakers.groups[speakers.of_rows]
    ranks = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))
    return ranks[groups] % _MOST_BLOCKS

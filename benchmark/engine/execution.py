"""Carrying out one run: train it or restore it, and store the predictions that are missing."""

import json
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from safetensors import safe_open

from ..base.cache import DamagedCache
from ..base.errors import Declined, DiskFull, NotFinite, explain
from ..base.fingerprint import source_hash
from ..base.hardware import computing_with, versions
from ..features.drift import feature_summary
from ..features.pretrained import Pretrained
from ..models import fitting
from ..models.distributions import is_built_in
from ..models.fitting import Progress
from ..models.method import Method
from ..models.prediction import Prediction
from ..storage.checkpoints import TrainingState
from ..storage.store import Store
from ..study.run import Run
from ..tasks.task import EvalSet
from .monitoring import Monitor


@dataclass(frozen=True)
class Outcome:
    """How a run ended, and why if it did not finish."""

    status: Literal["finished", "declined", "failed"]
    reason: str = ""


def is_finished(run: Run, store: Store) -> bool:
    """Whether the run's record and all its predictions are stored, and still hold."""
    predicted = (_has_prediction(run, store, reported) for reported in run.data.evaluated)
    return store.has(run.record) and all(predicted) and run.is_current(store)


def is_trained(run: Run, store: Store) -> bool:
    """Whether the run can predict without a new fit."""
    return store.has(run.record) and store.has(run.weights) and run.is_current(store)


def execute(run: Run, store: Store, threads: int, progress: Progress) -> Outcome:
    """Do what is missing of a run. An error is stored and returned. Only a full disk is raised."""
    try:
        store.sweep(run.folder, f"{run.folder}/predictions")
        store.remove(run.failure)
        _discard_if_stale(run, store)
        with computing_with(threads, run.setup.device), run.identity.inputs.watched():
            work = _try_settings if run.trial else _train_and_predict
            work(run, store, threads, progress)
        TrainingState(store, run.folder).discard()
    except Declined as error:
        return Outcome("declined", str(error))
    except DiskFull:
        raise
    except (Exception, SystemExit) as error:
        return fail(run, store, explain(error), traceback.format_exc())
    return Outcome("finished")


def fail(run: Run, store: Store, reason: str, trace: str = "") -> Outcome:
    """Record that a run failed. Its checkpoints stay, for the next attempt."""
    store.write_json(run.failure, {"run": str(run), "reason": reason, "traceback": trace})
    return Outcome("failed", reason)


def _discard_if_stale(run: Run, store: Store) -> None:
    """Remove what was made from files that have changed. Their list goes last, in case this is cut short."""
    if not run.is_current(store):
        for name in (run.record, *store.find(f"{run.folder}/**/*.safetensors"), run.inputs):
            store.remove(name)
    elif store.has(run.inputs):
        run.identity.inputs.include(store.read_json(run.inputs)["files"])


def _store_inputs(run: Run, store: Store) -> None:
    """This goes ahead of every file that is made from them."""
    if files := run.identity.inputs.files():
        store.write_json(run.inputs, {"files": files})


def _has_prediction(run: Run, store: Store, reported: EvalSet) -> bool:
    """A plugin's distribution is stored by its values at the ratings, so it needs those to be unchanged."""
    name = run.predictions(reported)
    if not store.has(name):
        return False
    with safe_open(store.root / name, "numpy") as file:
        labels = json.loads(file.metadata()["lubench"]).get("labels")
    return labels is None or labels == reported.data.key


def _train_and_predict(run: Run, store: Store, threads: int, progress: Progress) -> None:
    method = _restore(run, store) or _train(run, store, threads, progress)
    for reported in run.data.evaluated:
        if not _has_prediction(run, store, reported):
            _store_prediction(run, store, reported, reported.predict(method))


def _store_prediction(run: Run, store: Store, reported: EvalSet, prediction: Prediction) -> None:
    targets = reported.targets
    about: dict[str, object] = {"rows": reported.data.rows, "targets": targets}
    if prediction.distribution and not is_built_in(prediction.distribution):
        columns = [reported.data.targets.index(target) for target in targets]
        prediction = prediction.evaluated(reported.data.labels, columns)
        about["labels"] = reported.data.key
    _store_inputs(run, store)
    store.write_arrays(run.predictions(reported), prediction.arrays(), **about)


def _restore(run: Run, store: Store) -> Method | None:
    if not is_trained(run, store):
        return None
    method: Method = run.method()
    method.restore(store.read_arrays(run.weights)[0])
    return method


def _train(run: Run, store: Store, threads: int, progress: Progress) -> Method:
    monitor = _monitor(run, store, threads, progress)
    method = monitor.method
    _fit(monitor)
    seconds = monitor.training.seconds

    # Nothing of an earlier fit may stand beside this one's, even if the process dies here.
    for name in (run.record, run.weights, *store.find(f"{run.folder}/predictions/*")):
        store.remove(name)
    state = method.state()
    if state is not None and not _restores(run, method, state):
        state = None
    if state is not None:
        store.write_arrays(run.weights, state)
    _store_record(monitor, store, seconds, weights=state is not None)
    return method


def _try_settings(run: Run, store: Store, threads: int, progress: Progress) -> None:
    """Carry out a tuning trial. Settings with which training diverges get no scores, and are no failure."""
    monitor, scores = _monitor(run, store, threads, progress), {}
    with suppress(FloatingPointError, NotFinite):
        _fit(monitor)
        scores = monitor.scores(monitor.method)
    _store_record(monitor, store, monitor.training.seconds, weights=False, validation=scores)


def _monitor(run: Run, store: Store, threads: int, progress: Progress) -> Monitor:
    method = run.method()
    training = TrainingState(store, run.folder, run.setup.device, threads, partial(_store_inputs, run, store))
    return Monitor(run, method, training, progress)


def _fit(monitor: Monitor) -> None:
    method, checkpoint = monitor.method, monitor.training.checkpoint
    examples = monitor.run.data.examples(method)
    fitting.fit(method, examples, monitor.end_epoch, checkpoint, monitor.note, monitor.validation())


def _store_record(monitor: Monitor, store: Store, seconds: float, weights: bool, **more: object) -> None:
    run, training = monitor.run, monitor.training
    for name, rows in (("curves", training.curves), ("selection", training.notes)):
        if rows:
            store.write_csv(f"{run.folder}/{name}.csv", pd.DataFrame(rows))
    feature = run.method().feature
    record = {
        "key": run.key,
        "method": run.choice.cls.name,
        "task": run.choice.cls.task,
        "settings": run.choice.build().settings(),
        "setup": run.setup.as_json(),
        "corpus": run.data.about,
        "precision": run.setup.precision,
        "threads": training.threads,
        "training_seconds": round(seconds, 2),
        "weights": weights,
        "versions": versions(),
        "source": source_hash(run.choice.cls),
        "encoder": feature.encoder.key if isinstance(feature, Pretrained) else None,
        "feature": feature_summary(feature) if feature and weights else None,
    }
    _store_inputs(run, store)
    store.write_json(run.record, record | monitor.summary() | more)


def _restores(run: Run, fitted: Method, state: dict[str, np.ndarray]) -> bool:
    """Whether `state` holds all that `fit` learnt: a new instance must predict some training audio alike."""
    expected = run.data.trial_prediction(fitted).arrays()
    try:
        (restored := run.method()).restore(state)
        found = run.data.trial_prediction(restored).arrays()
        return all(
            np.allclose(found[name], values, rtol=1e-4, atol=1e-6) for name, values in expected.items()
        )
    except DiskFull, DamagedCache:
        raise
    except Exception:
        return False

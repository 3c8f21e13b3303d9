"""Carrying out one run: train it or restore it, and store the predictions that are missing."""

import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import pandas as pd

from lubench import training
from lubench.audio import FRAME_RATE
from lubench.errors import Declined
from lubench.hardware import PRECISION, computing_with, versions
from lubench.method import Method
from lubench.plan import Run
from lubench.store import Store


@dataclass(frozen=True)
class Outcome:
    """How a run ended, and why if it did not finish."""

    status: Literal["finished", "declined", "failed"]
    reason: str = ""


def is_finished(run: Run, store: Store) -> bool:
    """Whether the run's record and all its predictions are stored."""
    return all(map(store.has, [run.record, *map(run.predictions, run.corpus.reported)]))


def execute(run: Run, store: Store, threads: int, progress: Callable[[int, int], None]) -> Outcome:
    """Do what is missing of a run. An error is stored and returned, not raised."""
    failure = f"{run.folder}/failure.json"
    try:
        if not is_finished(run, store):
            with computing_with(threads):
                method = _restore(run, store) or _train(run, store, threads, progress)
                for name, partition in run.corpus.reported.items():
                    if not store.has(run.predictions(name)):
                        prediction = training.predict(method, partition, run.median_frames)
                        store.write_arrays(run.predictions(name), prediction.arrays(), rows=partition.rows)
    except Declined as error:
        return Outcome("declined", str(error))
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}"
        store.write_json(failure, {"run": str(run), "reason": reason, "traceback": traceback.format_exc()})
        return Outcome("failed", reason)
    store.remove(failure)
    return Outcome("finished")


def _restore(run: Run, store: Store) -> Method | None:
    if not (store.has(run.record) and store.has(run.weights)):
        return None
    method = run.method()
    method.restore(store.read_arrays(run.weights)[0])
    return method


def _train(run: Run, store: Store, threads: int, progress: Callable[[int, int], None]) -> Method:
    method, train = run.method(), run.corpus.train
    for target, most in zip(train.targets, train.labels.count.max(axis=0), strict=True):
        if most < method.min_raters:
            raise Declined(f"it needs {method.min_raters} raters, and {target} has at most {most:.0f}")
    settings = run.method().settings()
    start = time.perf_counter()
    curves = training.fit(method, train, run.corpus.monitor, progress)
    seconds = time.perf_counter() - start

    # Predictions of an earlier fit must not stand beside this one's.
    for old in (store.root / run.folder).glob("predictions/*"):
        old.unlink()
    state = method.state()
    if state is not None and not _restores(run, method, state):
        state = None
    store.remove(run.weights)
    if state is not None:
        store.write_arrays(run.weights, state)
    if curves:
        store.write_csv(f"{run.folder}/curves.csv", pd.DataFrame(curves))
    record = {
        "key": run.key,
        "method": method.name,
        "settings": settings,
        "setup": asdict(run.setup),
        "corpus": {
            "adapter": run.corpus.adapter.name,
            "settings": run.corpus.adapter.settings() | {"spread_floor": run.corpus.floor},
            "training_data": train.key,
        },
        "precision": PRECISION,
        "threads": threads,
        "training_seconds": round(seconds, 2),
        "weights": state is not None,
        "versions": versions(),
    }
    store.write_json(run.record, record)
    return method


def _restores(run: Run, fitted: Method, state: dict[str, np.ndarray]) -> bool:
    """Whether `state` holds all that `fit` learnt: a new instance must predict some training audio alike."""
    sample = run.corpus.train.sample(30 * FRAME_RATE)
    expected = training.predict(fitted, sample).arrays()
    try:
        (restored := run.method()).restore(state)
        found = training.predict(restored, sample).arrays()
        return all(
            np.allclose(found[name], values, rtol=1e-4, atol=1e-6) for name, values in expected.items()
        )
    except Exception:
        return False

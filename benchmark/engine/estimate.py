"""`--dry-run`: a plan's runs, which are finished, and how long the others will take."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from statistics import fmean

import pandas as pd
from tabulate import tabulate

from ..base import randomness
from ..base.errors import Declined, explain
from ..base.hardware import computing_with
from ..base.parallel import cores
from ..base.progress import Display, clock, plural, print_result
from ..data.audio import FRAME_RATE, Speech
from ..data.partition import Partition
from ..features.feature import Feature
from ..models.method import Example, TrainingSet
from ..models.wrapper import Wrapper
from ..storage.checkpoints import TrainingState
from ..storage.store import Store
from ..study.plan import Plan
from ..study.run import Run
from .execution import is_finished, is_trained
from .extraction import cards_for, missing_features
from .progress_tracker import makespan
from .reuse import find_cached_runs

_TRIAL_SECONDS = 1.0


def forecast(plan: Plan, store: Store, display: Display) -> pd.DataFrame:
    """Print the runs and the estimate. Return each run's status, and the seconds that it still needs."""
    homes = defaultdict(
        lambda: store, {folder: other for folder, (other, _) in find_cached_runs(plan, store).items()}
    )
    if homes:
        display.say(f"{plural(len(homes), 'equal run')} will be copied from other studies")
    pending = {run.folder: run for run in plan.runs if not is_finished(run, homes[run.folder])}
    cards = plan.allocation.cards
    missing = missing_features(list(pending.values()), cards)
    features = sum(_extraction_seconds(feature, speeches, cards) for _, feature, speeches in missing)
    costs: dict[tuple[str, str], tuple[float, float]] = {}
    declined = set()
    for kind, run in {run.kind: run for run in plan.runs if run.folder in pending}.items():
        try:
            run.data.examples(run.method())
            sample = run.data.timing_sample()
            if sample:
                display.say(f"Timing {run.label} on a sample of {run.corpus}")
                costs[kind] = _costs(run, *sample, plan, store)
            else:
                costs[kind] = fmean(_known_seconds(run, plan, store) or [float("nan")]), 0
        except Declined:
            declined.add(kind)
        except Exception as error:
            display.say(f"Warning: the trial failed: {explain(error)}")

    rows = []
    for run in plan.runs:
        status, seconds = _status(run, homes[run.folder], *costs.get(run.kind, (float("nan"),) * 2))
        if run.kind in declined:
            status, seconds = "declines", 0
        rows.append((run.corpus, run.label, run.setup.seed, run.fold, status, seconds, run.folder))
    table = pd.DataFrame(rows, columns=["train_corpus", "method", "seed", "fold", "status", "seconds", "run"])
    if not table["fold"].any():
        table = table.drop(columns="fold")
    if not display.console.quiet:
        print_result(_text(table, features, plan))
    return table


def _status(run: Run, store: Store, fit: float, predict: float) -> tuple[str, float]:
    if is_finished(run, store):
        return "finished", 0
    if is_trained(run, store):
        return "trained", predict
    saved = TrainingState(store, run.folder).saved_seconds()
    status = "failed" if store.has(run.failure) else "interrupted" if saved else "new"
    return status, max(fit - saved, 0) + predict


def _text(table: pd.DataFrame, features: float, plan: Plan) -> str:
    left = table[table["status"] != "finished"]
    times = [clock(s) if s > 0 else "" if s == 0 else "unknown" for s in table["seconds"]]
    listing = table.drop(columns=["seconds", "run"]).assign(estimate=times)
    lines = [
        tabulate(listing, "keys", showindex=False, disable_numparse=True),
        f"\n{plural(len(table), 'run')}, {len(table) - len(left)} already finished ({plan.allocation}).",
    ]
    if len(left) and left["seconds"].isna().all():
        lines.append("Estimated time: unknown.")
    elif len(left):
        seconds = left.drop_duplicates("run")["seconds"].dropna()
        total = features + makespan(list(seconds), len(plan.allocation.devices))
        lines.append(
            f"Estimated time: {clock(total)}"
            + (f", of which {clock(features)} for features" if features >= 1 else "")
            + (", without the unknown runs" if left["seconds"].isna().any() else "")
            + (
                ", at this machine's speed and without the wait in the queue."
                if plan.allocation.slurm
                else "."
            )
        )
    return "\n".join(lines)


class _Enough(BaseException):
    """Ends a trial, past a method's own `except Exception`."""


def _costs(
    run: Run, examples: list[Example], monitored: float, plan: Plan, store: Store
) -> tuple[float, float]:
    """The seconds to fit and to predict. A finished seed tells the first better than the trial does."""
    if plan.allocation.slurm:
        run = run.on("cpu", "float32")
    method, data, fits = run.method(), run.data, 1.0
    if isinstance(method, Wrapper):
        fits, method = method.fits, method.new()
    if method.feature:
        for example in examples:
            method.feature.prepare(example.speech)
    frames, marks, planned = sum(example.speech.frames for example in examples), [time.perf_counter()], [0]

    def end_epoch(epoch: int, epochs: int, **_: float) -> None:
        marks.append(time.perf_counter())
        planned[0] = epochs
        if marks[-1] - marks[1] > _TRIAL_SECONDS:
            raise _Enough

    def predict() -> None:
        for example in examples:
            method.predict(example.speech)

    with computing_with(plan.allocation.threads, run.setup.device), randomness.borrowed(run.setup.device):
        with suppress(_Enough):
            method.fit(TrainingSet(examples, end_epoch))
        # The first epoch also pays for starting up.
        marks = marks[1:] if len(marks) > 2 else marks if planned[0] else [*marks, time.perf_counter()]
        per_frame = _timed(predict) / frames
    epoch = (marks[-1] - marks[0]) / (len(marks) - 1) * _frames(data.train) / frames
    fit = max(planned[0], 1) * epoch + planned[0] * per_frame * monitored
    predicting = per_frame * sum(_frames(each.data) for each in data.evaluated)
    return fmean(_known_seconds(run, plan, store) or [fits * fit]), fits * predicting


def _known_seconds(run: Run, plan: Plan, store: Store) -> list[float]:
    """The training times of the finished seeds."""
    records = [store.read_json(r.record) for r in plan.runs if r.kind == run.kind and store.has(r.record)]
    return [record["training_seconds"] for record in records if record["threads"] == plan.allocation.threads]


def _extraction_seconds(feature: Feature, speeches: list[Speech], cards: tuple[str, ...]) -> float:
    try:
        sample = [speech.audio.part(0, 20 * FRAME_RATE) for speech in speeches[:3]]
        # The first call also loads the library.
        feature.compute(sample[0].part(0, FRAME_RATE))
        per_frame = _timed(lambda: list(map(feature.compute, sample))) / sum(s.frames for s in sample)
    except Exception:  # the method's trial reports it
        return 0
    workers = len(cards_for(feature, cards)) or cores()
    return makespan([per_frame * speech.audio.frames for speech in speeches], workers)


def _timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _frames(partition: Partition) -> int:
    return sum(recording.speech.frames for recording in partition.recordings)

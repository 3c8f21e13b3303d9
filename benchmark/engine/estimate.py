"""`--dry-run`: a plan's runs, which are finished, and how long the others will take."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import pandas as pd
from tabulate import tabulate

from ..base import randomness
from ..base.errors import Declined, explain
from ..base.hardware import computing_with
from ..base.parallel import cores
from ..base.progress import Display, clock, plural, print_result
from ..data.audio import FRAME_RATE, FRAME_SAMPLES, Speech
from ..data.partition import Partition
from ..features.feature import Feature
from ..models.method import Example, TrainingSet
from ..models.wrapper import Wrapper
from ..storage.checkpoints import TrainingState
from ..storage.store import Store
from ..study.plan import Plan, Run, missing_features
from .execution import check_raters, is_finished, is_trained
from .progress_tracker import makespan
from .reuse import find_cached_runs

#: A trial trains on this much audio, which is two batches at the paper's sizes.
_TRIAL_FRAMES = 120 * FRAME_RATE
_TRIAL_SECONDS = 1.0


def forecast(plan: Plan, store: Store, display: Display) -> pd.DataFrame:
    """Print the runs and the estimate. Return each run's status, and the seconds that it still needs."""
    homes = defaultdict(
        lambda: store, {folder: other for folder, (other, _) in find_cached_runs(plan, store).items()}
    )
    if homes:
        display.say(f"{plural(len(homes), 'equal run')} will be copied from other studies")
    pending = {run.folder: run for run in plan.runs if not is_finished(run, homes[run.folder])}
    features = sum(_extraction_seconds(*missing[1:]) for missing in missing_features(list(pending.values())))
    costs: dict[tuple[str, str], tuple[float, float]] = {}
    declined = set()
    for kind, run in {run.kind: run for run in plan.runs if run.folder in pending}.items():
        if run.corpus.folded:
            # A search's time depends on how fast its solvers converge, which no small sample shows.
            costs[kind] = fmean(_known_seconds(run, plan, store) or [float("nan")]), 0
            continue
        display.say(f"Timing {run.label} on a sample of {run.corpus.name}")
        try:
            check_raters(run.method(), run.corpus.train)
        except Declined:
            declined.add(kind)
            continue
        try:
            costs[kind] = _costs(run, plan, store)
        except Exception as error:
            display.say(f"Warning: the trial failed: {explain(error)}")

    rows = []
    for run in plan.runs:
        status, seconds = _status(run, homes[run.folder], *costs.get(run.kind, (float("nan"),) * 2))
        if run.kind in declined:
            status, seconds = "declines", 0
        rows.append((str(run.corpus), run.label, run.setup.seed, status, seconds, run.folder))
    table = pd.DataFrame(rows, columns=["train_corpus", "method", "seed", "status", "seconds", "run"])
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


def _costs(run: Run, plan: Plan, store: Store) -> tuple[float, float]:
    """The seconds to fit and to predict. A finished seed tells the first better than the trial does."""
    if plan.allocation.slurm:
        run = run.on("cpu", "float32")
    method, corpus, fits = run.method(), run.corpus, 1.0
    if isinstance(method, Wrapper):
        fits, method = method.fits, method.new()
    examples = _sample(corpus.train, run.setup.per_clip)
    for example in examples if method.feature else []:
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
    epoch = (marks[-1] - marks[0]) / (len(marks) - 1) * _frames(corpus.train) / frames
    fit = max(planned[0], 1) * epoch + planned[0] * per_frame * _frames(corpus.monitor)
    predicting = per_frame * sum(_frames(each.data) for each in corpus.reported)
    return fmean(_known_seconds(run, plan, store) or [fits * fit]), fits * predicting


def _known_seconds(run: Run, plan: Plan, store: Store) -> list[float]:
    """The training times of the finished seeds."""
    records = [store.read_json(r.record) for r in plan.runs if r.kind == run.kind and store.has(r.record)]
    return [record["training_seconds"] for record in records if record["threads"] == plan.allocation.threads]


def _sample(train: Partition, per_clip: bool) -> list[Example]:
    """The openings of several recordings, since a method may hold some speakers out."""
    if per_clip:
        return train.sample(_TRIAL_FRAMES).examples()
    frames = _TRIAL_FRAMES // 5
    examples = train.sample(_TRIAL_FRAMES, frames).examples()
    return [replace(e, speech=_opening(e.speech, frames), labels=e.labels[:frames]) for e in examples]


def _opening(speech: Speech, frames: int) -> Speech:
    return (
        speech if speech.frames <= frames else Speech.from_samples(speech.samples(0, frames * FRAME_SAMPLES))
    )


def _extraction_seconds(feature: Feature, speeches: list[Speech]) -> float:
    sample = [_opening(speech, 20 * FRAME_RATE) for speech in speeches[:3]]
    try:
        # The first call also loads the library.
        feature.compute(_opening(sample[0], FRAME_RATE))
        per_frame = _timed(lambda: list(map(feature.compute, sample))) / sum(s.frames for s in sample)
    except Exception:  # the method's trial reports it
        return 0
    return makespan([per_frame * speech.frames for speech in speeches], cores())


def _timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _frames(partition: Partition | None) -> int:
    return sum(recording.speech.frames for recording in partition.recordings) if partition else 0

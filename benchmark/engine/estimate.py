"""`--dry-run`: a plan's runs, which are finished, and how long the others will take."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

import pandas as pd
from tabulate import tabulate

from ..base import randomness
from ..base.errors import Declined, explain
from ..base.files import digest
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
from .tuning import foreseen_trials

_SAMPLE_SECONDS = 1.0
#: A run that stops early is expected to last this many times its patience.
_EPOCHS_PER_PATIENCE = 3


@dataclass(frozen=True)
class _Cost:
    """A run's seconds. `longest_fit` is with all its epochs, if it may stop early."""

    fit: float = math.nan
    longest_fit: float = math.nan
    predict: float = math.nan


def forecast(plan: Plan, store: Store, display: Display) -> pd.DataFrame:
    """Print the runs and the estimate. Return each run's status, and the seconds that it still needs."""
    trials = [run for search in plan.searches.values() for run in foreseen_trials(search, store)]
    untuned = {key for key, search in plan.searches.items() if not search.chosen}
    # The key of a run whose settings are still to be chosen is not yet known.
    runs = trials + [
        replace(run, key=digest(run.key)) if run.search in untuned else run for run in plan.tuned().runs
    ]
    found = find_cached_runs(runs, plan, store)
    homes = defaultdict(lambda: store, {folder: other for folder, (other, _) in found.items()})
    if homes:
        display.say(f"{plural(len(homes), 'equal run')} will be copied from other studies")
    pending = {run.folder: run for run in runs if not is_finished(run, homes[run.folder])}
    cards = plan.allocation.cards
    missing = missing_features(list(pending.values()), cards)
    features = sum(_extraction_seconds(feature, speeches, cards) for _, feature, speeches in missing)
    costs: dict[object, _Cost] = {}
    declined = set()
    for kind, run in {_kind(run): run for run in runs if run.folder in pending}.items():
        try:
            run.data.examples(run.method())
            sample = run.data.timing_sample()
            known = _known_seconds([each for each in runs if _kind(each) == kind], plan, store)
            cost = _Cost(predict=0)
            if sample:
                display.say(f"Timing {run.label} on a sample of {run.corpus}")
                cost = _measure(run, *sample, plan)
            if known:
                # Finished runs tell better than the sample does.
                stops_early = cost.longest_fit > cost.fit
                cost = _Cost(fmean(known), cost.longest_fit if stops_early else fmean(known), cost.predict)
            costs[kind] = cost
        except Declined:
            declined.add(kind)
        except Exception as error:
            display.say(f"Warning: the timing failed: {explain(error)}")

    rows = []
    for run in runs:
        status, *seconds = _status(run, homes[run.folder], costs.get(_kind(run), _Cost()))
        if _kind(run) in declined:
            status, seconds = "declines", [0, 0]
        seed = None if run.trial else run.setup.seed
        rows.append((run.corpus, run.label, seed, run.trial or None, run.fold, status, *seconds, run.folder))
    names = ["train_corpus", "method", "seed", "trial", "fold", "status", "seconds", "most_seconds", "run"]
    table = pd.DataFrame(rows, columns=names)
    if trials:
        table = table.astype({"seed": "Int64", "trial": "Int64"})
    unused = {
        "trial": not trials,
        "fold": not table["fold"].any(),
        "most_seconds": not any(map(_patience, runs)),
    }
    table = table.drop(columns=[name for name, is_unused in unused.items() if is_unused])
    if not display.console.quiet:
        print_result(_text(table, features, plan))
    return table


def _kind(run: Run) -> object:
    """Runs that take alike. The trials of a wrapper fit only its base."""
    return run.kind, run.choice.cls


def _patience(run: Run) -> int | None:
    return run.selection.patience if run.selection else None


def _status(run: Run, store: Store, cost: _Cost) -> tuple[str, float, float]:
    """With the seconds that the run is expected to need, and the most that it can."""
    predict = 0 if run.trial else cost.predict
    if is_finished(run, store):
        return "finished", 0, 0
    if is_trained(run, store):
        return "trained", predict, predict
    saved = TrainingState(store, run.folder).saved_seconds()
    status = "failed" if store.has(run.failure) else "interrupted" if saved else "new"
    return status, max(cost.fit - saved, 0) + predict, max(cost.longest_fit - saved, 0) + predict


def _text(table: pd.DataFrame, features: float, plan: Plan) -> str:
    is_trial = table["trial"].notna() if "trial" in table else pd.Series(False, table.index)
    lines = []
    if is_trial.any():
        lines += [_listing(_searches(table[is_trial])), ""]
    lines += [_listing(table[~is_trial].drop(columns="trial", errors="ignore")), ""]
    for noun, own in (("trial", table[is_trial]), ("run", table[~is_trial])):
        if len(own):
            done = (own["status"] == "finished").sum()
            lines.append(f"{plural(len(own), noun)}, {done} already finished ({plan.allocation}).")
    left = table[table["status"] != "finished"].drop_duplicates("run")

    def total(column: str) -> str:
        return clock(features + makespan(list(left[column].dropna()), len(plan.allocation.devices)))

    if len(left) and left["seconds"].isna().all():
        lines.append("Estimated time: unknown.")
    elif len(left):
        parts = [f"Estimated time: {total('seconds')}"]
        if features >= 1:
            parts.append(f"of which {clock(features)} for features")
        if left["seconds"].isna().any():
            parts.append("without the unknown runs")
        if plan.allocation.slurm:
            parts.append("at this machine's speed and without the wait in the queue")
        lines.append(f"{', '.join(parts)}.")
        if "most_seconds" in left:
            lines.append(
                f"That takes a run to stop after {_EPOCHS_PER_PATIENCE} times its patience, or as those that "
                f"are finished did. If none stops early: {total('most_seconds')}."
            )
    return "\n".join(lines)


def _searches(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each method's trials."""
    grouped = trials.assign(finished=trials["status"] == "finished").groupby(
        ["train_corpus", "method"], sort=False
    )
    seconds = "seconds", lambda each: each.sum(skipna=False)
    return grouped.agg(trials=("trial", "size"), finished=("finished", "sum"), seconds=seconds).reset_index()


def _listing(table: pd.DataFrame) -> str:
    times = [clock(s) if s > 0 else "" if s == 0 else "unknown" for s in table["seconds"]]
    shown = table.drop(columns=["seconds", "most_seconds", "run"], errors="ignore").assign(estimate=times)
    return tabulate(shown, "keys", showindex=False, disable_numparse=True)


class _Enough(BaseException):
    """Ends a timing, past a method's own `except Exception`."""


def _measure(run: Run, examples: list[Example], monitored: float, plan: Plan) -> _Cost:
    """Fit and predict a sample, and extrapolate."""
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
        if marks[-1] - marks[1] > _SAMPLE_SECONDS:
            raise _Enough

    def predict() -> None:
        method.predict_batch([example.speech for example in examples])

    with computing_with(plan.allocation.threads, run.setup.device), randomness.borrowed(run.setup.device):
        with suppress(_Enough):
            method.fit(TrainingSet(examples, end_epoch))
        # The first epoch also pays for starting up.
        marks = marks[1:] if len(marks) > 2 else marks if planned[0] else [*marks, time.perf_counter()]
        per_frame = _timed(predict) / frames
    epoch = (marks[-1] - marks[0]) / (len(marks) - 1) * _frames(data.train) / frames
    # An epoch may repeat the small sample more often than it does the corpus.
    epoch *= method.epoch_repeats([recording.speech for recording in data.train.recordings])
    epoch /= method.epoch_repeats([example.speech for example in examples])
    longest = fits * (max(planned[0], 1) * epoch + planned[0] * per_frame * monitored)
    patience = _patience(run)
    share = min(_EPOCHS_PER_PATIENCE * patience / planned[0], 1) if patience and planned[0] else 1
    predicting = per_frame * sum(_frames(each.data) for each in data.evaluated)
    return _Cost(share * longest, longest, fits * predicting)


def _known_seconds(runs: list[Run], plan: Plan, store: Store) -> list[float]:
    """The training times of those that are finished."""
    records = [store.read_json(run.record) for run in runs if store.has(run.record)]
    return [record["training_seconds"] for record in records if record["threads"] == plan.allocation.threads]


def _extraction_seconds(feature: Feature, speeches: list[Speech], cards: tuple[str, ...]) -> float:
    try:
        sample = [speech.audio.part(0, 20 * FRAME_RATE) for speech in speeches[:3]]
        # The first call also loads the library.
        feature.compute(sample[0].part(0, FRAME_RATE))
        per_frame = _timed(lambda: list(map(feature.compute, sample))) / sum(s.frames for s in sample)
    except Exception:  # the method's timing reports it
        return 0
    workers = len(cards_for(feature, cards)) or cores()
    return makespan([per_frame * speech.audio.frames for speech in speeches], workers)


def _timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _frames(partition: Partition) -> int:
    return sum(recording.speech.frames for recording in partition.recordings)

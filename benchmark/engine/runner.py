"""Carrying out a plan: features first, then the runs, then the tables."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..base.errors import RunsFailed, UserError
from ..base.hardware import computing_with
from ..base.parallel import cores, in_threads
from ..base.progress import Display, plural, print_result
from ..reporting.build import Report, write_report
from ..reporting.markdown import for_terminal
from ..reporting.ownership import claimed
from ..storage.imported import keep_imported
from ..storage.plan_record import Entry
from ..storage.store import Store
from ..study.plan import Plan, Run, missing_features
from . import slurm
from .batch import RunBatch
from .execution import Outcome, execute, is_finished
from .pool import run_in_workers
from .progress_tracker import ProgressTracker
from .reuse import borrow
from .tracking import Tracker


def run_plan(plan: Plan, out: Path, display: Display) -> Report:
    """Do every run that is not finished, and write the tables. Raise `RunsFailed` last, if any did."""
    store = Store(out)
    with claimed(store, plan.record):
        if not plan.allocation.slurm and slurm.queued(store):
            raise UserError(f"{out}: Slurm jobs are using this folder. Add --slurm to rejoin them.")
        tracker = Tracker(store, plan.record.name, plan.task, display.say)
        by_run = _run_all(plan, store, tracker, display)
        slurm.tidy(store)
        entries = [entry for own in by_run.values() for entry in own]
        keep_imported(replace(plan.record, entries=entries), store, display.say).write(store)
        results = write_report(store, plan.task, figures=plan.config.figures, reuse=True)
        tracker.catch_up(by_run)

    if not display.console.quiet:
        print_result(for_terminal(results.document))
    page = f"; open {out / 'report.html'}" if plan.config.figures else ""
    display.say(f"Results are in {out}{page}. {tracker.hint()}")
    problems = [
        f"{title} failed: {first.reason} (see {out / first.run}/failure.json)"
        for title, (first, *_) in by_run.items()
        if first.status == "failed"
    ]
    if tracker.error:
        problems.append(f"{tracker.error}. The results are stored; repeat the command to log them.")
    if problems:
        raise RunsFailed("\n".join(problems), results.scores)
    return results


def _run_all(plan: Plan, store: Store, tracker: Tracker, display: Display) -> dict[str, list[Entry]]:
    """Each run's entries, by its title."""
    # A queued job may be writing to the folder of a run that could be copied.
    for folder, count in ({} if slurm.queued(store) else borrow(plan, store)).items():
        display.say(f"Copied {plural(count, 'equal run')} from {folder}")
    waiting = [run for run in plan.runs if not is_finished(run, store)]
    done = len(plan.runs) - len(waiting)
    display.say(f"{plural(len(plan.runs), 'run')}, {done} already finished ({plan.allocation})")
    reported = {id(each): each for run in plan.runs for each in run.corpus.reported}
    labels = {key: store.write_truth(f"{r.corpus}-{r.partition}", r.data) for key, r in reported.items()}
    outcomes = dict.fromkeys(map(str, plan.runs), Outcome("finished"))

    def entries(run: Run) -> list[Entry]:
        outcome = outcomes[str(run)]
        return [
            Entry(
                *(run.corpus.name, each.corpus, each.partition, run.label, run.setup.seed),
                *(outcome.status, outcome.reason, run.folder, run.predictions(each), labels[id(each)]),
                condition=run.corpus.condition,
                task=run.choice.cls.task,
            )
            for each in run.corpus.reported
        ]

    twins, unfinished = defaultdict(list), set(map(str, waiting))
    for run in plan.runs:
        twins[run.folder].append(run)

    def on_end(joint: Run, outcome: Outcome) -> None:
        for run in twins[joint.folder]:
            if str(run) in unfinished or not is_finished(run, store):
                outcomes[str(run)] = outcome
                tracker.log_run(str(run), entries(run))

    if batch := [Run.joint(twins[folder]) for folder in dict.fromkeys(run.folder for run in waiting)]:
        _extract_features(batch, display)
        with display.bar():
            _dispatch(
                batch, plan, store, ProgressTracker(batch, len(plan.allocation.devices), display, on_end)
            )
    for run, *_ in twins.values():
        _store_readout(run, store)
    return {str(run): entries(run) for run in plan.runs}


def _store_readout(run: Run, store: Store) -> None:
    """For finished runs too, since a plan may change their median filter without training them."""
    name, readout = f"{run.folder}/readout.json", run.corpus.readout
    if (
        readout
        and store.has(run.record)
        and not (store.has(name) and store.read_json(name).items() >= readout.items())
    ):
        store.write_json(name, readout)


def _dispatch(runs: list[Run], plan: Plan, store: Store, watch: ProgressTracker) -> None:
    allocation = plan.allocation
    if allocation.slurm:
        slurm.run_on_slurm(runs, RunBatch.pack(runs, plan, store), allocation, watch)
    elif len(allocation.devices) > 1:
        run_in_workers(runs, RunBatch.pack(runs, plan, store), allocation.devices[: len(runs)], watch)
        if watch.left:
            watch.display.say("The rest run one at a time: workers find their code or variables changed.")
    for run in list(watch.left.values()):
        watch.progress(run)
        watch.end(run, execute(run, store, allocation.threads, partial(watch.progress, run)))


def _extract_features(runs: list[Run], display: Display) -> None:
    """Fill the feature cache on all cores."""
    for run, feature, speeches in missing_features(runs):
        text = f"Extracting {type(feature).__name__} for {run.corpus.name}"
        display.say(text)
        # The run that needs the feature meets the same error, and reports it.
        with suppress(Exception), computing_with(max(cores() // len(speeches), 1)):
            display.count(text, in_threads(feature.prepare, speeches), len(speeches))

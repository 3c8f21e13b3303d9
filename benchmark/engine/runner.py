"""Carrying out a plan: features first, then the runs, then the tables."""

from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..base.errors import RunsFailed, UserError
from ..base.progress import Display, plural, print_result
from ..reporting.build import Report, write_report
from ..reporting.markdown import for_terminal
from ..reporting.ownership import claimed
from ..reporting.plugin_metrics import add_metrics
from ..storage.imported import keep_imported
from ..storage.plan_record import Entry
from ..storage.store import Store
from ..study.plan import Plan
from ..study.run import Run, SeedRuns
from . import slurm
from .batch import RunBatch
from .execution import Outcome, execute, is_finished
from .extraction import extract_features
from .pool import run_in_workers
from .pooling import entries_of
from .progress_tracker import ProgressTracker
from .reuse import copy_cached_runs
from .tracking import Tracker
from .tuning import Tuning, tune


def run_plan(plan: Plan, out: Path, display: Display) -> Report:
    """Do the unfinished trials and runs, and write the tables. Raise `RunsFailed` last, if any did."""
    store = Store(out)
    with claimed(store, plan.record):
        if not plan.allocation.slurm and slurm.queued(store):
            raise UserError(f"{out}: Slurm jobs are using this folder. Add --slurm to rejoin them.")
        tracker = Tracker(store, plan.record.name, plan.task, display.say)
        tuning = tune(plan, store, partial(_complete, plan=plan, store=store, display=display, noun="trial"))
        plan = plan.tuned()
        by_seed, outcomes = _run_all(plan, tuning, store, tracker, display)
        slurm.tidy(store)
        entries = [entry for own in by_seed.values() for entry in own]
        record = replace(plan.record, entries=entries, trials=tuning.trials)
        keep_imported(record, store, display.say).write(store)
        add_metrics(store, plan.task, plan.metrics)
        results = write_report(store, plan.task, figures=plan.config.figures)
        tracker.catch_up(by_seed, tuning.trials)

    if not display.console.quiet:
        print_result(for_terminal(results.document))
    page = f"; open {out / 'report.html'}" if plan.config.figures else ""
    display.say(f"Results are in {out}{page}. {tracker.hint()}")
    tried = [run for run in plan.runs if run.search not in tuning.no_choice]
    failed = [*tuning.failed, *((run, outcomes[run.folder]) for run in tried if run.folder in outcomes)]
    problems = [
        f"{run} failed: {outcome.reason}" + (f" (see {out / run.failure})" if store.has(run.failure) else "")
        for run, outcome in failed
        if outcome.status == "failed"
    ]
    if tracker.error:
        problems.append(f"{tracker.error}. The results are stored; repeat the command to log them.")
    if problems:
        raise RunsFailed("\n".join(problems), results.scores)
    return results


def _run_all(
    plan: Plan, tuning: Tuning, store: Store, tracker: Tracker, display: Display
) -> tuple[dict[str, list[Entry]], dict[str, Outcome]]:
    """Each seed's entries by its title, and the outcomes of the runs that did not finish by their folders."""
    for section, labels in {id(each): each for seed in plan.seeds for each in seed.sections}.values():
        store.write_truth(f"{section.test_corpus}-{section.partition}", labels)
    # Untuned settings must not stand in for those of a search that chose none.
    outcomes = {
        run.folder: tuning.no_choice[run.search] for run in plan.runs if run.search in tuning.no_choice
    }
    runs = [run for run in plan.runs if run.folder not in outcomes]
    users: dict[str, list[SeedRuns]] = defaultdict(list)
    for seed in plan.seeds:
        for run in seed.all_runs:
            users[run.folder].append(seed)

    def log_seeds(run: Run, outcome: Outcome, waiting: Container[str]) -> None:
        if outcome.status != "finished":
            outcomes[run.folder] = outcome
        for seed in users[run.folder]:
            if not any(each.folder in waiting for each in seed.all_runs):
                tracker.log_run(str(seed), entries_of(seed, outcomes, store))

    _complete(runs, plan, store, display, "run", log_seeds)
    for run in {run.folder: run for run in reversed(runs)}.values():
        _store_postprocessing(run, store)
    return {str(seed): entries_of(seed, outcomes, store) for seed in plan.seeds}, outcomes


def _complete(
    runs: list[Run],
    plan: Plan,
    store: Store,
    display: Display,
    noun: str,
    on_end: Callable[[Run, Outcome, Container[str]], None] = lambda run, outcome, waiting: None,
) -> dict[str, Outcome]:
    """Do what is missing of `runs`, and return the outcomes of those that did not finish, by their folders.

    `on_end` also gets the folders of the runs that are still to end.
    """
    # A queued job may be writing to the folder of a run that could be copied.
    for folder, count in ({} if slurm.queued(store) else copy_cached_runs(runs, plan, store)).items():
        display.say(f"Copied {plural(count, f'equal {noun}')} from {folder}")
    unfinished = [run.folder for run in runs if not is_finished(run, store)]
    done = len(runs) - len(unfinished)
    display.say(f"{plural(len(runs), noun)}, {done} already finished ({plan.allocation})")
    twins: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        twins[run.folder].append(run)
    waiting, outcomes = dict.fromkeys(unfinished), dict[str, Outcome]()

    def end(run: Run, outcome: Outcome) -> None:
        del waiting[run.folder]
        if outcome.status != "finished":
            outcomes[run.folder] = outcome
        on_end(run, outcome, waiting)

    batch = [Run.joint(twins[folder]) for folder in waiting]
    if batch:
        extract_features(batch, plan.allocation.cards, display)
        with display.bar():
            _dispatch(batch, plan, store, ProgressTracker(batch, len(plan.allocation.devices), display, end))
    return outcomes


def _store_postprocessing(run: Run, store: Store) -> None:
    """For finished runs too, since a plan may change their median filter without training them."""
    name, content = f"{run.folder}/readout.json", run.data.postprocessing
    if store.has(run.record) and not (store.has(name) and store.read_json(name).items() >= content.items()):
        store.write_json(name, content)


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

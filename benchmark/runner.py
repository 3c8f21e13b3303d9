"""Carrying out a plan: features first, then each run, then the tables."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from lubench.description import describe
from lubench.errors import RunsFailed, UserError
from lubench.execution import Outcome, execute, is_finished
from lubench.experiment import Experiment
from lubench.parallel import cores, in_threads
from lubench.plan import Run, make_plan
from lubench.prepared import PreparedCorpus
from lubench.progress import Display, Estimate, clock, plural
from lubench.record import Entry
from lubench.results import Results, write_results
from lubench.store import Store
from lubench.tracking import Tracker


def run_experiment(experiment: Experiment, out: Path, device: str, display: Display) -> Results:
    """Do every run that is not finished, and write the tables. Raise `RunsFailed` last, if any did."""
    for problem in experiment.problems:
        display.say(f"Warning: {problem}")
    corpora = []
    for name, choice in experiment.corpora.items():
        display.say(f"Loading {name}")
        corpora.append(PreparedCorpus.load(name, choice.build(), choice.path, list(experiment.config.report)))
    record = describe(experiment, corpora)
    for note in dict.fromkeys(note for section in record.sections for note in section.notes):
        display.say(f"  {note}")
    runs = make_plan(experiment, corpora, device)

    with _locked(out) as store:
        tracker = Tracker(store, experiment.name)
        if tracker.error:
            display.say(f"Warning: {tracker.error}")
        entries = _run_all(runs, store, experiment.config.threads or cores(), tracker, display)
        replace(record, entries=entries).write(store)
        terminal = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        results = write_results(store, terminal)
        tracker.log_tables()

    if not display.console.quiet:
        print(results.leaderboard, flush=True)
    display.say(f"Results are in {out}. {tracker.hint()}")
    failed = {entry.run: entry for entry in entries if entry.status == "failed"}.values()
    problems = [
        f"{e.method} on {e.train_corpus}, seed {e.seed} failed: {e.reason} (see {out / e.run}/failure.json)"
        for e in failed
    ]
    if tracker.error:
        problems.append(f"{tracker.error}. The results are stored; repeat the command to log them.")
    if problems:
        raise RunsFailed("\n".join(problems), results.scores)
    return results


@contextmanager
def _locked(out: Path) -> Iterator[Store]:
    lock = FileLock(out / ".lock")
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise UserError(
            f"{out}: another lubench command is using this folder. Wait, or give --out."
        ) from error
    except OSError as error:
        raise UserError(f"{out}: cannot be used as the output folder ({error.strerror})") from error
    try:
        yield Store(out)
    finally:
        lock.release()


def _run_all(runs: list[Run], store: Store, threads: int, tracker: Tracker, display: Display) -> list[Entry]:
    pending = [run for run in runs if not is_finished(run, store)]
    place = f"{runs[0].setup.device}, {plural(threads, 'thread')}"
    display.say(f"{plural(len(runs), 'run')}, {len(runs) - len(pending)} already finished ({place})")
    _extract_features(pending, display)

    waiting = {id(run): number for number, run in enumerate(pending, start=1)}
    estimate = Estimate([(run.label, run.corpus.name) for run in pending])
    corpora = {run.corpus.name: run.corpus for run in runs}.values()
    labels = {
        (c.name, n): store.write_truth(f"{c.name}-{n}", p) for c in corpora for n, p in c.reported.items()
    }
    entries = []
    with display.bar():
        for run in runs:
            outcome = Outcome("finished")
            if number := waiting.get(id(run)):
                outcome = _run_one(run, store, threads, (number, len(pending)), estimate, display)
            corpus = run.corpus.name
            own = [
                Entry(
                    *(corpus, corpus, name, run.label, run.setup.seed, outcome.status, outcome.reason),
                    *(run.folder, run.predictions(name), labels[corpus, name]),
                )
                for name in run.corpus.reported
            ]
            tracker.log_run(str(run), own)
            entries += own
    return entries


def _run_one(
    run: Run, store: Store, threads: int, position: tuple[int, int], estimate: Estimate, display: Display
) -> Outcome:
    number, total = position
    title, start = f"[{number}/{total}] {run}", time.monotonic()

    def remaining(seconds: float | None) -> str:
        return f", about {clock(seconds)} left" if seconds else ""

    def progress(epoch: int, epochs: int) -> None:
        left = estimate.left(time.monotonic() - start, epoch / epochs)
        display.show(
            f"{title}: epoch {epoch} of {epochs}{remaining(left)}", (number - 1 + epoch / epochs) / total
        )

    display.show(title + remaining(estimate.left()), (number - 1) / total)
    outcome = execute(run, store, threads, progress)
    seconds = time.monotonic() - start
    estimate.finish(seconds if outcome.status == "finished" and not run.choice.cls.anchor else None)
    reason = f" ({outcome.reason})" if outcome.reason else ""
    display.say(f"{title}: {outcome.status}{reason} in {clock(seconds)}{remaining(estimate.left())}")
    return outcome


def _extract_features(runs: list[Run], display: Display) -> None:
    """Fill the feature cache on all cores."""
    for run in {(run.label, run.corpus.name): run for run in runs}.values():
        feature, corpus = run.method().feature, run.corpus
        if feature is None:
            continue
        parts = [corpus.train, *corpus.reported.values(), *filter(None, [corpus.monitor])]
        speeches = dict.fromkeys(recording.speech for part in parts for recording in part.recordings)
        if missing := [speech for speech in speeches if not feature.is_ready(speech)]:
            text = f"Extracting {type(feature).__name__} for {corpus.name}"
            display.say(text)
            # The run that needs the feature meets the same error, and is recorded as failed.
            with suppress(Exception):
                display.count(text, in_threads(feature.prepare, missing), len(missing))

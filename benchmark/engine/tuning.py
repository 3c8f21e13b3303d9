"""Carrying out a plan's searches, a round of trials at a time."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from ..base.files import digest
from ..storage.plan_record import Section, Trial
from ..storage.store import Store
from ..study.plan import Plan
from ..study.run import Run
from ..study.search import Proposal, Search
from .execution import Outcome, is_finished

#: Does what is missing of some runs. It returns the outcomes of those that did not finish, by their folders.
Complete = Callable[[list[Run]], Mapping[str, Outcome]]
_DIVERGED = Outcome("failed", "this and every other trial diverged. Search among lower learning rates")


@dataclass
class Tuning:
    """What came of the searches. `no_choice` says why some chose nothing, by their `Run.search`."""

    trials: list[Trial] = field(default_factory=list)
    no_choice: dict[object, Outcome] = field(default_factory=dict)
    failed: list[tuple[Run, Outcome]] = field(default_factory=list)


def tune(plan: Plan, store: Store, complete: Complete) -> Tuning:
    """Take every search as far as it goes.

    A trial that diverges or declines is merely the worst. One that fails may succeed the next time, and so
    its search ends without a choice.
    """
    tuning, outcomes = Tuning(), dict[str, Outcome]()
    while True:
        rounds = {key: search.ask() for key, search in plan.searches.items() if key not in tuning.no_choice}
        runs = sorted((each.run for own in rounds.values() for each in own), key=lambda run: run.trial)
        if not runs:
            break
        outcomes |= complete(runs)
        for key, proposals in rounds.items():
            unfinished = [
                (each.run, outcomes[each.run.folder]) for each in proposals if each.run.folder in outcomes
            ]
            failed = [(run, outcome) for run, outcome in unfinished if outcome.status == "failed"]
            if failed:
                tuning.failed += failed
                tuning.no_choice[key] = Outcome(
                    "failed", f"trial {failed[0][0].trial}: {failed[0][1].reason}"
                )
            elif proposals:
                plan.searches[key].tell(_losses(plan.searches[key], store)[-len(proposals) :])

    sections = {seed.runs[0].corpus: seed.sections[0][0] for seed in plan.seeds}
    for key, search in plan.searches.items():
        if not search.chosen and key not in tuning.no_choice:
            first = search.proposals[0].run
            tuning.no_choice[key] = outcomes.get(first.folder, _DIVERGED)
            if first.folder not in outcomes:
                tuning.failed.append((first, _DIVERGED))
        tuning.trials += _finished_trials(search, sections[search.start.corpus], store)
    return tuning


def _finished_trials(search: Search, section: Section, store: Store) -> Iterator[Trial]:
    metric = _metric(search, store)
    for proposal, record in _records(search, store):
        if record:
            run, values = proposal.run, record["validation"].get(metric, {}).values()
            yield Trial(
                section.train_corpus,
                section.condition,
                run.label,
                run.fold,
                run.trial,
                proposal.settings,
                metric,
                value=fmean(values) if values and all(map(math.isfinite, values)) else None,
                chosen=proposal is search.chosen,
                epochs=record["epochs"],
                seconds=record["training_seconds"],
                run=run.folder,
            )


def foreseen_trials(search: Search, store: Store) -> list[Run]:
    """A search's trials, for a dry run. Stand-ins take the place of those that depend on unfinished ones."""
    while (proposals := search.ask()) and all(is_finished(each.run, store) for each in proposals):
        search.tell(_losses(search, store)[-len(proposals) :])
    later = range(len(search.proposals) + 1, search.trials + 1)
    stand_ins = [replace(search.start, trial=n, key=digest(search.start.key, search.space, n)) for n in later]
    return [each.run for each in search.proposals] + stand_ins


def _records(search: Search, store: Store) -> Iterator[tuple[Proposal, dict[str, Any]]]:
    """Each trial with its stored record, which is empty if it did not finish."""
    for each in search.proposals:
        yield each, store.read_json(each.run.record) if store.has(each.run.record) else {}


def _metric(search: Search, store: Store) -> str:
    """All trials of a search are judged by the metric of the first that has scores."""
    selection = search.start.selection
    assert selection
    scored = (record["validation"] for _, record in _records(search, store) if record.get("validation"))
    return next(map(selection.metric_of, scored), selection.metrics[0])


def _losses(search: Search, store: Store) -> list[float]:
    selection, metric = search.start.selection, _metric(search, store)
    assert selection
    scores = [record.get("validation", {}) for _, record in _records(search, store)]
    losses = [selection.loss(metric, each) if metric in each else math.inf for each in scores]
    return [loss if math.isfinite(loss) else math.inf for loss in losses]

"""The plan: one run for every seed, condition, corpus, split and method."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..base.errors import UserError
from ..base.files import digest
from ..base.progress import Display, showing_progress
from ..base.startup import collecting_seldom
from ..models.component import ComponentSpec
from ..models.metric import Metric
from ..storage.plan_record import Axes, PlanRecord
from ..tasks.loading import LoadedCorpus, load_corpus
from ..tasks.task import Request, StagedCorpus, Task
from .allocation import Allocation
from .config import TASK_KEYS, Config
from .experiment import Experiment
from .grid import MOST_RUNS, Condition, distinct, refuse_if_idle
from .identity import Identity
from .record import plan_record
from .run import Run, SeedRuns
from .run_maker import RunMaker
from .search import Search


@dataclass(frozen=True)
class Plan:
    """The runs, where they go, what the tables say of them, and the plugins that they need."""

    seeds: list[SeedRuns]
    allocation: Allocation
    record: PlanRecord
    plugins: list[Path]
    config: Config
    task: Task
    metrics: list[type[Metric]]
    #: By the `Run.search` of the runs whose settings they choose.
    searches: dict[object, Search]

    def tuned(self) -> Plan:
        """The plan with the chosen settings, in every run whose search has made its choice."""

        def tuned(run: Run) -> Run:
            search = self.searches.get(run.search)
            return run.with_settings(search.chosen.settings) if search and search.chosen else run

        seeds = [
            SeedRuns(list(map(tuned, each.runs)), each.sections, each.refit and tuned(each.refit))
            for each in self.seeds
        ]
        return replace(self, seeds=seeds)

    @cached_property
    def runs(self) -> list[Run]:
        return [run for seed in self.seeds for run in seed.all_runs]


@collecting_seldom()
def make_plan(experiment: Experiment, allocate: Callable[[int], Allocation], display: Display) -> Plan:
    """Load and split the corpora. `allocate` takes the number of splits.

    Seeds vary slowest, so that an interrupted plan has results for every method.
    """
    if experiment.grid.tests and len(experiment.corpora) < 2:
        display.say("Warning: one corpus gives no cross-corpus test. Give --data for each of two or more.")
    for problem in experiment.problems:
        display.say(f"Warning: {problem}")
    corpora = list(_stage(experiment, display))
    setups = [staged.splits[0](experiment.config.first_seed).setup for _, staged, _ in corpora]
    grid, equals = distinct(experiment.grid, {(each.per_clip, each.supplied_width > 0) for each in setups})
    experiment = replace(experiment, grid=grid, notes=experiment.notes + equals)
    splits = sum(len(staged.splits) for _, staged, _ in corpora)
    if splits * (experiment.config.seeds + experiment.config.tune.trials) * len(grid.variants) > MOST_RUNS:
        raise UserError(
            f"with {splits:,} folds, there are over {MOST_RUNS:,} runs. Give fewer `folds` or trials."
        )
    allocation, identities = allocate(splits), Identity.of_all(experiment.methods)

    seeds, searches = list[SeedRuns](), dict[object, Search]()
    for condition, staged, for_trials in corpora:
        maker = RunMaker(experiment, condition, staged, identities, allocation)
        seeds += maker.seed_runs()
        if for_trials:
            searches |= maker.searches(for_trials)
    for axis in grid.axes:
        if axis.kind != "method":
            refuse_if_idle(axis, map(_cell, seeds))
    sections = list({section.place: section for each in seeds for section, _ in each.sections}.values())
    for note in dict.fromkeys(note for each in sections for note in each.notes):
        display.say(f"  {note}")
    precisions = {each.runs[0].label: each.runs[0].setup.precision for each in seeds}
    record = plan_record(experiment, identities, precisions, sections, searches)
    seeds.sort(key=lambda each: each.runs[0].setup.seed)
    config, task = experiment.config, experiment.task
    return Plan(seeds, allocation, record, experiment.plugins, config, task, experiment.metrics, searches)


def _stage(
    experiment: Experiment, display: Display
) -> Iterator[tuple[Condition, StagedCorpus, StagedCorpus | None]]:
    """Each condition's corpora as the reported runs get them, and as any trials do.

    A corpus is loaded once for each choice of its settings.
    """
    task, loaded = experiment.task, dict[str, LoadedCorpus]()

    def load(name: str, choice: ComponentSpec, frame_rate: float | None) -> LoadedCorpus:
        key = digest(name, choice.given, frame_rate)
        if key not in loaded:
            display.say(f"Loading {name}")
            with showing_progress(display):
                loaded[key] = load_corpus(name, choice.build(), choice.path, frame_rate)
        return loaded[key]

    for condition in experiment.grid.conditions:
        config = condition.config
        corpora = {name: load(name, choice, config.frame_rate) for name, choice in condition.corpora.items()}
        options = task.options(**{k: v for k, v in config.options.items() if TASK_KEYS[k] is task})
        request = Request(corpora, options, config.folds, experiment.config.report, experiment.grid.tests)
        if config.patience or config.tune.trials:
            validated = list(task.stage(replace(request, validated=True)))
        # Without early stopping, the reported runs need no validation, and train on those speakers too.
        staged = validated if config.patience else list(task.stage(request))
        for number, each in enumerate(staged):
            yield condition, each, validated[number] if config.tune.trials else None


def _cell(seed: SeedRuns) -> tuple[object, Axes, object]:
    """The place in the grid, and all that decides the scores."""
    first, section = seed.runs[0], seed.sections[0][0]
    models = [(run.key, [each.key for each in run.data.evaluated]) for run in seed.runs]
    scored = digest(models, [labels.key for _, labels in seed.sections])
    return (first.label, section.train_corpus, first.setup.seed), section.condition, scored

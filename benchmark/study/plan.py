"""The plan: one run for every seed, condition, corpus, split and method."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..base.errors import UserError
from ..base.files import digest
from ..base.progress import Display, plural, showing_progress
from ..models.component import ComponentSpec
from ..models.metric import Metric
from ..storage.plan_record import Axes, MethodInfo, PlanRecord, Section, spelled
from ..storage.store import FORMAT
from ..tasks.loading import LoadedCorpus, changed_settings, load_corpus
from ..tasks.task import Request, RunData, StagedCorpus, Task
from .allocation import Allocation
from .config import TASK_KEYS, Config
from .experiment import Experiment
from .grid import MOST_RUNS, Condition, distinct, refuse_if_idle
from .identity import Identity
from .run import Run, SeedRuns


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

    @cached_property
    def runs(self) -> list[Run]:
        return [run for seed in self.seeds for run in seed.all_runs]


def make_plan(experiment: Experiment, allocate: Callable[[int], Allocation], display: Display) -> Plan:
    """Load and split the corpora. `allocate` takes the number of splits.

    Seeds vary slowest, so that an interrupted plan has results for every method.
    """
    if experiment.grid.tests and len(experiment.corpora) < 2:
        display.say("Warning: one corpus gives no cross-corpus test. Give --data for each of two or more.")
    for problem in experiment.problems:
        display.say(f"Warning: {problem}")
    corpora = list(_stage(experiment, display))
    setups = [staged.splits[0](experiment.config.first_seed).setup for _, staged in corpora]
    grid, equals = distinct(experiment.grid, {(each.per_clip, each.supplied_width > 0) for each in setups})
    experiment = replace(experiment, grid=grid, notes=experiment.notes + equals)
    splits = sum(len(staged.splits) for _, staged in corpora)
    if splits * experiment.config.seeds * len(grid.variants) > MOST_RUNS:
        raise UserError(f"with {splits:,} folds, there are over {MOST_RUNS:,} runs. Give fewer `folds`.")
    allocation, identities = allocate(splits), Identity.of_all(experiment.methods)

    seeds = [
        each
        for condition, staged in corpora
        for each in _seed_runs(experiment, condition, staged, identities, allocation)
    ]
    for axis in grid.axes:
        if axis.kind != "method":
            refuse_if_idle(axis, map(_cell, seeds))
    sections = list({section.place: section for each in seeds for section, _ in each.sections}.values())
    for note in dict.fromkeys(note for each in sections for note in each.notes):
        display.say(f"  {note}")
    precisions = {each.runs[0].label: each.runs[0].setup.precision for each in seeds}
    record = _record(experiment, identities, precisions, sections)
    seeds.sort(key=lambda each: each.runs[0].setup.seed)
    return Plan(
        seeds, allocation, record, experiment.plugins, experiment.config, experiment.task, experiment.metrics
    )


def _stage(experiment: Experiment, display: Display) -> Iterator[tuple[Condition, StagedCorpus]]:
    """Each corpus is loaded once for each choice of its settings."""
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
        yield from ((condition, staged) for staged in task.stage(request))


def _seed_runs(
    experiment: Experiment,
    condition: Condition,
    staged: StagedCorpus,
    identities: Mapping[str, Identity],
    allocation: Allocation,
) -> Iterator[SeedRuns]:
    config, methods = condition.config, experiment.methods
    precision = allocation.precision if config.precision == "auto" else config.precision
    reduced = [
        label for label, choice in methods.items() if precision != "float32" and choice.build().reducible
    ]
    notes = list(experiment.notes)
    if reduced:
        notes.append(f"Trained with their largest matrix products in bfloat16: {', '.join(reduced)}.")
    sections = [
        (replace(each, notes=each.notes + notes, condition=condition.axes | each.condition), labels)
        for each, labels in staged.sections
    ]
    axes = sections[0][0].condition
    corpus = f"{staged.name} ({spelled(axes)})" if axes else staged.name

    def run(label: str, data: RunData, seed: int, fold: str) -> Run:
        choice, identity = methods[label], identities[label]
        setup = replace(
            data.setup,
            seed=seed,
            precision=precision if label in reduced else "float32",
            # For most methods another filter needs no new training.
            median_frames=data.setup.median_frames if choice.cls.calibrates else 1,
        )
        key = digest(FORMAT, identity.key, identity.feature, data.key, setup.as_json())
        return Run(label, choice, identity, corpus, data, setup, key, fold).on(allocation.devices[0])

    for seed in range(config.first_seed, config.first_seed + config.seeds):
        splits = [split(seed) for split in staged.splits]
        names = [f"fold {number + 1}" for number in range(len(splits))] if len(splits) > 1 else [""]
        wanted = config.refit and seed == config.first_seed
        everything = staged.everything(seed) if wanted and staged.everything else None
        for label in methods:
            runs = [run(label, data, seed, name) for data, name in zip(splits, names, strict=True)]
            yield SeedRuns(runs, sections, run(label, everything, seed, "all folds") if everything else None)


def _cell(seed: SeedRuns) -> tuple[object, Axes, object]:
    """The place in the grid, and all that decides the scores."""
    first, section = seed.runs[0], seed.sections[0][0]
    models = [(run.key, [each.key for each in run.data.evaluated]) for run in seed.runs]
    scored = digest(models, [labels.key for _, labels in seed.sections])
    return (first.label, section.train_corpus, first.setup.seed), section.condition, scored


def _record(
    experiment: Experiment,
    identities: Mapping[str, Identity],
    precisions: Mapping[str, str],
    sections: list[Section],
) -> PlanRecord:
    """The experiment's record, as yet without entries."""
    about = {}
    for label, variant in experiment.grid.variants.items():
        budget, reduced = _budget(variant.choice)
        about[label] = MethodInfo(
            variant.choice.cls.name,
            variant.base,
            variant.axes,
            identities[label].key,
            precisions[label],
            budget,
            reduced=reduced,
        )
    return PlanRecord(
        experiment.name,
        experiment.config.description,
        experiment.config.seeds,
        {label: changed_settings(choice.build()) for label, choice in experiment.methods.items()},
        [label for label, choice in experiment.methods.items() if choice.cls.baseline],
        sections,
        entries=[],
        axes=list(dict.fromkeys([*experiment.grid.columns, *sections[0].condition])),
        about=about,
        reduced=experiment.config.reduced,
        over=experiment.config.over,
    )


def _budget(choice: ComponentSpec) -> tuple[str, bool]:
    """How much a method trains, in words, and whether that is less than by default."""
    full, own = choice.cls().budget(), choice.build().budget()
    reduced = {unit: f"(reduced from {full[unit]:,})" for unit in own if own[unit] < full.get(unit, 0)}
    parts = []
    for unit, count in own.items():
        noun, *rest = unit.split()
        parts.append(" ".join([plural(count, noun), *rest, reduced.get(unit, "")]).strip())
    return ", ".join(parts), bool(reduced)

"""What the tables say of a plan's methods: their settings, their budgets and their tuning."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..base.files import digest
from ..base.progress import plural
from ..base.search_space import describe
from ..models.component import ComponentSpec
from ..storage.plan_record import MethodInfo, PlanRecord, Section
from ..tasks.loading import changed_settings
from .experiment import Experiment
from .identity import Identity
from .search import Search


def plan_record(
    experiment: Experiment,
    identities: Mapping[str, Identity],
    precisions: Mapping[str, str],
    sections: list[Section],
    searches: Mapping[object, Search],
) -> PlanRecord:
    """The experiment's record, as yet without entries."""
    about, settings, tune = {}, {}, experiment.config.tune
    stops = all(condition.config.patience for condition in experiment.grid.conditions)
    for label, variant in experiment.grid.variants.items():
        own = [search for search in searches.values() if search.start.label == label]
        space = {name: describe(values) for search in own for name, values in search.space.items()}
        budget, reduced = _budget(variant.choice, stops, space)
        about[label] = MethodInfo(
            variant.choice.cls.name,
            variant.base,
            variant.axes,
            identities[label].key,
            precisions[label],
            budget,
            reduced=reduced,
        )
        if own:
            identity = digest(identities[label].key, tune.trials, tune.metric, space)
            about[label] = replace(about[label], identity=identity, trials=tune.trials, search_space=space)
        method = variant.choice.build()
        unlisted = space.keys() | (method.ignored(per_clip=True) & method.ignored(per_clip=False))
        settings[label] = {
            name: value for name, value in changed_settings(method).items() if name not in unlisted
        }
    return PlanRecord(
        experiment.name,
        experiment.config.description,
        experiment.config.seeds,
        settings,
        [label for label, choice in experiment.methods.items() if choice.cls.baseline],
        sections,
        entries=[],
        axes=list(dict.fromkeys([*experiment.grid.columns, *sections[0].condition])),
        about=about,
        reduced=experiment.config.reduced,
        over=experiment.config.over,
    )


def _budget(choice: ComponentSpec, stops_early: bool, searched: Collection[str]) -> tuple[str, bool]:
    """How much a method trains, in words, and whether that is less than by default."""
    full, own = choice.cls().budget(), choice.build().budget()
    # The config's value of a searched setting is only the first trial's.
    tuned = [unit for unit in own if f"{unit}s" in searched]
    own = {unit: count for unit, count in own.items() if unit not in tuned}
    reduced = {unit: f"(reduced from {full[unit]:,})" for unit in own if own[unit] < full.get(unit, 0)}
    parts = [f"a tuned number of {unit}s" for unit in tuned]
    for unit, count in own.items():
        noun, *rest = unit.split()
        limit = "at most" if stops_early and unit == "epoch" else ""
        parts.append(" ".join([limit, plural(count, noun), *rest, reduced.get(unit, "")]).strip())
    return ", ".join(parts), bool(reduced)

"""The runs and the searches of one training corpus under one condition."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..base.files import digest
from ..base.search_space import Uniform, Values
from ..models.component import ComponentSpec
from ..models.wrapper import Wrapper
from ..storage.plan_record import ALL_FOLDS, spelled
from ..tasks.task import RunData, StagedCorpus
from .allocation import Allocation
from .experiment import Experiment
from .grid import Condition
from .identity import Identity
from .run import Run, SeedRuns
from .search import TRIAL_SEED, Search


class RunMaker:
    def __init__(
        self,
        experiment: Experiment,
        condition: Condition,
        staged: StagedCorpus,
        identities: Mapping[str, Identity],
        allocation: Allocation,
    ) -> None:
        self.config, self.methods, self.staged = condition.config, experiment.methods, staged
        self.identities, self.allocation = identities, allocation
        self.selection = experiment.selection(self.config.patience)
        self.precision = allocation.precision if self.config.precision == "auto" else self.config.precision
        self.reduced = [
            label
            for label, choice in self.methods.items()
            if self.precision != "float32" and choice.build().reducible
        ]
        notes = list(experiment.notes)
        if self.reduced:
            notes.append(
                f"Trained with their largest matrix products in bfloat16: {', '.join(self.reduced)}."
            )
        self.sections = []
        for section, labels in staged.sections:
            section = replace(
                section, notes=section.notes + notes, condition=condition.axes | section.condition
            )
            if self.config.patience:
                protocol = digest(section.protocol, self.config.patience, self.selection.metrics)
                section = replace(section, protocol=protocol, selection=self.selection.stopping_rule())
            self.sections.append((section, labels))
        axes = self.sections[0][0].condition
        self.corpus = f"{staged.name} ({spelled(axes)})" if axes else staged.name

    def seed_runs(self) -> Iterator[SeedRuns]:
        """With the settings that the config gives."""
        for seed in range(self.config.first_seed, self.config.first_seed + self.config.seeds):
            splits = self._splits(self.staged, seed, refit=seed == self.config.first_seed)
            for label, choice in self.methods.items():
                identity = self.identities[label]
                runs = {
                    fold: self._run(label, choice, identity, data, seed, fold)
                    for fold, data in splits.items()
                }
                refit = runs.pop(ALL_FOLDS, None)
                yield SeedRuns(list(runs.values()), self.sections, refit)

    def searches(self, validated: StagedCorpus) -> dict[object, Search]:
        """One for each method that has something to tune, and for each split, so that folds nest them."""
        found: dict[object, Search] = {}
        splits = self._splits(validated, TRIAL_SEED, refit=True)
        per_clip = next(iter(splits.values())).setup.per_clip
        for label, choice in self.methods.items():
            space = _effective(choice, choice.search_space(label), per_clip)
            if not space:
                continue
            if issubclass(choice.cls, Wrapper) and space.keys() <= choice.cls.base.setting_types().keys():
                # Its trials fit the base alone, and are the base's own if that runs too.
                known = choice.cls.base.setting_types()
                choice = ComponentSpec(choice.cls.base, {k: v for k, v in choice.given.items() if k in known})
            identity = Identity.of_all({label: choice})[label]
            for fold, data in splits.items():
                start = self._run(label, choice, identity, replace(data, evaluated=[]), TRIAL_SEED, fold)
                found[start.search] = Search(start, space, self.config.tune.trials)
        return found

    def _splits(self, staged: StagedCorpus, seed: int, refit: bool) -> dict[str, RunData]:
        """By the name of their fold."""
        if len(staged.splits) == 1:
            return {"": staged.splits[0](seed)}
        splits = {f"fold {number}": split(seed) for number, split in enumerate(staged.splits, start=1)}
        if refit and self.config.refit and staged.everything:
            splits[ALL_FOLDS] = staged.everything(seed)
        return splits

    def _run(
        self, label: str, choice: ComponentSpec, identity: Identity, data: RunData, seed: int, fold: str
    ) -> Run:
        setup = replace(
            data.setup,
            seed=seed,
            precision=self.precision if label in self.reduced else "float32",
            # For most methods another filter needs no new training.
            median_frames=data.setup.median_frames if choice.cls.calibrates else 1,
        )
        selection = self.selection if data.validation else None
        return (
            Run(label, choice, identity, self.corpus, data, setup, fold, selection)
            .on(self.allocation.devices[0])
            .keyed()
        )


def _effective(choice: ComponentSpec, space: Mapping[str, Values], per_clip: bool) -> dict[str, Values]:
    """The searched settings that have an effect, with the config's values or with one searched value."""
    ignored = set(choice.build().ignored(per_clip))
    for name, values in space.items():
        for value in (values.low, values.high) if isinstance(values, Uniform) else values:
            if ignored & space.keys():
                ignored &= replace(choice, given=choice.given | {name: value}).build().ignored(per_clip)
    return {name: values for name, values in space.items() if name not in ignored}

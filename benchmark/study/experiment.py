"""A config and the command line's overrides, resolved into methods and corpora with checked settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..base.errors import UserError, unknown
from ..base.spelling import Locator, respell, respelled
from ..base.validation import checked
from ..data.adapter import Adapter
from ..models.component import ComponentSpec, owners
from ..models.method import Learner
from ..models.metric import Metric
from ..models.registry import Registry, load_registry
from ..reporting.plugin_metrics import metrics_for
from ..tasks.task import Task, find_task
from .config import CONFIG_TYPES, NESTED_TYPES, TASK_KEYS, Config, find_config, read_config, shipped_configs
from .grid import MOST_RUNS, PROTOCOL, Grid, expand
from .selection import Selection

_SETTABLE = ("description", "seeds", "first_seed", "report", "threads", "figures", "refit", "reduced")
_SETTABLE += tuple(dict.fromkeys(["over", *PROTOCOL, *TASK_KEYS]))  # type: ignore[assignment]
#: A method's or a corpus's own setting of one of these names goes before the config's key.
_YIELDING = set(_SETTABLE) - {"description", "seeds", "report", "median_filter", "threads"}
_ON_DEV = (
    "A grid over a method's settings is reported on dev, so that no choice is made on test. Run the chosen "
    "settings alone, with report=test, for their test scores."
)


@dataclass
class Experiment:
    """What to run. Methods and corpora are keyed by the names that the tables show."""

    name: str
    config: Config
    grid: Grid
    corpora: dict[str, ComponentSpec]
    problems: list[str]
    plugins: list[Path]
    metrics: list[type[Metric]] = field(default_factory=list)
    #: For every table.
    notes: list[str] = field(default_factory=list)

    @property
    def methods(self) -> dict[str, ComponentSpec]:
        return {label: variant.choice for label, variant in self.grid.variants.items()}

    @property
    def task(self) -> Task:
        return find_task(next(iter(self.methods.values())).cls.task)

    def selection(self, patience: int | None) -> Selection:
        """How validation speakers judge the methods."""
        task, plugins = self.task, {metric.name: metric for metric in self.metrics}
        better = {**task.better, **{name: metric.direction() for name, metric in plugins.items()}}
        metric = respell(self.config.tune.metric, ["auto", *better])
        if metric not in ("auto", *better):
            raise UserError(f"tune.metric: {unknown('metric', metric, better)}")
        metrics = task.criteria if metric == "auto" else tuple(dict.fromkeys([metric, task.criteria[-1]]))
        return Selection(task.name, metrics, better, patience, plugins.get(metric))

    @property
    def runs_per_method(self) -> int:
        return len(self.grid.conditions) * len(self.corpora) * self.config.seeds

    def __len__(self) -> int:
        return len(self.grid.variants) * self.runs_per_method


def resolve(
    config_name: str | Path,
    data: Mapping[str, str | Path | None] | None = None,
    methods: Sequence[str | type[Learner]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path | type] = (),
    grid: Mapping[str, Any] | None = None,
    settings_from: str | Path | None = None,
) -> Experiment:
    """Read a config and apply the overrides. Every mistake in either is found here."""
    file = find_config(config_name)
    config = read_config(file)
    registry, added = load_registry(plugins, [_beside(file, plugin) for plugin in config.plugins])
    config, known = _respelled(config, registry, str(file))
    for key, value in config.options.items():
        if key in TASK_KEYS[key].file_keys:
            config.options[key] = str(_beside(file, value))
    overrides, grid = respelled(overrides or {}, known, "--set"), respelled(grid or {}, known, "--grid")
    data = respelled(data or {}, [*config.corpora, *registry.corpora], "--data")

    listed = {
        label: _method(registry, label, entry, f"{file}, methods.{label}")
        for label, entry in config.methods.items()
    }
    if methods is None:
        used = {choice.cls for choice in listed.values()}
        methods = [*listed, *(cls.name for cls in added if issubclass(cls, Learner) and cls not in used)]
    chosen = {}
    for method in methods:
        if not isinstance(method, str | type):
            raise UserError("methods takes names and classes, not instances. Give values in `settings`.")
        if isinstance(method, type):
            registry.add(method)
        label = method.name if isinstance(method, type) else respell(method, [*listed, *registry.methods])
        if label not in listed and label not in registry.methods and ":" not in label:
            registry.refuse("method", label, [*listed, *registry.methods], "--methods")
        chosen[label] = listed.get(label) or ComponentSpec(registry.method(label, "--methods"), {})
    if not chosen:
        raise UserError(f"{file}: no methods. List them under `methods`, or give --methods.")

    if listed.keys() - chosen.keys():
        # It may name methods that do not run.
        config.description = "At a reduced size or budget." if config.reduced else ""
    everyone = list((listed | chosen).values())
    corpora = _corpora(registry, file, config, data)
    for key in config.settings.keys() - set(PROTOCOL):
        owners(key, everyone, f"{file}, settings")
    config = _offer(config, config.settings, everyone, f"{file}, settings")
    if settings_from is not None:
        other = read_config(source := find_config(settings_from))
        config = replace(
            _offer(config, respelled(other.settings, known, str(source)), everyone, f"{source}, settings"),
            description=f"{config.description} Settings from {source.stem}. {other.description}".strip(),
            reduced=config.reduced or other.reduced,
            threads=other.threads,
            precision=other.precision,
        )
    everything = [*everyone, *corpora.values()]
    config = _override(config, overrides, corpora | listed | chosen, everything)
    for key in grid.keys() & overrides.keys():
        raise UserError(f"--grid and --set both give {key}. Leave one out.")
    config.grid |= checked({"grid": grid}, CONFIG_TYPES, "--grid")["grid"]

    pinned = {key for key in overrides if _is_configs(key, everything)}
    expanded = expand(config, chosen, listed, corpora, pinned, "--grid" if grid else f"{file}, grid")
    experiment = Experiment(file.stem, config, expanded, corpora, registry.problems, registry.files)
    if len(experiment) > MOST_RUNS:
        raise UserError(f"{file}: {len(experiment):,} runs, and a plan takes {MOST_RUNS:,}. Split the study.")
    for choices in (experiment.methods, *(condition.corpora for condition in expanded.conditions)):
        for label, choice in choices.items():
            choice.validate(f"{label} ({choice.cls.__name__})")
    _check_task(experiment, str(file))
    experiment.metrics = metrics_for(experiment.task, registry.metrics.values())
    # A wrong metric or search space is refused before the corpora are loaded.
    experiment.selection(config.patience)
    if config.tune.trials:
        for label, choice in experiment.methods.items():
            choice.search_space(label)
    varied = {axis.name for axis in expanded.axes if axis.kind == "method" and len(axis.values) > 1}
    if file in shipped_configs().values() and varied & {key.rpartition(".")[2] for key in grid}:
        # A shipped config's `report` is for its own grid, and says nothing of the user's.
        config.report = config.report if "report" in overrides else []
    if varied and not config.report:
        config.report = ["dev"]
        experiment.notes.append(_ON_DEV)
    return experiment


def _check_task(experiment: Experiment, place: str) -> None:
    """Refuse methods of two tasks, and a key that would be ignored."""
    tasks = {choice.cls.task: label for label, choice in experiment.methods.items()}
    if len(tasks) > 1:
        kinds = " and ".join(f"{label} is of the {task} task" for task, label in tasks.items())
        raise UserError(f"{place}: {kinds}, and a plan has one task. Choose with --methods.")
    for condition in experiment.grid.conditions:
        for key, value in condition.config.options.items():
            owner = TASK_KEYS[key]
            if owner is not experiment.task and value != getattr(owner.options, key):
                raise UserError(
                    f"{place}: {key} is for the {owner.name} task, and these methods are "
                    f"{experiment.task.name}"
                )


def choose_corpus(
    name: str, path: str | Path | None, settings: Mapping[str, Any], plugins: Sequence[str | Path | type]
) -> ComponentSpec:
    """One corpus, without a config."""
    registry, _ = load_registry(plugins)
    adapter = registry.adapter(respell(name, registry.corpora), "lubench inspect")
    choice = ComponentSpec(adapter, {}, None if path is None else _given(path))
    _check_path(choice, name, f"the corpus {name} needs a path")
    choice.update({key.removeprefix(f"{name}."): value for key, value in settings.items()}, "--set")
    choice.validate(name)
    return choice


def _respelled(config: Config, registry: Registry, place: str) -> tuple[Config, set[str]]:
    """The config with its names as lubench spells them, and all the names that a key can be made of."""
    classes = (*registry.methods.values(), *registry.corpora.values())
    keys = {key for cls in classes for key in cls.setting_types()}
    keys |= {*_SETTABLE, *NESTED_TYPES, "method", "adapter", "path", "test_corpus"}
    keys |= {key for inner in NESTED_TYPES.values() for key in inner}

    def entries(
        given: dict[str, dict[str, Any]], names: Collection[str], kind: str
    ) -> dict[str, dict[str, Any]]:
        found = {}
        for label, entry in given.items():
            entry = respelled(entry, keys, place)
            if kind in entry:
                entry[kind] = respell(entry[kind], names)
            found[label if kind in entry else respell(label, names)] = entry
        if len(found) < len(given):
            raise UserError(f"{place}: a {kind} is given twice, in two spellings")
        return found

    methods = entries(config.methods, registry.methods, "method")
    corpora = entries(config.corpora, registry.corpora, "adapter")
    known = keys | {*methods, *corpora, *registry.methods, *registry.corpora}
    settings, grid = respelled(config.settings, keys, place), respelled(config.grid, known, place)
    return replace(config, methods=methods, corpora=corpora, settings=settings, grid=grid), known


def _beside(file: Path, name: object) -> Path:
    """A path that a config gives."""
    return file.parent / Locator(file.parent)(str(Path(str(name).strip()).expanduser()))


def _given(name: str | Path) -> Path:
    """A path on the command line."""
    return path if (path := Path(name).expanduser()).exists() else Locator(Path())(str(path))


def _check_path(choice: ComponentSpec, label: str, missing: str) -> None:
    if choice.cls.needs_path and choice.path is None:
        raise UserError(missing)
    if choice.cls.needs_path and choice.path is not None and not choice.path.exists():
        hint = "" if str(choice.path).isprintable() else ". In YAML, a path with \\ takes no double quotes"
        raise UserError(f"{choice.path}: no such file or folder, for the corpus {label}{hint}")


def _offer(
    config: Config, settings: Mapping[str, Any], methods: Sequence[ComponentSpec], place: str
) -> Config:
    """Give each of `settings` to the methods that have it, or else to the config."""
    for key, value in settings.items():
        takers = [choice for choice in methods if choice.has(key)]
        for choice in takers:
            choice.offer(key, value, place)
        if key in PROTOCOL and not takers:
            config = config.with_values({key: value}, place)
    return config


def _is_configs(key: str, choices: Sequence[ComponentSpec]) -> bool:
    """Whether `--set key` means the config's key."""
    return key in _SETTABLE and not (key in _YIELDING and any(choice.has(key) for choice in choices))


def _override(
    config: Config,
    overrides: Mapping[str, Any],
    named: dict[str, ComponentSpec],
    everyone: Sequence[ComponentSpec],
) -> Config:
    # A setting for one method outranks the same setting for all, in whichever order they come.
    for key, value in sorted(overrides.items(), key=lambda item: "." in item[0]):
        place = f"--set {key}"
        label, _, name = key.rpartition(".")
        if _is_configs(key, everyone):
            config = config.with_values({key: value}, place)
        elif label in NESTED_TYPES and label not in named:
            inner = checked({name: value}, NESTED_TYPES[label], place, "key")
            config = config.with_values({label: inner}, place)
        elif not label:
            for choice in owners(key, everyone, place, [*_SETTABLE, "tune.trials", "tune.metric"]):
                choice.update({key: value}, place)
        elif label in named:
            named[label].update({name: value}, place)
        else:
            raise UserError(f"{place}: {unknown('method or corpus', label, named)}")
    return config


def _method(registry: Registry, label: str, entry: dict[str, Any], place: str) -> ComponentSpec:
    settings = dict(entry)
    choice = ComponentSpec(registry.method(str(settings.pop("method", label)), place), {})
    choice.update(settings, place)
    return choice


def _corpora(
    registry: Registry, file: Path, config: Config, data: Mapping[str, str | Path | None] | None
) -> dict[str, ComponentSpec]:
    corpora = {}
    for given in data or config.corpora:
        # `table:lab` is the adapter `table` under the name `lab`.
        kind, _, label = given.rpartition(":") if data and given not in config.corpora else ("", "", given)
        settings = dict(config.corpora.get(label, {})) | ({"adapter": kind} if kind else {})
        place = f"{file}, corpora.{label}" if label in config.corpora else "--data"
        on_line, name = (data or {}).get(given), str(settings.pop("adapter", label))
        if place == "--data" and name not in registry.corpora and ".csv" in f"{label}{on_line}":
            raise UserError(
                f"--data: unknown corpus {name!r}. For your own CSV file, write --data table=PATH, "
                "or --data table:NAME=PATH to name it."
            )
        if not label or label in corpora:
            raise UserError(f"--data {given}: each corpus needs a name of its own")
        adapter: type[Adapter] = registry.adapter(name, place)
        in_config = settings.pop("path", None)
        path = None if in_config is None else _beside(file, in_config)
        path = _given(on_line) if on_line else path
        corpora[label] = ComponentSpec(adapter, {}, path)
        missing = f"{place}: the corpus {label} needs a path. Give it with --data {label}=PATH."
        _check_path(corpora[label], label, missing)
        corpora[label].update(settings, place)
    if not corpora:
        raise UserError(f"{file}: no corpora. List them under `corpora`, or give --data NAME=PATH.")
    return corpora

"""A config and the command line's overrides, resolved into methods and corpora with checked settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lubench.adapter import Adapter
from lubench.config import CONFIG_TYPES, SLURM_TYPES, Config, checked, find_config, read_config
from lubench.errors import UserError, explain, unknown
from lubench.files import digest
from lubench.method import Method
from lubench.registry import Registry, load_registry

_SETTABLE = ("description", "seeds", "report", "median_filter", "threads", "precision")


@dataclass
class Choice:
    """A method or an adapter, the settings that the user gave it, and a corpus's path."""

    cls: Any
    given: dict[str, Any]
    path: Path | None = None

    def build(self) -> Any:
        """A new instance."""
        return self.cls(**self.given)

    def validate(self, place: str) -> None:
        """Refuse a class that cannot be built with its settings, or whose defaults are not of their types."""
        try:
            settings = (built := self.build()).settings()
            applied = all(digest(settings[name]) == digest(value) for name, value in self.given.items())
            if isinstance(built, Method):
                built.validate()
        except Exception as error:
            if not (isinstance(error, TypeError) and "__init__()" in str(error)):
                raise UserError(f"{place}: {explain(error)}") from error
            applied = False
        if not applied:
            raise UserError(
                f"{place}: its constructor does not take its settings. Remove `__init__` or `@dataclass`: "
                "annotated class attributes are the settings."
            )
        checked({k: v for k, v in settings.items() if v is not None}, self.cls.setting_types(), place)

    def update(self, values: Mapping[str, Any], place: str) -> None:
        """Check and take `values`."""
        self.given |= checked(values, self.cls.setting_types(), place)


@dataclass
class Experiment:
    """What to run. Methods and corpora are keyed by the names that the tables show."""

    name: str
    config: Config
    methods: dict[str, Choice]
    corpora: dict[str, Choice]
    problems: list[str]
    plugins: list[Path]

    def __len__(self) -> int:
        return len(self.methods) * len(self.corpora) * self.config.seeds


def resolve(
    config_name: str | Path,
    data: Mapping[str, str | Path | None] | None = None,
    methods: Sequence[str | type[Method]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path | type] = (),
) -> Experiment:
    """Read a config and apply the overrides. Every mistake in either is found here."""
    file = find_config(config_name)
    config = read_config(file)
    registry, added = load_registry(plugins, [file.parent / plugin for plugin in config.plugins])

    listed = {
        label: _method(registry, label, entry, f"{file}, methods.{label}")
        for label, entry in config.methods.items()
    }
    if methods is None:
        used = {choice.cls for choice in listed.values()}
        methods = [*listed, *(cls.name for cls in added if issubclass(cls, Method) and cls not in used)]
    chosen = {}
    for method in methods:
        if not isinstance(method, str | type):
            raise UserError("methods takes names and classes, not instances. Give values in `settings`.")
        if isinstance(method, type):
            registry.add(method)
        label = method.name if isinstance(method, type) else method
        if label not in listed and label not in registry.methods:
            registry.refuse("method", label, [*listed, *registry.methods], "--methods")
        chosen[label] = listed.get(label) or Choice(registry.methods[label], {})
    if not chosen:
        raise UserError(f"{file}: no methods. List them under `methods`, or give --methods.")

    everyone = list((listed | chosen).values())
    for key, value in config.settings.items():
        for choice in _owners(key, everyone, f"{file}, settings"):
            choice.given = (
                checked({key: value}, choice.cls.setting_types(), f"{file}, settings") | choice.given
            )

    corpora = _corpora(registry, file, config, data)
    # A setting for one method outranks the same setting for all, in whichever order they come.
    for key, value in sorted((overrides or {}).items(), key=lambda item: "." in item[0]):
        place = f"--set {key}"
        label, _, name = key.rpartition(".")
        owned = key == "precision" and any(key in choice.cls.setting_types() for choice in everyone)
        if key in _SETTABLE and not owned:
            config = replace(config, **checked({key: value}, CONFIG_TYPES, place))
        elif label == "slurm" and label not in corpora | listed | chosen:
            config.slurm = replace(config.slurm, **checked({name: value}, SLURM_TYPES, place, "key"))
        elif not label:
            for choice in _owners(key, [*everyone, *corpora.values()], place, _SETTABLE):
                choice.update({key: value}, place)
        elif label in (named := corpora | listed | chosen):
            named[label].update({name: value}, place)
        else:
            raise UserError(f"{place}: {unknown('method or corpus', label, named)}")
    for label, choice in (*chosen.items(), *corpora.items()):
        choice.validate(f"{label} ({choice.cls.__name__})")
    return Experiment(file.stem, config, chosen, corpora, registry.problems, registry.files)


def _method(registry: Registry, label: str, entry: dict[str, Any], place: str) -> Choice:
    settings = dict(entry)
    choice = Choice(registry.method(str(settings.pop("method", label)), place), {})
    choice.update(settings, place)
    return choice


def _corpora(
    registry: Registry, file: Path, config: Config, data: Mapping[str, str | Path | None] | None
) -> dict[str, Choice]:
    corpora = {}
    for label in data or config.corpora:
        settings = dict(config.corpora.get(label, {}))
        place = f"{file}, corpora.{label}" if label in config.corpora else "--data"
        if place == "--data" and label not in registry.corpora and ".csv" in f"{label}{(data or {})[label]}":
            raise UserError(
                f"--data: unknown corpus {label!r}. For your own CSV file, write --data table=PATH."
            )
        adapter: type[Adapter] = registry.adapter(str(settings.pop("adapter", label)), place)
        in_config, on_line = settings.pop("path", None), (data or {}).get(label)
        path = None if in_config is None else file.parent / Path(str(in_config)).expanduser()
        path = Path(on_line).expanduser() if on_line else path
        if adapter.needs_path and path is None:
            raise UserError(f"{place}: the corpus {label} needs a path. Give it with --data {label}=PATH.")
        if adapter.needs_path and path is not None and not path.exists():
            raise UserError(f"{path}: no such file or folder, for the corpus {label}")
        corpora[label] = Choice(adapter, {}, path)
        corpora[label].update(settings, place)
    if not corpora:
        raise UserError(f"{file}: no corpora. List them under `corpora`, or give --data NAME=PATH.")
    return corpora


def _owners(key: str, choices: Sequence[Choice], place: str, also: Sequence[str] = ()) -> list[Choice]:
    """The choices that have the setting `key`. There must be one."""
    owners = [choice for choice in choices if key in choice.cls.setting_types()]
    if not owners:
        known = [*also, *(name for choice in choices for name in choice.cls.setting_types())]
        raise UserError(f"{place}: {unknown('setting', key, known)}")
    return owners

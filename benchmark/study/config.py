"""Reading and checking a YAML config."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, BeforeValidator, StrictBool

from ..base.errors import UserError, unknown
from ..base.settings import Bounds, Count
from ..base.spelling import respelled
from ..base.text import read_text
from ..base.validation import checked
from ..base.yaml_text import parse_yaml
from ..tasks.task import all_tasks


def _as_entries(value: Any) -> Any:
    """Allow a list of names, and a name without settings, in place of a mapping to settings."""
    value = [value] if isinstance(value, str) else value
    if isinstance(value, list):
        value = {
            k: v for item in value for k, v in (item if isinstance(item, dict) else {str(item): {}}).items()
        }
    return {key: {} if v is None else v for key, v in value.items()} if isinstance(value, dict) else value


def _sbatch_option(name: str) -> str:
    name = name.replace("_", "-")
    if name in ("job-name", "array", "wrap"):
        raise ValueError("lubench needs this option to run and find its jobs. Leave it out")
    return name


_SbatchOption = Annotated[str, Bounds(pattern=r"^[a-z][a-z0-9_-]*$"), AfterValidator(_sbatch_option)]
Entries = Annotated[dict[str, dict[str, Any]], BeforeValidator(_as_entries)]
_Values = Annotated[
    list[Any], BeforeValidator(lambda v: list(v) if isinstance(v, list | tuple | range) else [v])
]
_Word = Annotated[str, Bounds(pattern=r"^[^\n\r]*$")]


@dataclass
class Slurm:
    """What each run asks of a cluster, with `--slurm`. `options` are further options of sbatch."""

    partition: _Word | None = None
    minutes: Count = 240
    gpus: Annotated[int, Bounds(ge=0, le=1)] = 0
    memory_gb: Count = 4
    options: dict[_SbatchOption, StrictBool | _Word] = field(default_factory=dict)


@dataclass
class Tune:
    """The trials for each method and split, and the validation metric that chooses trials and epochs."""

    trials: Annotated[int, Bounds(ge=0, le=1000)] = 0
    metric: str = "auto"


@dataclass
class Config:
    """The keys of a config file. docs/configs.md describes them."""

    description: str = ""
    corpora: Entries = field(default_factory=dict)
    methods: Entries = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, _Values] = field(default_factory=dict)
    seeds: Annotated[int, Bounds(ge=1, le=1000)] = 3
    first_seed: Annotated[int, Bounds(ge=0, le=10**9)] = 0
    report: list[Literal["dev", "test", "auto"]] = field(default_factory=list)
    folds: Annotated[int, Bounds(ge=3, le=1000)] | Literal["auto", "speakers", "column"] = "auto"
    frame_rate: Annotated[float, Bounds(ge=0.1, le=100)] | None = None
    patience: Count | None = None
    tune: Tune = field(default_factory=Tune)
    refit: bool = False
    reduced: bool = False
    over: Literal["auto", "both", "seeds", "speakers"] = "auto"
    figures: bool = True
    threads: Count | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    plugins: list[str] = field(default_factory=list)
    slurm: Slurm = field(default_factory=Slurm)
    #: The tasks' own keys that were given.
    options: dict[str, Any] = field(default_factory=dict)

    def with_values(self, values: Mapping[str, Any], place: str, kind: str = "setting") -> Config:
        """A copy with `values`, once they are checked."""
        values = checked(values, CONFIG_TYPES, place, kind)
        options = {key: values.pop(key) for key in list(values) if key in TASK_KEYS}
        for key in values.keys() & NESTED_TYPES.keys():
            inner = checked(values[key], NESTED_TYPES[key], f"{place}, {key}", "key")
            values[key] = replace(getattr(self, key), **inner)
        return replace(self, **values, options=self.options | options)


#: The task that owns each of its keys.
TASK_KEYS = {key: task for task in all_tasks().values() for key in task.option_types}
CONFIG_TYPES = {
    key: kind for key, kind in get_type_hints(Config, include_extras=True).items() if key != "options"
}
#: The keys that hold keys of their own, with the types of those.
NESTED_TYPES = {
    "slurm": get_type_hints(Slurm, include_extras=True),
    "tune": get_type_hints(Tune, include_extras=True),
}
CONFIG_TYPES |= dict.fromkeys(NESTED_TYPES, dict[str, Any])
CONFIG_TYPES |= {key: task.option_types[key] for key, task in TASK_KEYS.items()}


def shipped_configs() -> dict[str, Path]:
    """The configs that come with lubench, by name."""
    folder = Path(str(resources.files("lubench.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_config(name: str | Path) -> Path:
    """The file at `name`, or else the shipped config of that name."""
    shipped = shipped_configs()
    if Path(name).is_file():
        return Path(name)
    if str(name) not in shipped:
        raise UserError(f"{name}: no such file, and {unknown('shipped config', str(name), shipped)}")
    return shipped[str(name)]


def read_config(path: Path) -> Config:
    """Read and check the top level of a config file."""
    content = parse_yaml(read_text(path), str(path))
    if not isinstance(content, dict):
        raise UserError(f"{path}: a config is a mapping, with keys such as `corpora` and `methods`")
    content = respelled(content, CONFIG_TYPES, str(path))
    given = {key: value for key, value in content.items() if value is not None or key not in CONFIG_TYPES}
    return Config().with_values(given, str(path), "key")

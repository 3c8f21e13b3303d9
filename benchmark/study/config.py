"""Reading and checking a YAML config."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import yaml
from pydantic import AfterValidator, BeforeValidator, StrictBool

from ..base.errors import UserError, unknown
from ..base.settings import Bounds, Count
from ..base.spelling import respell, respelled
from ..base.text import read_text
from ..base.validation import checked

#: How many values and characters a config's aliases may add to it.
_MOST_REPEATED = 100_000
_MOST_LEVELS = 50
_TOO_DEEP = f"is nested more than {_MOST_LEVELS} levels deep, or an alias (*name) contains itself"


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
    median_filter: Annotated[float, Bounds(ge=0, le=60)] = 2.0
    label_delay: Annotated[float, Bounds(ge=0, le=60)] | Literal["auto"] = 0.0
    raters: Annotated[
        Count | None, BeforeValidator(lambda v: None if respell(v, ["all"]) == "all" else v)
    ] = None
    thin_reported: bool = False
    modality: Literal["audio", "face", "combined"] = "audio"
    folds: Annotated[int, Bounds(ge=3)] | Literal["auto"] = "auto"
    marker_pairs: str | None = None
    figures: bool = True
    threads: Count | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    plugins: list[str] = field(default_factory=list)
    slurm: Slurm = field(default_factory=Slurm)


CONFIG_TYPES = get_type_hints(Config, include_extras=True) | {"slurm": dict[str, Any]}
SLURM_TYPES = get_type_hints(Slurm, include_extras=True)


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
    values = checked(given, CONFIG_TYPES, str(path), "key")
    slurm = Slurm(**checked(values.pop("slurm", {}), SLURM_TYPES, f"{path}, slurm", "key"))
    return Config(**values, slurm=slurm)


def parse_yaml(text: str, place: str) -> Any:
    """Parse YAML, refusing a key that is given twice, and aliases that expand without bound."""
    try:
        return yaml.load(text.expandtabs(4), _Loader)
    except RecursionError as error:
        raise UserError(f"{place}: {_TOO_DEEP}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{place}{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{place}: {error}") from error


def _check_expansion(root: yaml.Node) -> None:
    """Walk the document with its aliases expanded, as later code will, and stop where it grows too large."""
    allowance = 2 * root.end_mark.index + _MOST_REPEATED
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        allowance -= len(node.value)
        if allowance < 0 or depth > _MOST_LEVELS:
            problem = "the aliases (*name) expand to too many values" if allowance < 0 else _TOO_DEEP
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            pending += [(child, depth + 1) for pair in node.value for child in pair]


class _Loader(yaml.SafeLoader):
    """Keeps as text what YAML 1.1 would convert: any key or path, `007`, `1:30` and dates."""

    def construct_document(self, node: yaml.Node) -> Any:
        _check_expansion(node)
        return super().construct_document(node)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        plain = re.fullmatch("[-+]?(0|[1-9][0-9_]*)", node.value)
        return super().construct_yaml_int(node) if plain else node.value

    def construct_yaml_float(self, node: yaml.ScalarNode) -> Any:
        return node.value if ":" in node.value else super().construct_yaml_float(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, value in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {name!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(name)
            if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                key.tag, key.value = "tag:yaml.org,2002:str", name.strip()
            if name.strip().lower() in ("path", "exclude"):
                for each in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    each.tag = re.sub(":(int|float|bool)$", ":str", each.tag)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_yaml_float)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)

"""Parsing YAML so that names stay text, and so that no alias expands without bound."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from .errors import UserError

#: How many values and characters a config's aliases may add to it.
_MOST_REPEATED = 100_000
_MOST_LEVELS = 50
_TOO_DEEP = f"is nested more than {_MOST_LEVELS} levels deep, or an alias (*name) contains itself"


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

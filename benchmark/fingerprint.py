"""Hashes of source code, so that edited code is never served an old result.

A fingerprint covers whole files: those that define an object, and all that they import from lubench,
from their own package, or from anywhere outside the installed libraries. Comments, docstrings and
layout do not count.
"""

import ast
import importlib.util
import inspect
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import lubench
from lubench.files import digest


def fingerprint(*objects: Any, harness: bool = True) -> str:
    """Hash the source behind classes, functions and modules.

    With `harness=False`, lubench's own files count only if they define one of `objects`.
    """
    homes = [inspect.getmodule(thing) for thing in objects]
    if not all(home and getattr(home, "__file__", None) for home in homes):
        # Code typed into a notebook or a prompt has no file to vouch for it, so it matches nothing.
        return uuid.uuid4().hex
    pending = [home for home in homes if home]
    packages = {home.__name__.partition(".")[0] for home in pending} | {"lubench"}
    hashes: dict[str, str] = {}
    while pending:
        module = pending.pop()
        if module.__name__ in hashes:
            continue
        hashes[module.__name__], imports = _read(module)
        pending += [
            found
            for found in _resolve(module, imports, packages)
            if harness or found.__name__.partition(".")[0] != "lubench"
        ]
    return digest(sorted(hashes.values()))


@cache
def _parse(source: bytes) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    nodes = list(ast.walk(tree := ast.parse(source)))
    for node in nodes:
        documented = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return digest(ast.unparse(tree)), [n for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]


def _read(module: ModuleType) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    # The source stays with the loaded module: a later edit to the file is not the code that runs.
    # Reloading gives the module a new spec, and so a new reading.
    spec, source = vars(module).get("__lubench_source__", (None, None))
    if source is None or spec is not module.__spec__:
        source = Path(str(module.__file__)).read_bytes()
        vars(module)["__lubench_source__"] = module.__spec__, source
    return _parse(source)


def _resolve(
    module: ModuleType, imports: list[ast.Import | ast.ImportFrom], packages: set[str]
) -> Iterator[ModuleType]:
    """The modules that count among those that `module` imports."""
    names: list[str] = []
    for node in imports:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
            if any(alias.name.partition(".")[0] == "lubench" for alias in node.names):
                names += [f"lubench.{home}" for name, home in lubench._HOMES.items() if name != "run"]
        elif node.module == "lubench" and not node.level:
            wanted = [alias.name for alias in node.names if alias.name != "run"]
            wanted = [name for name in lubench._HOMES if name != "run"] if "*" in wanted else wanted
            names += [f"lubench.{lubench._HOMES.get(name, name)}" for name in wanted]
        else:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    for name in names:
        top = name.partition(".")[0]
        if name != "lubench" and (top in packages or _is_users(top)):
            with suppress(ImportError):  # `name` is an attribute, or an optional module that is absent
                found = importlib.import_module(name)
                if str(getattr(found, "__file__", "")).endswith(".py"):
                    yield found


def _is_users(package: str) -> bool:
    """Whether a top-level module lies outside the standard library and the installed libraries."""
    if package in sys.stdlib_module_names or package == "__main__":
        return False
    spec = importlib.util.find_spec(package)
    if spec is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return not installed and not place.is_relative_to(sysconfig.get_path("purelib"))

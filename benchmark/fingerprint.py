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
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import lubench
from lubench.files import digest

# Nothing in these can move a prediction.
_PLUMBING = {"lubench", "lubench.errors", "lubench.files", "lubench.fingerprint"}


def fingerprint(*objects: Any, harness: bool = True) -> str:
    """Hash the source behind classes, functions and modules.

    With `harness=False`, lubench's own files count only if they define one of `objects`.
    """
    homes = [inspect.getmodule(thing) for thing in objects]
    if not all(Path(getattr(home, "__file__", None) or "").is_file() for home in homes):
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


def live_values(cls: type) -> str:
    """Hash what a user's class can read that its source does not fix, such as a loop's variable.

    That is its class attributes, and the globals and enclosing variables that its functions name.
    """
    hashes: list[str] = []
    seen: set[int] = set()

    def visit(value: Any) -> None:
        if isinstance(value, property | staticmethod | classmethod):
            value = value.fget if isinstance(value, property) else value.__func__
        if isinstance(value, type | FunctionType):
            home = value.__module__.partition(".")[0]
            if id(value) in seen or home == "lubench" or not (home in packages or _is_users(home)):
                return
            seen.add(id(value))
        if isinstance(value, type):
            members = [member for name, member in vars(value).items() if not name.startswith(("__", "_abc"))]
            for member in (*members, *value.__bases__):
                visit(member)
        elif isinstance(value, FunctionType):
            named = [value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__]
            cells = inspect.getclosurevars(value).nonlocals.values()
            for item in (*named, *cells, value.__defaults__, value.__kwdefaults__):
                visit(item)
        elif hasattr(value, "setting_types"):
            visit(type(value))
        elif not isinstance(value, ModuleType):
            with suppress(Exception):  # a lock or an open file has no value to hash
                hashes.append(digest(value))

    packages = {"__main__", cls.__module__.partition(".")[0]}
    visit(cls)
    return digest(hashes)


def _names(code: CodeType) -> list[str]:
    inner = [name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)]
    return [*code.co_names, *inner]


@cache
def _parse(source: bytes) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    nodes = list(ast.walk(tree := ast.parse(source)))
    for node in nodes:
        documented = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return digest(ast.unparse(tree)), [n for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]


def remember(module: ModuleType | None) -> None:
    """Keep the source of a module that is being imported: a later edit is not the code that runs."""
    file = Path(getattr(module, "__file__", None) or "")
    if module and file.is_file():
        # Reloading gives the module a new spec, and so a new reading.
        vars(module)["__lubench_source__"] = module.__spec__, file.read_bytes()


def _read(module: ModuleType) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    spec, source = vars(module).get("__lubench_source__", (None, None))
    if source is not None and spec is module.__spec__:
        return _parse(source)
    file = Path(str(module.__file__))
    hashed, imports = _parse(file.read_bytes())
    # If the file changed while this process ran, either version may be loaded, so no other process's
    # result may be served from it.
    edited = lubench._IMPORTED_AT < file.stat().st_mtime <= time.time()
    return digest(hashed, lubench._IMPORTED_AT) if edited else hashed, imports


def _resolve(
    module: ModuleType, imports: list[ast.Import | ast.ImportFrom], packages: set[str]
) -> Iterator[ModuleType]:
    """The modules that count among those that `module` imports."""
    names: list[str] = []
    public = [name for name in lubench._HOMES if name != "run"]
    for node in imports:
        if isinstance(node, ast.Import):
            names += [name for alias in node.names for name in (alias.name, alias.name.partition(".")[0])]
            if any(alias.name.partition(".")[0] == "lubench" for alias in node.names):
                names += [f"lubench.{lubench._HOMES[name]}" for name in public]
        elif node.module == "lubench" and not node.level:
            wanted = [alias.name for alias in node.names if alias.name != "run"]
            wanted = public if "*" in wanted else wanted
            names += [f"lubench.{lubench._HOMES.get(name, name)}" for name in wanted]
        else:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    for name in names:
        top = name.partition(".")[0]
        if name not in _PLUMBING and (top in packages or _is_users(top)):
            with suppress(ImportError):  # `name` is an attribute, or an optional module that is absent
                found = importlib.import_module(name)
                if str(getattr(found, "__file__", "")).endswith(".py"):
                    yield found


def _is_users(package: str) -> bool:
    """Whether a top-level module lies outside the standard library and the installed libraries."""
    if package in sys.stdlib_module_names or package == "__main__":
        return False
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a module that was made at run time
        return False
    if spec is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return not installed and not place.is_relative_to(sysconfig.get_path("purelib"))

"""Hashes of source code, so that edited code is never served an old result.

A fingerprint covers the file that defines an object, and every file that it imports, directly or not: in
lubench, in the object's own package, or anywhere outside the installed libraries. Comments, docstrings,
layout and the files' paths do not count.
"""

import ast
import importlib.util
import re
import sys
import sysconfig
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from . import IMPORTED_AT
from .files import digest

# A file in the methods or datasets folder may be a user's, so it is treated as a plugin is.
_HARNESS = re.compile(r"lubench($|\.(?!(methods|datasets)\.(?!(neural|joint)\b)))")
_PACKAGE = sys.modules["lubench"]
_IMPORTERS = {"__import__", "import_module"}
#: The source of modules as it was when they were imported, by their files.
_LOADED: dict[Path, bytes] = {}


def fingerprint(*objects: Any, harness: bool = True) -> str:
    """Hash the source behind classes, functions and modules.

    With `harness=False`, lubench's own files count only if they define one of `objects`.
    """
    files = source_files(*objects, harness=harness)
    if files is None:
        # Code typed into a notebook or a prompt has no file to vouch for it, so it matches nothing.
        return uuid.uuid4().hex
    if any(map(_is_edited, files.values())):
        # Either version of the file may be loaded, so no other process's result may be served from it.
        return digest(_hash(files, objects), IMPORTED_AT)
    return _hash(files, objects)


def source_hash(*objects: Any, harness: bool = True) -> str | None:
    """Hash the source alone, so that processes with equal code agree. None for code that has no file."""
    files = source_files(*objects, harness=harness)
    return None if files is None else _hash(files, objects)


def source_files(*objects: Any, harness: bool = True) -> dict[str, Path] | None:
    """The files that a fingerprint covers, by module name. None if an object has no file."""
    homes = [_module_name(each) for each in objects]
    if not all(map(_file, homes)):
        return None
    packages = {home.partition(".")[0] for home in homes}
    waiting = [*homes, *(_module_name(each) for thing in objects for each in _ancestry(thing))]
    files: dict[str, Path | None] = {}
    while waiting:
        name = waiting.pop()
        if name in files:
            continue
        counts = name in homes or (harness if is_harness(name) else is_users(name, packages))
        files[name] = file = _file(name) if counts else None
        if file and name != "lubench":
            waiting += _imports(name, file)
    return {name: file for name, file in files.items() if file}


def code_hash(file: Path) -> str:
    """Hash the code that a file holds now."""
    return _parse(file.read_bytes()).key


def loaded_hash(file: Path) -> str:
    """Hash the code that a file held when it was imported, as far as that is known."""
    return _source(file).key


def remember(module: ModuleType | None) -> None:
    """Keep the source of a module that is being imported: a later edit is not the code that runs."""
    file = Path(getattr(module, "__file__", None) or "")
    if module and file.is_file():
        _LOADED[file] = file.read_bytes()


def is_harness(module: str) -> bool:
    """Whether a module is lubench's own, and cannot be a user's."""
    return bool(_HARNESS.match(module))


def is_users(module: str, packages: set[str]) -> bool:
    """Whether a module may be a user's: it is in one of `packages`, or outside the installed libraries."""
    top = module.partition(".")[0]
    if top == "lubench" or top in packages:
        return not is_harness(module)
    if top in sys.stdlib_module_names or top == "__main__":
        return False
    try:
        spec = importlib.util.find_spec(top)
    except ImportError, ValueError:  # a module that was made at run time
        return False
    if spec is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return not installed and not place.is_relative_to(sysconfig.get_path("purelib"))


@dataclass(frozen=True)
class _Source:
    key: str
    #: Dotted names, perhaps relative, of modules or of their attributes.
    imports: frozenset[str]
    #: Whether it imports a module whose name is known only at run time.
    dynamic: bool


@cache
def _parse(content: bytes) -> _Source:
    tree, imports, dynamic = ast.parse(content), set(), False
    package_names, attributes = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [each for each in node.body if not _is_docstring(each)] or [ast.Pass()]
        elif isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
            package_names |= {a.asname or "lubench" for a in node.names if a.name.split(".")[0] == "lubench"}
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            imports |= {start + alias.name for alias in node.names}
            if start == "lubench." and node.names[0].name == "*":
                imports |= {start + name for name in _PACKAGE.__all__}
            dynamic |= any(alias.name in _IMPORTERS for alias in node.names)
        elif isinstance(node, ast.Attribute):
            attributes.add((getattr(node.value, "id", ""), node.attr))
            dynamic |= node.attr in _IMPORTERS
        elif isinstance(node, ast.Name):
            dynamic |= node.id in _IMPORTERS
    imports |= {f"lubench.{name}" for owner, name in attributes if owner in package_names}
    return _Source(digest(ast.unparse(tree)), frozenset(imports), dynamic)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports(name: str, file: Path) -> Iterator[str]:
    """The names of all that the module may import. Some are not modules."""
    source, parent = _source(file), name.rpartition(".")[0]
    package = name if file.name == "__init__.py" else parent
    names = set(source.imports)
    if not is_harness(name):
        names |= {parent} if parent else set()
        if source.dynamic:
            values = list(vars(sys.modules[name]).values()) if name in sys.modules else []
            names |= {each.__name__ for each in values if isinstance(each, ModuleType)}
            names |= {("." if package else "") + each.stem for each in file.parent.glob("*.py")}
    for each in names:
        with suppress(ImportError):  # a relative import outside a package
            parts = importlib.util.resolve_name(each, package).split(".")
            if parts[0] == "lubench" and parts[-1] in _PACKAGE.__all__ and len(parts) == 2:
                yield _module_name(getattr(_PACKAGE, parts[1]))
            else:
                yield from (".".join(parts[:size]) for size in range(1, len(parts) + 1))


def _file(name: str) -> Path | None:
    """A module's Python file. One that is not loaded is found without importing it."""
    if name in sys.modules:
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        return file if file.suffix == ".py" and file.is_file() else None
    loaded, *rest = name.split(".")
    while rest and f"{loaded}.{rest[0]}" in sys.modules:
        loaded += f".{rest.pop(0)}"
    if loaded in sys.modules:
        folders = vars(sys.modules[loaded]).get("__path__", [])
    else:
        folders, rest = sys.path, [loaded, *rest]
    places = (Path(folder, *rest) for folder in folders)
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next(filter(Path.is_file, files), None)


def _module_name(thing: Any) -> str:
    return str(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


def _ancestry(thing: Any) -> list[Any]:
    """A class's bases and functions, which its source may get without naming them."""
    classes = getattr(thing, "__mro__", ())
    members = (member for cls in classes for member in vars(cls).values())
    return [*classes, *(member for member in members if isinstance(member, FunctionType))]


def _source(file: Path) -> _Source:
    return _parse(_LOADED[file] if file in _LOADED else file.read_bytes())


def _is_edited(file: Path) -> bool:
    if file not in _LOADED:
        return IMPORTED_AT < file.stat().st_mtime <= time.time()
    try:
        return loaded_hash(file) != code_hash(file)
    except OSError, SyntaxError:
        return True


def _hash(files: dict[str, Path], objects: tuple[Any, ...]) -> str:
    # A plugin's module is named after its path, and a script has another name when it is imported.
    own = set(map(_module_name, objects))
    return digest(sorted(("" if name in own else name, loaded_hash(file)) for name, file in files.items()))

"""Hashes of source code, so that edited code is never served an old result.

A fingerprint covers the top-level statements that an object can reach by name: in lubench, in its own
package, or anywhere outside the installed libraries. Comments, docstrings and layout do not count.
"""

import inspect
import time
import uuid
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import lubench
from lubench.files import digest
from lubench.reach import is_users, reach
from lubench.statements import Source, parse


def fingerprint(*objects: Any, harness: bool = True) -> str:
    """Hash the source behind classes, functions and modules.

    With `harness=False`, lubench's own files count only if they define one of `objects`.
    """
    code = reach(objects, harness, _source)
    if code is None:
        # Code typed into a notebook or a prompt has no file to vouch for it, so it matches nothing.
        return uuid.uuid4().hex
    # If a file changed while this process ran, either version may be loaded, so no other process's
    # result may be served from it.
    return digest(_hash(code), lubench._IMPORTED_AT) if any(map(_is_edited, code)) else _hash(code)


def source_hash(*objects: Any, harness: bool = True) -> str | None:
    """Hash the source alone, so that processes with equal code agree. None for code that has no file."""
    code = reach(objects, harness, _source)
    return None if code is None else _hash(code)


def files_reached(cls: type) -> dict[str, str]:
    """The `code_hash` of each file that `cls` reaches, but for the script that is running."""
    modules = [module for module in reach([cls], True, _source) or {} if module.__name__ != "__main__"]
    return {str(module.__file__): _whole(_source(module)) for module in modules}


def code_hash(file: str) -> str:
    """Hash all the statements in a file."""
    return _whole(parse(Path(file).read_bytes()))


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
            if id(value) in seen or home == "lubench" or not (home in packages or is_users(home)):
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
                # Only a set is hashed in sorted order.
                hashes.append(digest(set(value) if isinstance(value, frozenset) else value))

    packages = {"__main__", cls.__module__.partition(".")[0]}
    visit(cls)
    return digest(hashes)


def _names(code: CodeType) -> list[str]:
    inner = [name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)]
    return [*code.co_names, *inner]


def remember(module: ModuleType | None) -> None:
    """Keep the source of a module that is being imported: a later edit is not the code that runs."""
    file = Path(getattr(module, "__file__", None) or "")
    if module and file.is_file():
        # Reloading gives the module a new spec, and so a new reading.
        vars(module)["__lubench_source__"] = module.__spec__, file.read_bytes()


def _remembered(module: ModuleType) -> bytes | None:
    spec, source = vars(module).get("__lubench_source__", (None, None))
    return source if spec is module.__spec__ else None


def _source(module: ModuleType) -> Source:
    return parse(_remembered(module) or Path(str(module.__file__)).read_bytes())


def _is_edited(module: ModuleType) -> bool:
    file = Path(str(module.__file__))
    if source := _remembered(module):
        with suppress(OSError, SyntaxError):
            return _whole(parse(source)) != code_hash(str(file))
        return True
    return lubench._IMPORTED_AT < file.stat().st_mtime <= time.time()


def _whole(source: Source) -> str:
    return digest([statement.text for statement in source.statements])


def _hash(code: dict[ModuleType, list[str]]) -> str:
    return digest([texts for texts in code.values() if texts])

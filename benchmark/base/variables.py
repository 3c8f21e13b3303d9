"""What a user's class can read that its source does not fix, such as a global or a loop's variable."""

import inspect
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .files import digest
from .fingerprint import is_users


def variables_hash(cls: type) -> str:
    """Hash the class's attributes, and the global, enclosing and environment variables that it names."""
    hashes = []
    for value in named_values(cls):
        # Only a set is hashed in sorted order.
        value = set(value) if isinstance(value, frozenset) else value
        with suppress(Exception):  # a lock or an open file has no value to hash
            try:
                hashes.append(digest(value))
            except TypeError, ValueError:  # JSON takes few kinds of keys
                import joblib

                hashes.append(joblib.hash(value))
    return digest(hashes)


def named_values(cls: type) -> Iterator[Any]:
    """The values that the user's part of `cls` names, and the texts in its code."""
    packages = {"__main__", *(base.__module__.partition(".")[0] for base in (cls, getattr(cls, "base", cls)))}
    waiting: list[Any] = [cls]
    seen: dict[int, Any] = {}
    while waiting:
        value = waiting.pop()
        if isinstance(value, type | FunctionType):
            if id(value) not in seen and is_users(value.__module__ or "builtins", packages):
                seen[id(value)] = value
                waiting += _members(value) if isinstance(value, type) else _reads(value, packages)
        elif wrapped := _wrapped(value):
            waiting += wrapped
        elif not isinstance(value, ModuleType):
            yield value
            waiting += [each for each in _items(value) if callable(each) or isinstance(each, os.PathLike)]
            waiting.append(type(value))


def _members(cls: type) -> list[Any]:
    # The function that evaluates the annotations encloses the whole class body, with its module and line.
    members = {name: value for name, value in vars(cls).items() if not name.startswith("__annotate")}
    own = (v for name, v in members.items() if callable(v) or not name.startswith(("__", "_abc")))
    return [*own, *cls.__bases__]


def _reads(function: FunctionType, packages: set[str]) -> list[Any]:
    codes = list(_codes(function.__code__))
    names = [name for code in codes for name in code.co_names]
    texts = [text for code in codes for text in _texts(code.co_consts)]
    # Not its docstring, nor the names of inner functions.
    texts = [text for text in texts if text != function.__doc__ and "<locals>" not in text]
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += inspect.getclosurevars(function).nonlocals.values()
    modules = [each for each in values if isinstance(each, ModuleType) and is_users(each.__name__, packages)]
    values += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    if {"environ", "getenv"} & set(names):
        values = [each for each in values if each is not os.environ]
        values += [os.environ.get(each) for each in (*texts, *values) if isinstance(each, str)]
    return [*values, *texts, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _texts(constant: object) -> list[str]:
    """The compiler keeps a list, tuple or set of literals as one constant."""
    if isinstance(constant, tuple | frozenset):
        return sorted(text for each in constant for text in _texts(each))
    return [constant] if isinstance(constant, str) else []


def _wrapped(value: Any) -> list[Any]:
    """What a wrapper of functions, or a part of a method, stands for."""
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if hasattr(type(value), "setting_types"):
        return [type(value)]
    inner = inspect.getattr_static(value, "__wrapped__", None)
    if isinstance(value, staticmethod | classmethod):
        inner = value.__func__
    return [] if inner is None else [inner]


def _items(value: Any) -> Any:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list | tuple) else ()

"""Which methods are one method under two names, so that a table shows and tests it once."""

from types import CodeType, FunctionType
from typing import Any

from ..base.files import digest
from ..base.fingerprint import is_harness
from ..base.settings import Configurable
from ..features.smile import Egemaps
from .component import ComponentSpec


def behaviour(choice: ComponentSpec, per_clip: bool, supplied: bool) -> str:
    """A hash that is equal, within this process, for methods whose code and effective settings are."""
    method = choice.build()
    # A subclass may have its own use for a setting that its base ignores.
    used = _used_by_subclasses(choice.cls)
    ignored = method.ignored(per_clip)
    if supplied and type(method.feature) is Egemaps:
        ignored |= method.feature.setting_types().keys()
    ignored -= used
    if used & {"name", "__name__", "__qualname__"}:
        return digest(choice.cls.name, method.settings())
    settings = {name: value for name, value in method.settings().items() if name not in ignored}
    return digest(settings, _class(choice.cls, ignored | method.settings().keys()))


def _used_by_subclasses(cls: type) -> set[str]:
    own = (base for base in cls.__mro__ if not is_harness(base.__module__) and "ignored" not in vars(base))
    members = (getattr(member, "fget", member) for base in own for member in vars(base).values())
    return {name for each in members if isinstance(each, FunctionType) for name in _names(each.__code__)}


def _class(cls: type, ignored: set[str]) -> dict[str, Any]:
    """Each attribute's definitions along the bases, since a function may call the one that it overrides."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        for name, value in vars(base).items():
            about = name in ("name", "_abc_impl") or (name.startswith("__") and not callable(value))
            if not about and name not in ignored and (name not in found or callable(value)):
                found.setdefault(name, []).append(_value(value, ignored))
    return found


def _value(value: Any, ignored: set[str]) -> Any:
    if isinstance(value, FunctionType):
        names = _names(value.__code__)
        reads = [id(value.__globals__[name]) for name in names if name in value.__globals__]
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        reads += [id(cell) for name, cell in cells if name != "__class__"]
        return _code(value.__code__), reads, id(value.__defaults__), id(value.__kwdefaults__)
    if isinstance(value, Configurable):
        # Its settings are among the method's.
        return id(type(value))
    if isinstance(value, type) and issubclass(value, Configurable):
        return _class(value, ignored)
    return repr(value) if isinstance(value, str | int | float | None) else id(value)


def _code(code: CodeType) -> list[Any]:
    constants = [_code(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
    return [code.co_code.hex(), code.co_names, code.co_varnames, constants]


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *inner]

"""Typed settings, declared as annotated class attributes."""

import annotationlib
import copy
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar, get_origin, get_type_hints

from .errors import UserError, unknown
from .fingerprint import remember
from .search_space import Values


class Bounds:
    """Limits on an `Annotated` type (`ge`, `gt`, `lt`, ...), which need no pydantic until validated."""

    def __init__(self, **limits: float | str) -> None:
        self.limits = limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), **self.limits}


Count = Annotated[int, Bounds(ge=1)]
Positive = Annotated[float, Bounds(gt=0)]
NonNegative = Annotated[float, Bounds(ge=0)]
Probability = Annotated[float, Bounds(ge=0, lt=1)]


class Configurable:
    """An object whose annotated class attributes are its settings. The constructor only stores them.

    A class attribute that is itself a Configurable is a *part*: its settings count as the owner's.
    """

    #: What tuning may choose, by setting. It adds to the spaces of the bases and parts, and None removes one.
    search_space: ClassVar[Mapping[str, Values | None]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        remember(sys.modules.get(cls.__module__))
        # From here on, anyone can read them.
        _annotations(cls)

    def __init__(self, **settings: Any) -> None:
        known = self.setting_types()
        for name in settings:
            if name not in known:
                raise UserError(f"{type(self).__name__}: {unknown('setting', name, known)}")
        self._store(settings)

    @classmethod
    def setting_types(cls) -> dict[str, Any]:
        """The type of every setting, the parts' included."""
        types = dict(_own_types(cls))
        for part in _parts(cls).values():
            inner = part.setting_types()
            if clash := sorted(inner.keys() & types.keys()):
                raise UserError(
                    f"{cls.__name__} and its {type(part).__name__} both declare the setting {clash[0]!r}. "
                    "Rename one, or leave out the type to change the part's default."
                )
            types |= inner
        return types

    @classmethod
    def whole_search_space(cls) -> dict[str, Values]:
        """The search space with all that it inherits."""
        found: dict[str, Values | None] = {}
        for part in _parts(cls).values():
            found |= part.whole_search_space()
        for base in reversed(cls.__mro__):
            found |= vars(base).get("search_space", {})
        return {name: values for name, values in found.items() if values is not None}

    def settings(self) -> dict[str, Any]:
        """The value of every setting, the parts' included."""
        values = {name: getattr(self, name) for name in _own_types(type(self))}
        for name in _parts(type(self)):
            values |= getattr(self, name).settings()
        return values

    def _store(self, settings: dict[str, Any]) -> None:
        cls, own = type(self), _own_types(type(self))
        for name in dir(cls):
            value = settings.get(name, getattr(self, name)) if name in own else getattr(cls, name, None)
            # Copies, so that no run can change a default, or go on training a model, that the next one gets.
            if name in own or (not isinstance(value, type) and {"fit", "state_dict"} & set(dir(value))):
                setattr(self, name, copy.deepcopy(value))
        for name in _parts(cls):
            part = copy.copy(getattr(self, name))
            part._store(
                {key: getattr(cls, key) for key in part.setting_types() if hasattr(cls, key)} | settings
            )
            setattr(self, name, part)


def _annotations(cls: type) -> dict[str, Any]:
    """A class's annotations, without its bases'. If one names what is not defined, all become text."""
    try:
        return annotationlib.get_annotations(cls)
    except NameError:
        cls.__annotations__ = annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
        return annotationlib.get_annotations(cls)


def _parts(cls: type) -> dict[str, Configurable]:
    return {name: part for name in dir(cls) if isinstance(part := getattr(cls, name, None), Configurable)}


def _own_types(cls: type) -> dict[str, Any]:
    """Annotated attributes that have a default. One without a default is state, not a setting."""
    others = {"name", "feature", *_parts(cls)}
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        names = (n for n in _annotations(base) if hasattr(cls, n) and n not in others)
        hints |= _resolve(base, tuple(name for name in names if not name.startswith("_")))
    return {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}


@lru_cache(maxsize=256)
def _resolve(cls: type, names: tuple[str, ...]) -> dict[str, Any]:
    """Only these annotations are resolved: the types of state may be imported for a type checker alone."""
    annotations = {name: _annotations(cls)[name] for name in names}
    holder = type("Holder", (), {"__annotations__": annotations, "__module__": cls.__module__})
    hints = get_type_hints(holder, include_extras=True)
    if hints:
        # A script's class reaches a worker without its module, where text could not be resolved again.
        cls.__annotations__.update(hints)
    return hints

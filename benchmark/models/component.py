"""A method or an adapter, with the settings that the user gave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base.errors import UserError, explain, unknown
from ..base.files import digest
from ..base.search_space import Uniform, Values
from ..base.validation import checked
from .method import Learner


@dataclass
class ComponentSpec:
    """A class, its settings, and a corpus's path. A grid leaves the `pinned` settings as they are."""

    cls: Any
    given: dict[str, Any]
    path: Path | None = None
    pinned: set[str] = field(default_factory=set)

    def build(self) -> Any:
        """A new instance."""
        return self.cls(**self.given)

    def has(self, name: str) -> bool:
        """Whether `name` is one of its settings."""
        return name in self.cls.setting_types()

    def validate(self, place: str) -> None:
        """Refuse a class that cannot be built with its settings, or whose defaults are not of their types."""
        try:
            settings = (built := self.build()).settings()
            applied = all(digest(settings[name]) == digest(value) for name, value in self.given.items())
            if isinstance(built, Learner):
                built.validate()
        except Exception as error:
            if not (isinstance(error, TypeError) and "__init__()" in str(error)):
                raise UserError(f"{place}: {explain(error)}") from error
            applied = False
        if not applied:
            raise UserError(
                f"{place}: its constructor does not take its settings. Remove `__init__` or `@dataclass`: "
                "annotated class attributes are the settings."
            )
        checked({k: v for k, v in settings.items() if v is not None}, self.cls.setting_types(), place)

    def search_space(self, place: str) -> dict[str, Values]:
        """The class's space without the pinned settings, once its values are checked."""
        place, types = f"{place}, search_space", self.cls.setting_types()
        found: dict[str, Values] = {}
        for name, values in self.cls.whole_search_space().items():
            if isinstance(values, Uniform):
                for end in (values.low, values.high):
                    checked({name: end}, types, place)
            elif isinstance(values, list) and values:
                values = [checked({name: each}, types, place)[name] for each in values]
            else:
                raise UserError(f"{place}: give {name} a list of choices, a Uniform or a LogUniform")
            if name not in self.pinned:
                found[name] = values
        return found

    def update(self, values: Mapping[str, Any], place: str) -> None:
        """Check, take and pin `values`."""
        self.given |= checked(values, self.cls.setting_types(), place)
        self.pinned |= set(values)

    def offer(self, name: str, value: Any, place: str) -> None:
        """Check a value, and take it unless the setting is pinned."""
        values = checked({name: value}, self.cls.setting_types(), place)
        if name not in self.pinned:
            self.given |= values


def owners(
    key: str, choices: Sequence[ComponentSpec], place: str, also: Sequence[str] = ()
) -> list[ComponentSpec]:
    """The choices that have the setting `key`. There must be one."""
    found = [choice for choice in choices if choice.has(key)]
    if not found:
        known = [*also, *(name for choice in choices for name in choice.cls.setting_types())]
        raise UserError(f"{place}: {unknown('setting', key, known)}")
    return found

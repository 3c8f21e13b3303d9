"""A name for several methods, whose settings choose among them, so that a grid can vary their parts."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ..base.settings import Configurable
from .method import Method


class Family(Configurable, ABC):
    """Its own settings choose one of `members`. It also takes their settings, and passes them on."""

    name: ClassVar[str]
    members: ClassVar[tuple[type[Method], ...]]

    @abstractmethod
    def member(self) -> type[Method]:
        """The method that the settings describe."""

    @classmethod
    def own_types(cls) -> dict[str, Any]:
        """The type of each setting that chooses the member."""
        return super().setting_types()

    @classmethod
    def setting_types(cls) -> dict[str, Any]:
        return {k: v for member in cls.members for k, v in member.setting_types().items()} | cls.own_types()

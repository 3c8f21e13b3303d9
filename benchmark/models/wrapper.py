"""Methods that are built on any other method, as `ensemble:t-lu` is on `t-lu`."""

from abc import abstractmethod
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ..base import randomness
from ..base.errors import UserError
from .method import Method, TrainingSet
from .stopping import is_still_falling


class Wrapper(Method):
    """`around` gives the class that runs. It has the base's settings and feature, and fits `fitted` of it."""

    #: The base of the bare name.
    default_base: ClassVar[str]
    base: ClassVar[type[Method]]
    fitted: list[Method]

    @classmethod
    def around(cls, base: Any) -> type[Wrapper]:
        if not issubclass(base, Method) or issubclass(base, Wrapper):
            raise UserError(
                f"{cls.name} cannot be built on {base.name}. It needs a plain dimensional method."
            )
        if clash := sorted({*dir(cls)} & base.setting_types().keys()):
            raise UserError(f"{cls.name} and {base.name} both have {clash[0]!r}. Rename that setting.")
        return _combined(cls, base)

    @classmethod
    def with_plain_head(cls) -> type[Method]:
        return cls.base.with_plain_head()

    @property
    @abstractmethod
    def fits(self) -> float:
        """How many of its base's fits it costs."""

    def _store(self, settings: dict[str, Any]) -> None:
        super()._store(settings)
        # Kept apart, because the wrapper's own arrays may take a setting's name.
        known = self.base.setting_types() if hasattr(self, "base") else {}
        self._given = {name: value for name, value in self.settings().items() if name in known}

    def new(self, number: int = 0) -> Method:
        """An unfitted base. Number 0 has the run's seed, and the others seeds that no run has."""
        method, seed = self.base(**self._given), self.setup.seed
        method.use(replace(self.setup, seed=randomness.derived(seed, number) if number else seed))
        if method.feature and self.feature:
            vars(method.feature)["key"] = self.feature.key
        return method

    def train(self, train: TrainingSet, number: int = 0) -> Method:
        """Fit a new base, without curves or checkpoints. A note says whether its loss levelled off."""
        method = self.new(number)
        randomness.seed(method.setup.seed, method.setup.device)
        # A method may write into its labels.
        copies = [replace(each, labels=each.labels.map(np.array)) for each in train.examples]
        losses = []

        def end_epoch(epoch: int, epochs: int, **values: float) -> None:
            if "loss" in values:
                losses.append(float(values["loss"]))

        method.fit(replace(train.with_examples(copies), end_epoch=end_epoch))
        if losses:
            train.note(inner_loss_falling=is_still_falling(np.array(losses)))
        return method

    def state(self) -> dict[str, np.ndarray] | None:
        """The fitted bases' states under their numbers, and the wrapper's own arrays."""
        found = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        for number, method in enumerate(self.fitted):
            if (state := method.state()) is None:
                return None
            found |= {f"{number}.{name}": value for name, value in state.items()}
        return found

    def restore(self, state: dict[str, np.ndarray]) -> None:
        vars(self).update({name: value for name, value in state.items() if "." not in name})
        count = len({name.partition(".")[0] for name in state if "." in name})
        self.fitted = [self.new(number) for number in range(count)]
        for number, method in enumerate(self.fitted):
            prefix = f"{number}."
            method.restore({k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)})


@cache
def _combined(wrapper: type[Wrapper], base: type[Method]) -> type[Wrapper]:
    # The base's module, so that a user's base stays the user's to the run's key and to the workers.
    home = {"__module__": base.__module__, "__qualname__": f"{wrapper.__name__}.<locals>.{base.__qualname__}"}
    names = {
        "name": f"{wrapper.name}:{base.name}",
        "base": base,
        "baseline": False,
        "__doc__": wrapper.__doc__,
    }
    names["calibrates"] = wrapper.calibrates or base.calibrates
    names["min_raters"] = max(wrapper.min_raters, base.min_raters)
    return type(f"{wrapper.__name__}Of{base.__name__}", (wrapper, base), home | names)

"""Tuning one method on one split: the trials that Optuna proposes, and the choice among them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from ..base.search_space import Uniform, Values
from .run import Run

#: Trials are proposed this many at a time, whatever the number of jobs. The first round is random.
ROUND = 6
#: All trials have this seed, which no reported run can have.
TRIAL_SEED = 2 * 10**9
_MOST_DRAWS = 20


@dataclass(frozen=True)
class Proposal:
    """A trial: the values of the searched settings, and the run that tries them."""

    settings: dict[str, Any]
    run: Run
    #: Its number in Optuna's study.
    asked: int


@dataclass
class Search:
    """`trials` proposals from `space`. `start` is a trial's run with the settings as the config gives them.

    The proposals follow from the space and from the losses of earlier rounds alone. So a search that is made
    again finds its trials finished, and one with more trials begins with the same ones.
    """

    start: Run
    space: Mapping[str, Values]
    trials: int
    proposals: list[Proposal] = field(default_factory=list)
    #: One for each proposal of the rounds that are over. A trial that diverged has infinity.
    losses: list[float] = field(default_factory=list)

    def ask(self) -> list[Proposal]:
        """The next round's trials, or none if the search is over."""
        first = len(self.proposals)
        for number in range(first, min(first + ROUND, self.trials)):
            settings, asked = self._draw()
            run = replace(self.start.with_settings(settings), trial=number + 1)
            self.proposals.append(Proposal(settings, run, asked))
        return self.proposals[first:]

    def tell(self, losses: list[float]) -> None:
        """The round's results, in the order of its proposals. Lower is better."""
        for loss in losses:
            self._study.tell(self.proposals[len(self.losses)].asked, loss)
            self.losses.append(loss)

    @property
    def chosen(self) -> Proposal | None:
        """The first of the best trials, once all are over and one has a score."""
        if len(self.losses) < self.trials or min(self.losses) == math.inf:
            return None
        return self.proposals[self.losses.index(min(self.losses))]

    def _draw(self) -> tuple[dict[str, Any], int]:
        """Settings that no earlier trial has, unless the space seems to hold no others."""
        from optuna.trial import TrialState

        for draws_left in reversed(range(_MOST_DRAWS)):
            trial = self._study.ask(self._distributions)
            settings = {name: _value(values, trial.params[name]) for name, values in self.space.items()}
            if not self.proposals:
                settings |= self._given
            if not draws_left or all(settings != each.settings for each in self.proposals):
                break
            self._study.tell(trial, state=TrialState.FAIL)
        return settings, trial.number

    @cached_property
    def _study(self) -> Any:
        import optuna

        # Optuna announces every study, on a logger that a user's program may share.
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # With one seed for all, methods with equal spaces get equal trials in the first round.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=ROUND, seed=0, multivariate=True, constant_liar=True
        )
        study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
        first = {}
        for name, value in self._given.items():
            values = self.space[name]
            first[name] = value if isinstance(values, Uniform) else values.index(value)
        study.enqueue_trial(first)
        return study

    @cached_property
    def _given(self) -> dict[str, Any]:
        """The first trial keeps each of the config's values that lies in the space."""
        own = self.start.choice.build().settings()
        return {name: own[name] for name, values in self.space.items() if own[name] in values}

    @cached_property
    def _distributions(self) -> dict[str, Any]:
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        found: dict[str, Any] = {}
        for name, values in self.space.items():
            if not isinstance(values, Uniform):
                found[name] = CategoricalDistribution(range(len(values)))
            elif _is_whole(self.start.choice.cls.setting_types()[name]):
                found[name] = IntDistribution(int(values.low), int(values.high), values.log)
            else:
                found[name] = FloatDistribution(values.low, values.high, values.log)
        return found


def _value(values: Values, drawn: Any) -> Any:
    if not isinstance(values, Uniform):
        return values[drawn]
    return drawn if isinstance(drawn, int) else values.rounded(drawn)


def _is_whole(kind: Any) -> bool:
    """Whether a type takes an `int` and no `float`, within `Annotated` or a union too."""

    def leaves(each: Any) -> list[Any]:
        return [leaf for inner in get_args(each) for leaf in leaves(inner)] or [each]

    return int in leaves(kind) and float not in leaves(kind)

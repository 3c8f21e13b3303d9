"""How validation speakers judge a model, for early stopping and for the choice among tuning trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ..base.errors import Declined
from ..base.files import digest
from ..base.fingerprint import fingerprint
from ..base.progress import plural
from ..base.variables import variables_hash
from ..evaluation.directions import as_loss
from ..models.method import Method
from ..models.metric import Metric
from ..tasks.task import EvalSet, Task, find_task

#: By metric and then by target.
ValidationScores = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Selection:
    """A method is judged by the first of `metrics` that it has, averaged over the targets.

    With a `patience`, that metric also chooses the epoch. `plugin` is the first metric, if it is a user's.
    """

    task: str
    metrics: tuple[str, ...]
    better: Mapping[str, str | float]
    patience: int | None = None
    plugin: type[Metric] | None = None

    @cached_property
    def key(self) -> str:
        """A hash of all that a run takes from it. Without a patience, that is only how it is scored."""
        plugin = self.plugin and (fingerprint(self.plugin), variables_hash(self.plugin))
        stopping = self.patience and (self.patience, self.metrics, self._task.watched)
        return digest(
            fingerprint(Selection, harness=False), fingerprint(self._task.score_groups), plugin, stopping
        )

    def scores(self, method: Method, validation: EvalSet) -> ValidationScores:
        """The method's scores, with its predictions treated as the reported ones are."""
        labels, prediction = validation.data.labels, validation.predict(method)
        (found,) = self._task.score_groups(labels, prediction, validation.targets, [slice(None)])
        if self.plugin:
            for column, target in enumerate(validation.targets):
                value = self.plugin().score_rated(labels[:, [column]], prediction[:, [column]])
                if value is not None:
                    found[target, self.plugin.name] = value
        scores: ValidationScores = {}
        for (target, metric), value in found.items():
            scores.setdefault(metric, {})[target] = value
        return scores

    def metric_of(self, scores: ValidationScores) -> str:
        """The metric that judges a method with these scores."""
        for metric in self.metrics:
            if metric in scores:
                return metric
        raise Declined(f"the validation speakers have too few ratings for {' or '.join(self.metrics)}")

    def loss(self, metric: str, scores: ValidationScores) -> float:
        """A metric's average, turned so that lower is better."""
        return fmean(as_loss(value, self.better[metric]) for value in scores[metric].values())

    def losses(self, scores: ValidationScores) -> list[float]:
        """For early stopping: the loss that chooses, and those of the task's watched metrics."""
        watched = [
            as_loss(value, self.better[m]) for m in self._task.watched for value in scores.get(m, {}).values()
        ]
        return [self.loss(self.metric_of(scores), scores), *watched]

    def stopping_rule(self) -> str:
        """The rule of early stopping, as the tables state it."""
        first, *others = self.metrics
        metric = first + "".join(f" ({other} for a method without it)" for other in others)
        watched = ", ".join(dict.fromkeys([first, *self._task.watched]))
        return (
            f"the epoch with the best {metric} on the validation speakers. Training stops after "
            f"{plural(self.patience or 0, 'epoch')} with no gain in {watched}. "
            "No reported label reaches a method"
        )

    @property
    def _task(self) -> Task:
        return find_task(self.task)

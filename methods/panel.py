from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np

from lubench import Declined, Distribution, GaussianMixture, Labels, Method, Prediction, Speech, TrainingSet
from lubench.kit import RATERS_FOR_SPREAD, Bounds, is_built_in

from ._calibration import concordant, squared_errors
from .ensemble import Ensemble, averaged

#: The calibration looks at no more rows than these, evenly spaced.
_MOST_ROWS = 5000
#: The blurs and the factors on the width that are tried, in this order.
_REMEDIES = np.array(
    [*((b, 1) for b in np.linspace(0, 1, 11)), *((1, 1.02 ** (n * s)) for n in range(1, 12) for s in (-1, 1))]
)


class Panel(Ensemble):
    """An ensemble of `shares` whose members each miss some speakers, and are calibrated on those.

    The mean and the spread are stretched to the raters' own range. The predictive distribution is scaled to
    its errors, and then blurred towards a Gaussian, and if need be scaled again,
    until its 90 % interval covers 90 %.
    """

    name = "panel"
    default_base = "shares"
    min_raters = RATERS_FOR_SPREAD
    calibrates = True
    #: How far from 0.9 the coverage may lie before the distribution is blurred.
    slack: Annotated[float, Bounds(ge=0, le=1)] = 0.02

    def member(self, train: TrainingSet, number: int) -> Method:
        method = self.train(train.split(number, self.members)[0], number)
        if not number:
            first = method.predict(train.examples[0].speech)
            if first.spread is None or not (first.predictive and is_built_in(first.predictive)):
                raise Declined("its base must predict a spread, with one of lubench's own distributions")
        return method

    def fit(self, train: TrainingSet) -> None:
        if len({each.speaker for each in train.examples}) < self.members:
            raise Declined(f"it needs as many training speakers as `members`, which is {self.members}")
        super().fit(train)
        held = [train.split(number, self.members)[1] for number in range(self.members)]
        step = -(-len(train.labels) // _MOST_ROWS)
        found: list[Prediction] = []
        labels, start = [], 0
        for method, own in zip(self.fitted, held, strict=True):
            chosen = []
            for each in own.examples:
                rows = np.arange(-start % step, len(each.labels), step)
                start += len(each.labels)
                if len(rows):
                    chosen.append((each.speech, rows))
                    labels.append(each.labels[rows])
            found += self._sampled(method, chosen)
        self._calibrate(Prediction.join(found), Labels.join(labels))

    def predict(self, speech: Speech) -> Prediction:
        return self._calibrated(super().predict(speech))

    def predict_batch(self, speeches: Sequence[Speech]) -> Prediction:
        return self._calibrated(super().predict_batch(speeches))

    def _sampled(self, method: Method, chosen: list[tuple[Speech, np.ndarray]]) -> Iterator[Prediction]:
        """A member's predictions, as they are scored, for some rows of each recording."""
        wanted = (rows for _, rows in chosen)
        for batch in method.in_batches([speech for speech, _ in chosen]):
            starts = np.cumsum([0, *map(self.rows, batch[:-1])])
            rows = np.concatenate([start + next(wanted) for start in starts])
            yield averaged([self.as_scored(method.predict_batch(batch), batch)[rows]], self.setup)

    def _calibrated(self, found: Prediction) -> Prediction:
        # The curves predict before the calibration.
        return (
            self._adjusted(found, self.remedy) if isinstance(vars(self).get("remedy"), np.ndarray) else found
        )

    def _calibrate(self, found: Prediction, labels: Labels) -> None:
        given = found.distribution
        assert given
        assert found.spread is not None
        rated = list(enumerate((labels.count >= RATERS_FOR_SPREAD).T))
        self.lines = np.array(
            [
                [concordant(ours[rows, target], truth[rows, target]) for target, rows in rated]
                for ours, truth in ((found.mean, labels.mean), (found.spread, labels.spread))
            ]
        )
        self.width = np.sqrt(labels.average(squared_errors(given.mean(), labels) / given.deviation() ** 2))
        misses = []
        for remedy in _REMEDIES:
            blurred = self._adjusted(found, np.tile(remedy, (len(rated), 1))).distribution
            assert blurred
            misses.append(np.abs(_coverage(blurred, labels) - 0.9).clip(min=self.slack))
        self.remedy = _REMEDIES[np.argmin(misses, axis=0)]

    def _adjusted(self, found: Prediction, remedy: np.ndarray) -> Prediction:
        """`remedy` is each target's blur and factor. A blur keeps the deviation, and 1 leaves a Gaussian."""
        given = found.distribution
        assert isinstance(given, GaussianMixture)
        gain, offset = self.lines.transpose(2, 0, 1)[:, :, None]
        mean, spread = np.stack([found.mean, found.spread]) * gain + offset  # type: ignore[list-item]
        centre, deviation, blur, width = (
            each[..., None]
            for each in (given.mean(), given.deviation(), remedy[:, 0], self.width * remedy[:, 1])
        )
        loc = centre + width * np.sqrt(1 - blur**2) * (given.loc - centre)
        scale = width * np.sqrt((1 - blur**2) * given.scale**2 + (blur * deviation) ** 2)
        return Prediction(
            mean.clip(*self.setup.limits),
            spread.clip(min=self.setup.spread_floor),
            GaussianMixture(loc, scale, given.weights),
        )


def _coverage(given: Distribution, labels: Labels) -> np.ndarray:
    """For each target, the share of ratings inside the central 90 % interval."""
    return labels.average(
        labels.row_means(lambda ratings, rows: np.abs(given[rows].cdf(ratings) - 0.5) <= 0.45)
    )

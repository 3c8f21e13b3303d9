"""The contract of a dimensional method, as checks on a few seconds of generated data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...base.errors import NotFinite, UserError
from ...data.audio import FRAME_SAMPLES
from ...data.corpus import Corpus, Ratings, Recording
from ...data.partition import Partition
from ...evaluation.scoring import score
from ...models import fitting
from ...models.component import ComponentSpec
from ...models.distributions import is_built_in
from ...models.method import Setup
from ...models.prediction import Prediction
from ..checking import Skipped, buzz, require_equal, restored, with_settings
from .diagnostics import check_formulas, training_mode

#: Settings with which a network learns the generated data.
_LEARNING = {"epochs": 30, "learning_rate": 1e-3, "passes": 2}
_MOST_GAP = 0.15
_TARGETS, _RATERS, _SPEAKERS, _FRAMES = ("arousal", "valence"), 5, 5, 12


class MethodChecks:
    """The checks for one kind of rating. Later ones use the model that the first has fitted."""

    def __init__(self, choice: ComponentSpec, per_clip: bool) -> None:
        self.choice, self.setup = choice, Setup(_TARGETS, per_clip, spread_floor=0.05)
        self.train, self.test = self._partition(0), self._partition(1, [640 * _FRAMES + 7, 16_000])
        self._fitted: Any = None
        self._found: Prediction | Exception | None = None
        self.checks: dict[str, Callable[[], object]] = {
            "shapes": self.shapes,
            "finite output": self.finite,
            "determinism": self.determinism,
            "batches": self.batches,
            "absent raters": self.absent_raters,
            "very short audio": self.short,
            "save and load": self.save_and_load,
            "predictive distribution": self.distribution,
            "predicts as it trains": self.predicts_as_it_trains,
        }

    def shapes(self) -> None:
        try:
            self._fitted = self._fit(self.train)
            self._found = fitting.predict(self._fitted, self.test)
        except (NotFinite, FloatingPointError) as error:
            self._found = error
            raise Skipped("its output is not finite") from error

    def finite(self) -> None:
        if isinstance(self._found, Exception):
            raise self._found
        scores = score(self.test.labels, self._reference(), _TARGETS)
        if odd := [metric for (_, metric), value in scores.items() if not np.isfinite(value)]:
            raise UserError(f"its {odd[0]} is not finite")

    def determinism(self) -> None:
        expected = self._reference().arrays()
        again = fitting.predict(self._fitted, self.test).arrays()
        require_equal(expected, again, "a second prediction differs. `predict` must not change the method")
        again = fitting.predict(self._fit(self.train), self.test).arrays()
        require_equal(
            expected,
            again,
            "a second fit with the same seed differs. Seed any own generator with `self.setup.seed`",
        )

    def batches(self) -> None:
        """A recording must get the same values alone as in the company of others."""
        expected, test = self._reference().arrays(), self.test
        alone = [
            fitting.predict_examples(self._fitted, [example], [rows], len(_TARGETS))
            for example, rows in zip(fitting.unlabelled(test), test.rows, strict=True)
        ]
        cause = (
            "a recording's values depend on its batch. Mend `predict_batch`, or a part that is `batchable`"
        )
        require_equal(expected, Prediction.join(alone).arrays(), cause, 1e-5)

    def absent_raters(self) -> None:
        """With gaps it must train, and what stands in for an absent rating must change nothing."""
        self._reference()
        train = self._partition(0, gaps=True)
        other = [
            replace(e, labels=replace(e.labels, ratings=e.labels.ratings + np.float32(0.7) * ~e.labels.mask))
            for e in train.examples()
        ]
        found = [self._fit(each) for each in (train, SimpleNamespace(examples=lambda: other))]
        cause = "raters who are absent change the result. Heed `labels.mask`, or use `labels.average`"
        without, beside = (fitting.predict(each, self.test).arrays() for each in found)
        require_equal(without, beside, cause, 1e-4)

    def short(self) -> None:
        self._reference()
        fitting.predict(self._fitted, self._partition(2, [160, FRAME_SAMPLES + 1]))

    def save_and_load(self) -> None:
        expected = self._reference().arrays()
        found = fitting.predict(restored(self._fitted, self._new()), self.test).arrays()
        require_equal(expected, found, "a restored method predicts otherwise", 1e-6)

    def distribution(self) -> None:
        """The formulas of a plugin's family must agree with each other."""
        given = self._reference()[:4].distribution
        if given and not is_built_in(given):
            check_formulas(given)

    def predicts_as_it_trains(self) -> None:
        """Once it has learnt something, its layers must not score worse for leaving their training mode."""
        self._reference()
        with training_mode(self._fit(self.train)) as method:
            found = fitting.predict(method, self.test).mean
        if np.array_equal(found, self._reference().mean):
            return
        # Some heads learn nothing in so few steps, and would hide a gap in the layers before them.
        for cls in dict.fromkeys([self.choice.cls, self.choice.cls.with_plain_head()]):
            given = {name: value for name, value in self.choice.given.items() if name in cls.setting_types()}
            method = self._fit(
                self.train, with_settings(ComponentSpec(cls, given, pinned=self.choice.pinned), _LEARNING)
            )
            predicting = _concordance(method, self.train)
            with training_mode(method):
                trained = _concordance(method, self.train)
            if trained - predicting > _MOST_GAP:
                raise UserError(
                    f"on its own training data, its ccc_mean is {trained:.2f} in torch's training mode and "
                    f"{predicting:.2f} as it predicts. Dropout ahead of a max-pool does that: leave it on"
                )
            if predicting > 0.5:
                return
        raise Skipped("it learns too little of the generated data to tell")

    def _reference(self) -> Prediction:
        if not isinstance(self._found, Prediction):
            raise Skipped("it gave no prediction")
        return self._found

    def _new(self, choice: ComponentSpec | None = None) -> Any:
        method = (choice or self.choice).build()
        method.use(self.setup)
        return method

    def _fit(self, train: Any, choice: ComponentSpec | None = None) -> Any:
        method = self._new(choice)
        fitting.fit(method, train.examples())
        return method

    def _partition(self, seed: int, lengths: Sequence[int] = (), gaps: bool = False) -> Partition:
        rng, recordings = np.random.default_rng(seed), []
        count, raters = (
            _SPEAKERS * (8 if self.setup.per_clip else 1),
            max(_RATERS, self.choice.cls.min_raters),
        )
        for number, samples in enumerate(
            lengths or [FRAME_SAMPLES * (_FRAMES + n % 3) for n in range(count)]
        ):
            speech = buzz(rng, level := rng.uniform(-0.5, 0.5), samples)
            rows = 1 if self.setup.per_clip else speech.frames
            values = rng.normal(level, 0.15, (len(_TARGETS), rows, raters))
            # Some rows keep each number of raters, down to none.
            kept = raters - (number + np.arange(rows)) % (2 * raters) if gaps else np.full(rows, raters)
            values[0][np.arange(raters) >= np.where(kept < 0, raters, kept)[:, None]] = np.nan
            ratings = dict(zip(_TARGETS, map(Ratings, values), strict=True))
            recordings.append(Recording(f"{number:02d}", str(number % _SPEAKERS), "train", speech, ratings))
        return Partition.prepare(Corpus(recordings, self.setup.per_clip), recordings, 0.05, weighted=False)


def _concordance(method: Any, partition: Partition) -> float:
    scores = score(partition.labels, fitting.predict(method, partition), _TARGETS)
    return float(np.mean([scores[target, "ccc_mean"] for target in _TARGETS]))

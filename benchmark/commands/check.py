"""`lubench check`: the contract of a method, as named checks on a few seconds of generated data."""

import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ..base.errors import Declined, NotFinite, UserError, explain, place_of
from ..base.hardware import computing_with
from ..data.audio import FRAME_SAMPLES, Speech
from ..data.corpus import Corpus, Ratings, Recording
from ..data.partition import Partition
from ..evaluation.scoring import score
from ..models import fitting
from ..models.component import ComponentSpec
from ..models.distributions import is_built_in
from ..models.family import Family
from ..models.method import CATEGORICAL, Checkpoint, Setup
from ..models.prediction import Prediction
from ..models.registry import load_registry
from ..storage.store import Store
from ..tasks.categorical.folds import Folds, cross_validate
from ..tasks.dimensional.diagnostics import check_formulas, training_mode

#: Settings that make a fit brief, for a method that has them.
_BRIEF = {"epochs": 1, "members": 2, "gammas": (1.0, 100.0), "epsilons": (1e-3,)}
#: Settings with which a network learns the generated data.
_LEARNING = {"epochs": 30, "learning_rate": 1e-3, "passes": 2}
_MOST_GAP = 0.15
_TARGETS, _RATERS, _SPEAKERS, _FRAMES = ("arousal", "valence"), 5, 5, 12


class _Skipped(Exception):
    pass


def check(
    method: str | type,
    *,
    plugins: Sequence[str | Path | type] = (),
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """For each `check` and kind of `data`, a `result` of passed, failed or skipped, and its `reason`."""
    registry, _ = load_registry([*plugins, *[method] * isinstance(method, type)])
    choice = ComponentSpec(
        registry.method(method if isinstance(method, str) else vars(method)["name"], "lubench check"), {}
    )
    if issubclass(choice.cls, Family):
        raise UserError(
            f"{method} stands for several methods: {', '.join(m.name for m in choice.cls.members)}"
        )
    choice.update(settings or {}, "--set")
    choice = _briefly(choice, _BRIEF)
    choice.validate(choice.cls.name)
    rows = []
    with tempfile.TemporaryDirectory() as folder, computing_with(1):
        if choice.cls.task == CATEGORICAL:
            suites = {"utterances": _Categorical(choice).checks}
        else:
            suites = {
                kind: _Dimensional(choice, kind == "clips", Store(Path(folder))).checks
                for kind in ("traces", "clips")
            }
        for kind, checks in suites.items():
            rows += [(name, kind, *_outcome(each, registry.files)) for name, each in checks.items()]
    table = pd.DataFrame(rows, columns=["check", "data", "result", "reason"])
    if not (table["result"] != "skipped").any():
        table.loc[0, ["result", "reason"]] = "failed", f"nothing could be checked: {table['reason'][0]}"
    return table


def _briefly(choice: ComponentSpec, settings: Mapping[str, Any]) -> ComponentSpec:
    """The method with those of `settings` that it has, unless the user gave them."""
    choice = replace(choice, given=dict(choice.given))
    for name, value in settings.items():
        # A plugin's setting of that name may be of another kind.
        with suppress(UserError):
            choice.offer(name, value, "")
    return choice


def _concordance(method: Any, partition: Partition) -> float:
    scores = score(partition.labels, fitting.predict(method, partition), _TARGETS)
    return float(np.mean([scores[target, "ccc_mean"] for target in _TARGETS]))


def _outcome(run: Callable[[], object], files: list[Path]) -> tuple[str, str]:
    try:
        run()
    except Declined as error:
        return "skipped", f"it declines: {error}"
    except _Skipped as error:
        return "skipped", str(error)
    except Exception as error:
        frames = {frame.filename for frame in traceback.extract_tb(error.__traceback__)}
        places = [f" ({place_of(error, str(file))})" for file in files if str(file) in frames]
        return "failed", explain(error) + "".join(places)
    return "passed", ""


def _speech(rng: np.random.Generator, level: float, samples: int) -> Speech:
    buzz = np.cumsum(np.full(samples, rng.uniform(100, 250) / 16_000)) % 1 - 0.5
    return Speech.from_samples(0.1 * 3**level * buzz + rng.normal(0, 0.003, samples))


def _equal(
    a: Mapping[str, np.ndarray], b: Mapping[str, np.ndarray], cause: str, tolerance: float = 0
) -> None:
    if a.keys() != b.keys() or not all(
        np.allclose(a[k], b[k], rtol=100 * tolerance, atol=tolerance) for k in a
    ):
        raise UserError(cause)


class _Dimensional:
    """The checks for one kind of rating. Later ones use the model that the first has fitted."""

    def __init__(self, choice: ComponentSpec, per_clip: bool, store: Store) -> None:
        self.choice, self.store, self.setup = choice, store, Setup(_TARGETS, per_clip, spread_floor=0.05)
        self.train, self.test = self._partition(0), self._partition(1, [640 * _FRAMES + 7, 16_000])
        self._fitted: Any = None
        self._found: Prediction | Exception | None = None
        self.checks: dict[str, Callable[[], object]] = {
            "shapes": self.shapes,
            "finite output": self.finite,
            "determinism": self.determinism,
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
            raise _Skipped("its output is not finite") from error

    def finite(self) -> None:
        if isinstance(self._found, Exception):
            raise self._found
        scores = score(self.test.labels, self._reference(), _TARGETS)
        if odd := [metric for (_, metric), value in scores.items() if not np.isfinite(value)]:
            raise UserError(f"its {odd[0]} is not finite")

    def determinism(self) -> None:
        expected = self._reference().arrays()
        again = fitting.predict(self._fitted, self.test).arrays()
        _equal(expected, again, "a second prediction differs. `predict` must not change the method")
        again = fitting.predict(self._fit(self.train), self.test).arrays()
        _equal(
            expected,
            again,
            "a second fit with the same seed differs. Seed any own generator with `self.setup.seed`",
        )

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
        _equal(without, beside, cause, 1e-4)

    def short(self) -> None:
        self._reference()
        fitting.predict(self._fitted, self._partition(2, [160, FRAME_SAMPLES + 1]))

    def save_and_load(self) -> None:
        expected = self._reference().arrays()
        if (state := self._fitted.state()) is None:
            raise _Skipped(
                "it stores no weights, so `lubench predict` cannot use it. Write `state` and `restore`"
            )
        self.store.write_arrays("weights.safetensors", state)
        (restored := self._new()).restore(self.store.read_arrays("weights.safetensors")[0])
        _equal(
            expected,
            fitting.predict(restored, self.test).arrays(),
            "a restored method predicts otherwise",
            1e-6,
        )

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
                self.train, _briefly(ComponentSpec(cls, given, pinned=self.choice.pinned), _LEARNING)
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
        raise _Skipped("it learns too little of the generated data to tell")

    def _reference(self) -> Prediction:
        if not isinstance(self._found, Prediction):
            raise _Skipped("it gave no prediction")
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
            speech = _speech(rng, level := rng.uniform(-0.5, 0.5), samples)
            rows = 1 if self.setup.per_clip else speech.frames
            values = rng.normal(level, 0.15, (len(_TARGETS), rows, raters))
            # Some rows keep each number of raters, down to none.
            kept = raters - (number + np.arange(rows)) % (2 * raters) if gaps else np.full(rows, raters)
            values[0][np.arange(raters) >= np.where(kept < 0, raters, kept)[:, None]] = np.nan
            ratings = dict(zip(_TARGETS, map(Ratings, values), strict=True))
            recordings.append(Recording(f"{number:02d}", str(number % _SPEAKERS), "train", speech, ratings))
        return Partition.prepare(Corpus(recordings, self.setup.per_clip), recordings, 0.05, weighted=False)


class _Categorical:
    def __init__(self, choice: ComponentSpec) -> None:
        self.choice, rng = choice, np.random.default_rng(0)
        self.speeches = [_speech(rng, rng.uniform(-0.5, 0.5), 160 if n == 0 else 4000) for n in range(30)]
        self.y = (np.arange(30)[:, None, None] // 3 + np.arange(4).reshape(2, 2)) % 3 == 0
        self.checks: dict[str, Callable[[], object]] = {
            "shapes and finite output": lambda: self._decisions(self.y),
            "determinism": lambda: _equal(
                self._decisions(self.y), self._decisions(self.y), "a second fit differs"
            ),
            "an emotion of one speaker": lambda: self._decisions(
                self.y & (np.arange(30) % 3 == 0)[:, None, None]
            ),
        }

    def _decisions(self, y: np.ndarray) -> dict[str, np.ndarray]:
        def build() -> Any:
            (method := self.choice.build()).use(Setup((), per_clip=True))
            return method

        speakers = np.arange(len(y)) % 3
        data = Folds(
            self.speeches,
            speakers,
            speakers,
            np.arange(len(y)),
            y,
            ("own", "perceived"),
            ("a", "b"),
            "audio",
            None,
        )
        return {"": cross_validate(build, data, Checkpoint(), [], lambda *_: None)}

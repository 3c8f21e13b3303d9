"""The contract of a classifier, as checks on a few seconds of generated utterances."""

from collections.abc import Callable

import numpy as np

from ...data.labels import Labels
from ...models import fitting
from ...models.component import ComponentSpec
from ...models.method import Method, Setup
from ..checking import buzz, require_equal, restored
from .classifier import Utterance
from .scoring import Layout

_UTTERANCES, _SPEAKERS = 30, 3
_TARGETS = Layout(("own", "perceived"), ("a", "b")).targets()


def classifier_checks(choice: ComponentSpec) -> dict[str, Callable[[], object]]:
    rng, numbers = np.random.default_rng(0), np.arange(_UTTERANCES)
    speeches = [buzz(rng, rng.uniform(-0.5, 0.5), 160 if number == 0 else 4000) for number in numbers]
    speakers = numbers % _SPEAKERS
    present = (numbers[:, None] // 3 + np.arange(len(_TARGETS))) % 3 == 0

    def new() -> Method:
        classifier = choice.build()
        classifier.use(Setup(_TARGETS, per_clip=True))
        method: Method = classifier.as_method()
        return method

    def decisions(y: np.ndarray, restore: bool = False) -> dict[str, np.ndarray]:
        """For speaker 0, from the others."""
        labels = (Labels.from_ratings(row[None, :, None].astype(float), 0) for row in y)
        examples = [
            Utterance(*each, fold=each[1]) for each in zip(speeches, speakers.tolist(), labels, strict=True)
        ]
        held, method = examples[::_SPEAKERS], new()
        fitting.fit(method, [each for each in examples if each.speaker])
        method = restored(method, new()) if restore else method
        return fitting.predict_examples(method, held, [1] * len(held), len(_TARGETS)).arrays()

    return {
        "shapes and finite output": lambda: decisions(present),
        "determinism": lambda: require_equal(decisions(present), decisions(present), "a second fit differs"),
        "an emotion of one speaker": lambda: [decisions(present & (speakers == n)[:, None]) for n in (0, 1)],
        "save and load": lambda: require_equal(
            decisions(present), decisions(present, restore=True), "a restored classifier differs", 1e-6
        ),
    }

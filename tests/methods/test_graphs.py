"""A step that is replayed as a CUDA graph is the step that would have run."""

import numpy as np
import pytest
import torch

from lubench import Labels, Speech
from lubench.base.hardware import computing_with
from lubench.methods.t_lu import StudentLabelUncertainty
from lubench.models import fitting
from lubench.models.method import Example, Setup
from lubench.models.registry import Registry

CAPTURED = [name for name, cls in Registry().methods.items() if vars(cls).get("cuda_graphs")]


def test_a_subclass_is_not_captured_unless_it_says_so():
    class Annealed(StudentLabelUncertainty):
        name = "annealed"

    assert (StudentLabelUncertainty.cuda_graphs, Annealed.cuda_graphs) == (True, False)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "per_clip", "settings"),
    [
        *((name, False, {}) for name in CAPTURED),
        ("t-lu", False, {"sampler": "windows", "bidirectional": True}),
        ("t-lu", True, {}),
    ],
)
def test_replayed_steps_give_the_bits_of_plain_ones(card, monkeypatch, name, per_clip, settings):
    if card == "cpu":
        pytest.skip("only CUDA has graphs")
    rng = np.random.default_rng(0)
    # Batches of two sizes and two numbers of raters, and on traces one that is padded.
    lengths = [50] * 6 + [50 if per_clip else 31]
    examples = [
        Example(
            Speech.from_samples(rng.normal(0, 0.3, 640 * frames)),
            speaker,
            Labels.from_ratings(rng.normal(0, 0.3, (1 if per_clip else frames, 2, 4 + (not speaker))), 0.01),
        )
        for speaker, frames in enumerate(lengths)
    ]
    replay, replays = torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: replays.append(replay(self)))

    def weights(captured):
        method = Registry().methods[name](lstm_size=16, epochs=8, batch_size=2, **settings)
        method.use(Setup(("arousal", "valence"), per_clip, device=card))
        method.cuda_graphs = captured
        with computing_with(1, card):
            # Predictions between the epochs borrow the generator, as those for the curves do.
            fitting.fit(
                method,
                examples,
                lambda *_, **__: fitting.predict_examples(method, examples[:1], [1 if per_clip else 50], 2),
            )
        return method.state()

    plain = weights(False)
    assert not replays
    np.testing.assert_equal(weights(True), plain)
    assert len(replays) >= 6

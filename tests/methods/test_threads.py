import numpy as np
import pytest
import torch

from lubench import Labels, Speech
from lubench.base.hardware import computing_with
from lubench.methods.neural.batches import Reader, Segment
from lubench.methods.neural.threads import in_parts
from lubench.methods.t_lu import StudentLabelUncertainty
from lubench.models.method import Setup


@pytest.mark.parametrize(("threads", "count"), [(1, 4), (2, 5), (3, 2), (4, 0)])
def test_the_parts_cover_the_range_and_share_the_threads(threads, count):
    with computing_with(threads):
        parts = in_parts(lambda part: (part, torch.get_num_threads()), count)
        assert torch.get_num_threads() == threads
    assert [index for part, _ in parts for index in part] == list(range(count))
    assert sum(own for _, own in parts) <= threads


def test_the_threads_change_a_steps_gradients_only_by_rounding():
    rng = np.random.default_rng(0)
    segments = [Segment(Speech.from_samples(rng.normal(0, 0.3, 640 * 50)), 0, 50) for _ in range(3)]
    labels = Labels.from_ratings(rng.normal(0, 0.3, (150, 2, 4)), 0.01)

    def gradients(threads):
        torch.manual_seed(0)
        method = StudentLabelUncertainty(lstm_size=16, passes=5, complexity_per="training-set")
        method.use(Setup(("arousal", "valence"), per_clip=False))
        method._build()
        with computing_with(threads):
            method._batch_loss(segments, labels, Reader(method.feature, "cpu"), 10**9).backward()
        return [each.grad for each in method.network.parameters()]

    for one, two in zip(gradients(1), gradients(2), strict=True):
        assert (one - two).norm() < 1e-4 * one.norm()

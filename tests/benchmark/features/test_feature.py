import numpy as np
import pytest

from lubench import Feature, Speech


class Lengths(Feature):
    """Each frame holds the recording's length, times `factor`."""

    width = 1
    factor: float = 1.0

    def compute(self, speech):
        return np.full((speech.frames, 1), self.factor * speech.length)


def noises(*lengths):
    return [Speech.from_samples(np.random.default_rng(0).uniform(-1, 1, length)) for length in lengths]


def test_a_batch_holds_each_missing_recording_once():
    feature, speeches, batches = Lengths(factor=2), noises(700, 1500, 3000), []
    feature.prepare(speeches[1])
    feature.compute_batch = lambda own: batches.append(own) or [[feature.compute(each)] for each in own]
    feature.prepare_all([*speeches, speeches[0].at_frame_rate(2)])
    feature.prepare_all(speeches)
    assert batches == [[speeches[0], speeches[2]]]
    assert [feature(each)[:, 0].tolist() for each in speeches] == [[1400] * 2, [3000] * 3, [6000] * 5]


def test_the_rows_of_a_batch_are_checked():
    feature, speeches = Lengths(factor=3), noises(700, 1500)
    feature.compute_batch = lambda own: [[np.zeros((2, 1))] for _ in own]
    with pytest.raises(ValueError, match=r"shaped \(3, 1\); it returned \(2, 1\)"):
        feature.prepare_all(speeches)
    assert not feature.is_ready(speeches[1])

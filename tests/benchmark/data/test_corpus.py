import numpy as np
import pytest

from helpers import tone
from lubench import Corpus, Ratings, Recording, Speech, UserError
from lubench.data.partition import Partition


def recording(number, speaker="s", partition="train", ratings=(0.0, 0.5), pitch=None):
    speech = Speech.from_samples(tone(0.4, pitch=pitch or 100 + number))
    ratings = ratings if isinstance(ratings, Ratings) else Ratings(ratings)
    return Recording(f"r{number}", speaker, partition, speech, {"arousal": ratings})


def test_a_speaker_in_two_partitions_is_refused():
    with pytest.raises(UserError, match=r"speaker 's' is in two partitions: train \(r0\) and test \(r1\)"):
        Corpus([recording(0), recording(1, partition="test")], per_clip=True)


def test_the_same_audio_in_two_partitions_is_refused():
    with pytest.raises(UserError, match="same audio"):
        Corpus([recording(0, pitch=90), recording(1, "t", "dev", pitch=90)], per_clip=True)


def test_a_trace_must_have_a_row_for_each_frame():
    with pytest.raises(UserError, match="has 9 rows of ratings, and needs 10"):
        Corpus([recording(0, ratings=np.zeros((9, 2)))], per_clip=False)


def test_labels_use_only_the_raters_present():
    masked = Ratings([0.1, 9.0, 0.3, 0.8], mask=[True, False, True, True])
    corpus = Corpus([recording(0, ratings=masked), recording(1, ratings=[0.2, 0.2])], per_clip=True)
    labels = Partition.prepare(corpus, corpus.recordings, 0.05, weighted=False).labels
    np.testing.assert_array_equal(labels.count[:, 0], [3, 2])
    np.testing.assert_allclose(labels.mean[:, 0], [0.4, 0.2], atol=1e-6)
    np.testing.assert_allclose(labels.spread[:, 0], [np.std([0.1, 0.3, 0.8], ddof=1), 0], atol=1e-6)
    assert labels.floored_spread[1, 0] == pytest.approx(0.05)


@pytest.mark.parametrize("per_clip", [False, True])
def test_the_evaluator_weighted_mean(per_clip):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(10, 1)) * [1, 1, 1, -0.5] + rng.normal(0, 0.3, (10, 4))
    weights = [max(np.corrcoef(values[:, r], np.delete(values, r, 1).mean(1))[0, 1], 0) for r in range(4)]
    parts = values if per_clip else [values]
    corpus = Corpus([recording(n, ratings=Ratings(v, raters="abcd")) for n, v in enumerate(parts)], per_clip)
    labels = Partition.prepare(corpus, corpus.recordings, 0.01, weighted=True).labels
    assert weights[3] == 0
    np.testing.assert_allclose(labels.mean[:, 0], np.average(values, 1, weights), atol=1e-5)


def test_a_method_sees_no_names():
    corpus = Corpus([recording(0, "anna")], per_clip=True)
    (example,) = Partition.prepare(corpus, corpus.recordings, 0.05, weighted=False).examples()
    assert "anna" not in repr(example)
    assert "r0" not in repr(example)

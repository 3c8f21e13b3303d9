import audmetric
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lubench
from lubench.datasets.recola import Recola, centre
from trees import RECOLA, burst_frame, edit, step_frame, write_audio, write_recola


def centred(raw):
    weights = [
        np.mean([audmetric.concordance_cc(a, b) for b in raw.T if b is not a and (a != b).any()])
        for a in raw.T
    ]
    return raw - raw.mean(0) + np.average(raw.mean(0), weights=weights)


@pytest.mark.parametrize("layout", RECOLA)
def test_each_release_gives_its_traces_in_step_with_the_audio(tmp_path, layout):
    raw = write_recola(tmp_path / "RECOLA/RECOLA", layout)
    corpus, plain = Recola().load(tmp_path), Recola(centred=False).load(tmp_path)
    assert [len(corpus.partition(name)) for name in ("train", "dev", "test")] == [2, 1, 0]
    for recording, uncentred in zip(corpus.recordings, plain.recordings, strict=True):
        for target, ratings in recording.ratings.items():
            np.testing.assert_allclose(
                uncentred.ratings[target].values, raw[recording.id, target][1:], atol=1e-6
            )
            np.testing.assert_allclose(ratings.values, centred(raw[recording.id, target][1:]), atol=1e-6)
            assert step_frame(ratings.values.mean(1)) == burst_frame(recording) == 50
            assert ratings.raters == ("FM1", "FM2", "FM3", "FF1", "FF2", "FF3")
    assert corpus.left_out == {
        "audio files without ratings": 1,
        "rows at 0 s or just past the audio's end": 6,
        **({"recordings in neither of AVEC's partitions": 1} if layout == "original" else {}),
    }


@given(st.integers(0, 10_000), st.integers(1, 6))
def test_centring_moves_whole_traces_to_a_level_among_the_raters(seed, raters):
    rng = np.random.default_rng(seed)
    traces = np.where(rng.random((30, raters)) < 0.2, np.nan, rng.normal(size=(30, raters)))
    before, after = np.nanmean(traces, 0), np.nanmean(centre(traces), 0)
    np.testing.assert_allclose(centre(traces) - after, traces - before, atol=1e-9)
    assert np.ptp(after) < 1e-9
    assert before.min() - 1e-6 <= after[0] <= before.max() + 1e-6


def test_every_problem_is_told_at_once_and_can_be_excluded(tmp_path):
    write_recola(tmp_path)
    rated = tmp_path / "ratings_individual"
    edit(rated / "arousal/train_1.csv", "0.08;", "0.06;7;0;0;0;0;0\n0.08;")
    edit(rated / "valence/train_1.csv", "0.08;", "0.04;")
    write_audio(tmp_path / "recordings_audio/train_2.wav", 2.5)
    (rated / "valence/train_2.csv").unlink()
    found = lubench.inspect("recola", tmp_path)
    expected = [
        "train_1.csv, line 4: fm1 '7' is off the scale",
        "conflicts with an earlier row for the same time",
        "valence: no train_2.csv",
        "train_2.csv: the ratings run to 4 s, but their audio ends at 2.50 s",
    ]
    assert [words in problem for words, problem in zip(expected, found["problems"], strict=True)] == [
        True
    ] * 4
    assert found["partitions"] == {"dev": 1}
    rest = lubench.inspect("recola", tmp_path, settings={"exclude": ["train_1", "Train_2"]})
    assert (rest["problems"], rest["left_out"]["excluded files"]) == ([], 3)

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from lubench import Egemaps, Prediction
from lubench.data.partition import Partition
from lubench.datasets.synthetic import Synthetic
from lubench.evaluation.scoring import score
from lubench.tasks.dimensional.ceiling import best_scores

PITCH, LOUDNESS, HARMONICITY, ALPHA_RATIO = 0, 10, 34, 58


def load(**settings):
    return Synthetic(**{"speakers": 3, "seconds": 2} | settings).load(Path())


def test_a_seed_and_a_domain_decide_the_corpus():
    keys = [
        Partition.prepare(corpus, corpus.recordings, 0.01, False).key
        for corpus in (load(), load(), load(seed=1), load(domain="b"))
    ]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3
    assert not {r.speaker for r in load().recordings} & {r.speaker for r in load(domain="b").recordings}


@pytest.mark.parametrize("domain", "ab")
def test_the_hidden_state_is_audible(domain):
    recording = load(seconds=90, domain=domain).recordings[0]
    features = Egemaps(window=1.0)(recording.speech)
    arousal, valence = recording.truth.loc.mean(-1).T
    disagreement = recording.truth.scale.mean((1, 2))
    for hidden, column in (
        (arousal, PITCH),
        (arousal, LOUDNESS),
        (valence, ALPHA_RATIO),
        (-disagreement, HARMONICITY),
    ):
        assert stats.spearmanr(hidden, features[:, column]).statistic > 0.3, column


def test_the_best_possible_scores_are_calibrated_and_not_beaten_by_rescaling():
    corpus = load(speakers=10, seconds=60)
    part = Partition.prepare(corpus, corpus.recordings, 0.01, False)
    best = best_scores(part)
    assert best["arousal", "coverage_90"] == pytest.approx(0.9, abs=0.015)
    loc, scale = (
        np.concatenate([getattr(r.truth, name) for r in part.recordings]) for name in ("loc", "scale")
    )
    assert np.std((part.labels.ratings - loc) / scale) == pytest.approx(1, abs=0.03)
    for factor in (0.8, 1.0, 1.2, 1.5):
        informed = Prediction(loc.mean(-1), factor * np.sqrt(loc.var(-1) + (scale**2).mean(-1)))
        for (target, metric), value in score(part.labels, informed, part.targets).items():
            if metric != "coverage_90":
                assert (best[target, metric] - value) * (1 if "ccc" in metric else -1) > -0.005, metric


def test_the_voice_does_not_depend_on_the_size_of_a_block(tmp_path, monkeypatch):
    whole = [recording.speech for recording in load(domain="b").recordings]
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr("lubench.datasets._voice._BLOCK_FRAMES", 7)
    monkeypatch.setattr("lubench.datasets._voice._BLOCK_SYLLABLES", 2)
    assert [recording.speech for recording in load(domain="b").recordings] == whole

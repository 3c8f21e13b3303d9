import re

import numpy as np
import pytest
from scipy import ndimage

from helpers import Loudness, entries, study, tone
from lubench import Adapter, Corpus, Ratings, Recording, Speech, UserError, run
from lubench.storage.store import Store


class Late(Adapter):
    """Ratings that follow the loudness, `lag` frames late in train and `others` frames elsewhere."""

    name = "late"
    needs_path = False
    lag: int = 30
    others: int = 30

    def load(self, path):
        rng, recordings = np.random.default_rng(0), []
        for number, partition in enumerate(["train"] * 4 + ["dev", "test"]):
            level = ndimage.gaussian_filter1d(rng.normal(size=700), 8) * 1.5
            speech = Speech.from_samples(tone(24) * np.repeat(np.exp(level[100:]), 640))
            lag = self.lag if partition == "train" else self.others
            ratings = level[100 - lag : 700 - lag, None] + rng.normal(0, 0.02, (600, 3))
            recordings.append(Recording(number, number, partition, speech, {"arousal": Ratings(ratings)}))
        return Corpus(recordings, per_clip=False)


def late(out, grid=None, **settings):
    settings |= {"figures": False, "median_filter": 0, "noise": 0}
    options = {"data": {"late": None}, "methods": [Loudness], "plugins": [Late], "seeds": 1, "quiet": True}
    return run("leaderboard", out=out, grid=grid, settings=settings, **options)


def test_the_right_delay_is_learnt_from_and_scored_against_unmoved_ratings(tmp_path):
    scores = late(tmp_path, {"label_delay": [0, 1.2, "auto"]}).query("metric == 'ccc_mean'")
    found = dict(zip(scores["label_delay"], scores["value"], strict=True))
    assert found[0] < 0.3
    assert found[1.2] == found["auto"] > 0.9
    entry, store = entries(tmp_path)[1], Store(tmp_path)
    prediction, truth = store.read_prediction(entry["predictions"], store.read_truth(entry["labels"]))
    # The first 1.2 s of ratings react to audio from before the recording.
    assert np.abs(prediction.mean - truth.labels.mean)[30:].mean() < 0.012
    assert len({entry["labels"] for entry in entries(tmp_path)}) == 1


@pytest.mark.parametrize("lag", [0, 70])
def test_auto_follows_the_training_speakers_alone(tmp_path, lag):
    late(tmp_path, label_delay="auto", lag=lag, others=40, report=["dev", "test"])
    (seconds,) = set(re.findall(r"Label delay: ([\d.]+) s", (tmp_path / "leaderboard.md").read_text()))
    assert float(seconds) == pytest.approx(lag / 25, abs=0.09)


def test_a_delay_past_the_audio_is_refused_and_clips_ignore_it(tmp_path, clips):
    with pytest.raises(UserError, match="longer than the rated training audio"):
        late(tmp_path / "a", label_delay=30)
    assert study(tmp_path / "b", clips, label_delay=2).equals(study(tmp_path / "b", clips))

"""Cross-corpus tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile

from helpers import Loudness, edit_table, entries, study, trained, write_table
from lubench import Ratings, UserError, run
from lubench.datasets.table import Table
from lubench.storage.store import Store

TARGETS = ["arousal", "valence"]


def other(folder, per_clip=True):
    table = write_table(folder, per_clip)
    for file in folder.glob("audio/*"):
        soundfile.write(file, 0.8 * soundfile.read(file)[0], 16_000)
    return table


def cross(out, a, b, **settings):
    return study(out, {"table:a": a, "table:b": b}, [Loudness], "cross-corpus", **settings)


def stored(out, train, test):
    wanted = train, test, 0
    (entry,) = (e for e in entries(out) if (e["train_corpus"], e["test_corpus"], e["seed"]) == wanted)
    return Store(out).read_arrays(entry["predictions"])[0]


def test_one_model_is_scored_on_every_corpus_and_the_loss_is_against_the_matched_one(tmp_path, clips):
    out = tmp_path / "out"
    scores = cross(out, clips, other(tmp_path / "b"), seeds=3).query("target == 'arousal'")
    assert len(trained(out)) == 6
    means = scores.groupby(["metric", "train_corpus", "test_corpus"])["value"].mean()
    losses = (
        pd.read_csv(out / "transfer.csv")
        .query("target == 'arousal' and test_corpus == 'b'")
        .set_index("metric")
    )
    lost = means["ccc_mean", "b", "b"] - means["ccc_mean", "a", "b"]
    assert losses.loc["ccc_mean", "loss_percent"] == pytest.approx(100 * lost / means["ccc_mean", "b", "b"])
    assert losses.loc["nll", "loss"] == pytest.approx(means["nll", "a", "b"] - means["nll", "b", "b"])
    assert abs(lost) > 0.01
    assert np.isnan(losses.loc["nll", "loss_percent"])


def test_nothing_of_the_target_corpus_is_fitted(tmp_path, traces):
    target = other(tmp_path / "b", per_clip=False)
    cross(tmp_path / "first", traces, target, label_delay=0.08)
    edit_table(target, lambda t: t.assign(arousal=-t["arousal"] / 2, valence=t["arousal"] - 0.1))
    soundfile.write(target.parent / "audio/0.wav", np.full(16_000, 0.9), 16_000)
    cross(tmp_path / "second", traces, target, label_delay=0.08)
    np.testing.assert_equal(stored(tmp_path / "first", "a", "b"), stored(tmp_path / "second", "a", "b"))


class Likert(Table):
    """The table's ratings on a scale of 1 to 7, with the targets in the other order."""

    name = "likert"

    def load(self, path):
        corpus = super().load(path)
        recordings = [
            replace(r, ratings={t: Ratings(4 + 3 * r.ratings[t].values) for t in TARGETS[::-1]})
            for r in corpus.recordings
        ]
        return replace(corpus, recordings=recordings, scale=(1, 7))


def test_scales_are_brought_to_one_or_refused(tmp_path, clips):
    target, keys = other(tmp_path / "b"), ["train_corpus", "test_corpus", "seed", "target", "metric"]

    def unmatched(scores):
        kept = scores.query("train_corpus != test_corpus and metric not in ('nll', 'crps')")
        return kept.set_index(keys)["value"].sort_index()

    expected = unmatched(cross(tmp_path / "same", clips, target, noise=0))
    options = {
        "methods": [Loudness],
        "plugins": [Likert],
        "seeds": 2,
        "settings": {"noise": 0, "figures": False},
    }
    wide = run("cross-corpus", data={"table:a": clips, "likert:b": target}, out=tmp_path / "wide", **options)
    pd.testing.assert_series_equal(unmatched(wide), expected, atol=1e-4)

    edit_table(target, lambda t: t.assign(**{name: (t[name] + 1) / 2 for name in TARGETS}))
    with pytest.raises(UserError, match=r"b has ratings from 0\..* states no scale.*b\.scale="):
        cross(tmp_path / "refused", clips, target)
    mapped = cross(tmp_path / "mapped", clips, target, noise=0, **{"b.scale": [0, 1]})
    pd.testing.assert_series_equal(unmatched(mapped), expected, atol=1e-4)


def test_clips_and_traces_test_each_other_on_their_shared_targets(tmp_path, clips):
    target = other(tmp_path / "b", per_clip=False)
    edit_table(target, lambda t: t.rename(columns={"arousal": "dominance"}))
    scores = cross(tmp_path / "out", clips, target).query("train_corpus != test_corpus")
    assert set(scores["target"]) == {"valence"}
    assert (scores.query("metric == 'ccc_mean'")["value"] > 0.7).all()
    assert stored(tmp_path / "out", "b", "a")["mean"].shape == (4, 1)


def test_audio_that_was_trained_on_is_not_tested_on(tmp_path, clips):
    twin = write_table(tmp_path / "twin", per_clip=True)
    edit_table(twin, lambda t: t.assign(partition=t["partition"].replace({"train": "test", "test": "train"})))
    with pytest.raises(UserError, match=r"a cannot be tested on b: .* the same audio"):
        cross(tmp_path / "out", clips, twin)


@pytest.mark.parametrize("setting", [{"patience": 2}, {"tune.trials": 2}])
def test_audio_that_validates_is_not_tested_on(tmp_path, clips, setting):
    twin = write_table(tmp_path / "twin", per_clip=True)
    edit_table(twin, lambda t: t.assign(partition=t["partition"].replace({"dev": "test", "test": "dev"})))
    with pytest.raises(UserError, match=r"a cannot be tested on b: it validates on .* the same audio"):
        cross(tmp_path / "out", clips, twin, **setting)

"""Defaults that keep a table from flattering: the partition of a grid, equal methods, floors and notes."""

import json

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import ROOT, TINY, Loudness, edit_table, run, study
from lubench import UserError


def text(out):
    return (out / "leaderboard.md").read_text()


@pytest.mark.parametrize(("given", "partition"), [({}, "dev"), ({"report": "test"}, "test")])
def test_a_grid_over_a_methods_settings_is_reported_on_dev(tmp_path, clips, given, partition):
    scores = study(tmp_path / "out", clips, grid={"widening": [1, 2]}, **given)
    assert set(scores["partition"]) == {partition}
    assert ("reported on dev" in text(tmp_path / "out")) == (not given)


def test_a_shipped_configs_report_covers_its_own_grid_alone(tmp_path, clips):
    options = {"data": {"table": clips}, "seeds": 1, "jobs": 1, "quiet": True, "out": tmp_path / "out"}
    options["settings"] = TINY | {"epochs": 1, "ablation.head": "multi-task", "ablation.front_end": "egemaps"}
    assert set(lubench.run("ablation", **options)["partition"]) == {"test"}
    assert set(lubench.run("ablation", grid={"dropout": [0, 0.1]}, **options)["partition"]) == {"dev"}


@pytest.mark.parametrize(
    ("method", "axis", "cells"),
    [
        ("t-lu", "draw_frames", [10, 20]),
        ("stl", "sequence_frames", [10, 20]),
        ("ridge", "pretrained_layers", [[1], [2]]),
        ("stl", "median_filter", [0, 1]),
        ("stl", "precision", ["float32", "bfloat16"]),
    ],
)
def test_an_axis_without_effect_is_refused(tmp_path, clips, method, axis, cells):
    with pytest.raises(UserError, match=f"{axis}: has no effect"):
        lubench.run("demo", data={"table": clips}, methods=[method], grid={axis: cells}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_method_under_two_names_is_tested_once(tmp_path, clips):
    classes = [
        type(name, (Loudness,), {"name": name, "noise": n}) for name, n in [("a", 1), ("b", 1), ("c", 2)]
    ]
    study(out := tmp_path / "out", clips, classes)
    assert set(pd.read_csv(out / "significance.csv")["method_a"]) == {"a", "c"}
    assert "b is the same method as a" in text(out)


def test_a_description_does_not_outlive_its_methods(tmp_path, clips):
    study(out := tmp_path / "out", clips, ["constant"], config="annotators", seeds=1)
    assert "Student-t label model" not in text(out)
    run(clips, out, ["constant"])
    assert "reduced" in text(out)


def test_each_targets_scores_ignore_the_other_targets_scale(tmp_path, clips):
    names = ["constant", "histogram", Loudness]
    before = study(tmp_path / "a", clips, names)
    edit_table(clips, lambda table: table.assign(arousal=50 + 50 * table["arousal"]))
    after = study(tmp_path / "b", clips, names)
    pd.testing.assert_frame_equal(*(each.query("target == 'valence'") for each in (before, after)))
    assert "0.05 for valence" in text(tmp_path / "b")


def test_a_rating_far_from_the_rest_is_refused_in_any_corpus(tmp_path, clips):
    files = pd.read_csv(clips).groupby(["file", "speaker", "partition"])["arousal"].agg(list).reset_index()
    files["arousal"][3][0] = -999
    (clips.parent / "index.json").write_text(json.dumps(files.to_dict("records")))
    (problem,) = lubench.inspect("my-corpus", clips.parent, plugins=[ROOT / "examples/my_corpus.py"])[
        "problems"
    ]
    assert f"{files['file'][3]} has the arousal rating -999" in problem


def test_speakers_ids_that_two_corpora_share_are_named(tmp_path, clips):
    table = pd.read_csv(clips)
    table.query("speaker in ['s0', 's4']").to_csv(a := clips.with_name("a.csv"), index=False)
    other = table.query("speaker in ['s1', 's5']").replace({"s5": "s0"})
    other.to_csv(b := clips.with_name("b.csv"), index=False)
    study(out := tmp_path / "out", {"table:a": a, "table:b": b}, ["constant"], config="cross-corpus", seeds=1)
    assert "Training speakers of a have the ids of 1 speaker in b's test partition" in text(out)
    assert "Training speakers of b" not in text(out)


def test_the_waveform_stack_predicts_with_dropout_as_it_trained(tmp_path, clips):
    settings = {"epochs": 60, "dropout": 0.5, "filters": [8, 16, 16], "lstm_size": 32, "report": "test"}
    scores = {
        passes: run(clips, tmp_path / "out", ["e2e"], dropout_passes=passes, **settings)["value"].mean()
        for passes in (0, 1, 4)
    }
    assert min(scores[1], scores[4]) > scores[0] + 0.4, scores
    assert np.isclose(scores[1], scores[4], atol=0.05)


class ByName(Loudness):
    name = "narrow"

    def fit(self, train):
        super().fit(train)
        self.spread = self.spread * len(self.name)


def test_methods_that_read_their_names_are_not_equal(tmp_path, clips):
    scores = study(tmp_path / "out", clips, [ByName, type("Wide", (ByName,), {"name": "much-wider"})])
    assert set(scores["method"]) == {"narrow", "much-wider"}

"""Supplied features of clips, from the table to `predict` and `merge`."""

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import predictions, run
from lubench import UserError

pytestmark = pytest.mark.usefixtures("no_figures")


def write_features(table, seed=0):
    """Replace each clip's audio by a CSV file with three rows of features. Returns the files in order."""
    rows, rng = pd.read_csv(table), np.random.default_rng(seed)
    rows["features"] = rows.pop("file") + ".csv" if "file" in rows else rows["features"]
    for name, own in rows.groupby("features"):
        values = own["arousal"].mean() + rng.normal(0, 0.05, (3, 2))
        pd.DataFrame(values * [1, 5], columns=["a", "b"]).to_csv(table.parent / name, index=False)
    rows.to_csv(table, index=False)
    return [table.parent / name for name in sorted(set(rows.query("partition == 'test'")["features"]))]


def test_predict_reads_a_file_as_the_table_does(tmp_path, clips):
    file = write_features(clips)[0]
    run(clips, out := tmp_path / "out", ["ridge"])
    np.save(vector := tmp_path / "vector.npy", pd.read_csv(file).mean().to_numpy())
    found = lubench.predict(out, [file, vector], method="ridge")["arousal_mean"]
    assert found.tolist() == pytest.approx([predictions(out)["ridge", 0, "test"]["mean"][0, 0]] * 2, abs=1e-5)
    with pytest.raises(UserError, match="cannot take these files"):
        lubench.predict(out, file.with_suffix(""), method="ridge")


def test_columns_in_another_order_are_refused(tmp_path, clips):
    file = write_features(clips)[0]
    run(clips, out := tmp_path / "out", ["ridge", "e2e"])
    pd.read_csv(file)[["b", "a"]].to_csv(file, index=False)
    with pytest.raises(UserError, match="another order"):
        lubench.predict(out, file, method="ridge")
    with pytest.raises(UserError, match="e2e declined"):
        lubench.predict(out, file, method="e2e")
    with pytest.raises(UserError, match=f"{file.name}.* another order"):
        run(clips, out, ["ridge"])


def test_runs_on_other_features_do_not_merge(tmp_path, clips):
    for seed in (0, 1):
        write_features(clips, seed)
        run(clips, tmp_path / str(seed), ["ridge"], first_seed=seed)
    with pytest.raises(UserError, match="differ"):
        lubench.merge([tmp_path / "0", tmp_path / "1"], tmp_path / "all", quiet=True)


def test_use_egemaps_gives_a_waveform_method_the_front_end_of_the_others(tmp_path, traces):
    run(traces, tmp_path / "a" / "out", ["t-lu", "e2e", "stl"], use_egemaps=True, frame_rate=5)
    run(traces, tmp_path / "b" / "out", ["egemaps-bbb-kl"], frame_rate=5)
    found, expected = (predictions(tmp_path / name / "out") for name in "ab")
    np.testing.assert_equal(found["t-lu", 0, "test"], expected["egemaps-bbb-kl", 0, "test"])
    assert {method for method, *_ in found} == {"t-lu", "e2e"}
    assert "use_egemaps" in (tmp_path / "a/out/leaderboard.md").read_text()

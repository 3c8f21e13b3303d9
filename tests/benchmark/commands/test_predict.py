import io
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import optimize, stats

import lubench
from helpers import ROOT, command, entries, predictions, run, tone
from lubench import GaussianMixture, StudentT, UserError

#: The test partition's files, in the order of their ids.
FILES = [f"audio/{number}.wav" for number in (10, 11, 8, 9)]


@pytest.mark.parametrize("kind", ["clips", "traces"])
def test_a_moved_run_gives_the_stored_values_with_nothing_else(tmp_path, monkeypatch, request, kind):
    table, names = request.getfixturevalue(kind), ["t-lu", "stl", "evidential", "panel"]
    run(table, out := tmp_path / "out", names, median_filter=0.3, label_delay=0.08, members=2)
    monkeypatch.setenv("LUBENCH_CACHE", str(cache := tmp_path / "cache"))
    for entry in entries(out):
        moved = shutil.copytree(out / entry["run"], tmp_path / entry["method"])
        found = lubench.predict(moved, [table.parent / file for file in FILES])
        stored = lubench.Prediction.from_arrays(predictions(out)[entry["method"], 0, "test"])
        np.testing.assert_allclose(found.filter(like="_mean"), stored.mean, atol=1e-6)
        if stored.spread is None:
            assert found.filter(regex="spread|low|high").isna().all(axis=None)
            continue
        np.testing.assert_allclose(found.filter(like="_spread"), stored.spread, atol=1e-6)
        ends = np.stack([found.filter(like="_low"), found.filter(like="_high")], axis=-1)
        np.testing.assert_allclose(
            stored.predictive.cdf(ends), np.broadcast_to([0.05, 0.95], ends.shape), atol=1e-4
        )
        assert found["time"].iloc[[0, -1]].tolist() == [1.5 if kind == "clips" else 0.04, 1.45]
    assert not list(cache.iterdir())


@pytest.mark.parametrize("kind", ["clips", "traces"])
def test_files_get_the_same_values_alone_as_in_any_batch(tmp_path, monkeypatch, request, kind):
    table = request.getfixturevalue(kind)
    run(table, out := tmp_path / "out", ["mc-dropout"], median_filter=0.3, label_delay=0.08)
    soundfile.write(long := tmp_path / "long.wav", tone(5), 16_000)
    files = [table.parent / FILES[0], long, *(table.parent / file for file in FILES)]
    alone = pd.concat([lubench.predict(out, file, method="mc-dropout") for file in files], ignore_index=True)
    for rows in (3, 100):
        monkeypatch.setattr("lubench.models.method._BATCH_ROWS", rows)
        pd.testing.assert_frame_equal(lubench.predict(out, files, method="mc-dropout"), alone, atol=1e-6)


def test_quantiles_match_scipy():
    student = StudentT(np.array([[0.3, -50.0]]), np.array([[0.1, 7.0]]), np.array([[2.001, 30.0]]))
    expected = stats.t.ppf(
        [0.05, 0.95], *(each[..., None] for each in (student.df, student.loc, student.scale))
    )
    np.testing.assert_allclose(student.quantiles([0.05, 0.95]), expected, atol=1e-6)
    mixture = GaussianMixture(np.array([[[-1.0, 2.0]]]), 0.2, np.array([0.06, 0.94]))
    low = optimize.brentq(lambda x: stats.norm.cdf(x, [-1, 2], 0.2) @ [0.06, 0.94] - 0.05, -9, 9)
    assert mixture.quantiles([0.05])[0, 0, 0] == pytest.approx(low, abs=1e-6)


def test_odd_audio_gets_a_result_or_a_message(tmp_path, clips, capsys, caplog):
    run(clips, out := tmp_path / "out", ["mtl-pu", "constant"], seeds=2)
    odd = {
        "=brief": tone(0.01),
        "silent": np.zeros(16_000),
        "stereo": np.c_[tone(1), tone(1)],
        "mono": tone(1),
        "long": tone(5),
    }
    for name, samples in odd.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000)
    files = [tmp_path / f"{name}.wav" for name in odd]
    status, text, _ = command(
        capsys, "predict", out, *files, "--method", "mtl-pu", "--plot", tmp_path / "p.png"
    )
    table = pd.read_csv(io.StringIO(text))
    assert (status, table.notna().all(axis=None), (tmp_path / "p.png").read_bytes()[1:4]) == (0, True, b"PNG")
    assert table["time"].tolist() == [0.01, 1, 1, 1, 1.28, 2.52, 3.76, 5]
    assert table.iloc[2, 1:].equals(table.iloc[3, 1:])
    assert all(words in caplog.text for words in ("brief.wav is under 0.2 s", "silent.wav is silent"))

    lubench.predict(out, files[1:3], method="constant", out=tmp_path / "a.csv", plot=tmp_path / "p.pdf")
    assert len(pd.read_csv(tmp_path / "a.csv")) == 2
    (tmp_path / "empty.wav").touch()
    for arguments, words in (
        ([out, files[0]], "choose with --method: mtl-pu, constant"),
        ([tmp_path, files[0]], "has no plan.json or run.json"),
        ([out, "--method=constant", tmp_path / "empty.wav", tmp_path / "no.wav"], "2 problems"),
        ([out, "--method=constant", files[0], "--out", files[1]], "give a file that ends in .csv"),
        ([out, "--method=mtl-pu", files[0], "--set", "epochs=1"], "takes only `pretrained`"),
    ):
        status, _, errors = command(capsys, "predict", *arguments)
        assert (status, words in errors) == (2, True), errors


def test_a_plugins_run_needs_the_plugin_and_says_if_it_was_edited(tmp_path, clips, caplog):
    plugin = Path(shutil.copy(ROOT / "examples/linear.py", tmp_path))
    run(clips, out := tmp_path / "out", ["fixed-sigma:linear"], plugins=[plugin], alpha=3)
    folder, audio = out / entries(out)[0]["run"], clips.parent / FILES[0]
    with pytest.raises(UserError, match="give --plugin FILE"):
        lubench.predict(folder, audio)
    found = lubench.predict(folder, audio, plugins=[plugin])
    assert (found["arousal_mean"][0], caplog.text) == (
        pytest.approx(predictions(out)["fixed-sigma:linear", 0, "test"]["mean"][0, 0], abs=1e-6),
        "",
    )
    plugin.write_text(plugin.read_text().replace("+ self.bias", "- self.bias"))
    os.utime(plugin, (0, 0))
    lubench.predict(folder, audio, plugins=[plugin])
    assert "code has changed" in caplog.text

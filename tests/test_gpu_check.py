"""The logic of `make gpu-check`, without a card."""

import getpass
import platform

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from gpu_check import command, report, scores
from gpu_check.parts import ROOT, Check, Result


def test_without_a_card_it_says_so_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert command.main(["--out", str(tmp_path / "check.md")]) == 2
    assert "sees 0 CUDA devices" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_part_that_fails_loses_no_other_and_the_file_is_written_after_each(tmp_path, monkeypatch):
    out, seen = tmp_path / "new" / "check.md", []

    def timed(check):
        seen.append(out.read_text())
        return Result(True, "the timings")

    parts = {"tests": lambda check: 1 / 0, "scores": lambda check: Result(True, "the table"), "speed": timed}
    monkeypatch.setattr(command, "PARTS", parts)
    assert command.main(["--device", "cpu", "--out", str(out)]) == 1
    for text in ("tests: FAILED", "ZeroDivisionError", "the table", "The CPU stood in"):
        assert text in seen[0]
        assert text in out.read_text()
    assert "speed: not finished" in seen[0]
    assert "the timings" in out.read_text()
    assert str(ROOT) not in out.read_text()
    assert command.main(["--device", "cpu", "--out", str(out), "--parts", "speed", "scores"]) == 0


def test_a_process_that_hangs_is_stopped_and_its_output_kept(tmp_path):
    status, output = Check("cpu", tmp_path, 2).python("-c", "import time; print('so far'); time.sleep(600)")
    assert status != 0
    assert output.startswith("so far")
    assert output.endswith("Stopped after 2 s.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'File "{ROOT}/methods/stl.py", line 3', 'File "methods/stl.py", line 3'),
        ("../../secret/env/lib/python3.14/site-packages/torch/nn/a.py:5: in", "torch/nn/a.py:5: in"),
        ("PosixPath('/scratch/secret/x/out')", "PosixPath('.../out')"),
        ("../secret/lib/a.py:1 and ~/secret/b", ".../a.py:1 and .../b"),
        ("sqlite:////scratch/secret/mlflow.db", "sqlite:.../mlflow.db"),
        ("/home/Ada King/study/a.csv", ".../a.csv"),
        ("pytest-of-ada on node7.example.org, node7", "pytest-of-NAME on NAME, NAME"),
        ("tests/test_a.py::test_b[adam] 3 / 4", "tests/test_a.py::test_b[adam] 3 / 4"),
    ],
)
def test_the_file_holds_no_private_path_or_name(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/Ada King")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(platform, "node", lambda: "node7.example.org")
    assert report.anonymous(text) == expected


def test_scores_differ_if_they_are_beyond_seed_noise_or_missing():
    def table(**values):
        rows = [("m", "arousal", metric, value) for metric, own in values.items() for value in own]
        return pd.DataFrame(rows, columns=["method", "target", "metric", "value"])

    one, other = np.random.default_rng(0).normal(0.7, 0.02, (2, 5))
    cpu = table(noise=one, worse=one, rounded=[1] * 5, absent=one, nan=one, infinite=one)
    card = table(
        noise=other, worse=other - 0.3, rounded=[1.001] * 5, nan=[*other[1:], np.nan], infinite=[np.inf] * 5
    )
    found = scores.differences(cpu, card).set_index("metric")
    assert set(found.index[found["differs"]]) == {"worse", "absent", "nan", "infinite"}
    assert found.loc["noise", "p"] == pytest.approx(stats.ttest_ind(one, other, equal_var=False).pvalue)

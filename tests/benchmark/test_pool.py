import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import ROOT, TINY, curves, predictions, run, trained
from lubench import RunsFailed, allocation, runner
from lubench.experiment import resolve

CRASH = """
import os
from lubench.methods.constant import Constant

class Crash(Constant):
    name = "crash"

    def fit(self, train):
        print("a method may print")
        if self.setup.seed == 0:
            os.kill(os.getpid(), 9)
        super().fit(train)
"""
SCRIPT = """
import sys, lubench, lubench.runner
from lubench.methods.constant import Constant
SHIFT = 5

class Mine(Constant):
    name = "mine"

    def fit(self, train):
        super().fit(train)
        self.mean = self.mean * 0 + SHIFT


lubench.runner.Tracker.log_run = lubench.runner.Tracker.catch_up = lambda *_: None
lubench.run("demo", data={"table": sys.argv[1]}, out=sys.argv[2], methods=[Mine], seeds=2, jobs=2)
"""


def test_two_jobs_give_exactly_what_one_does_with_plugins_too(tmp_path, traces):
    methods, plugins = ["huber", "t-lu"], [ROOT / "examples/huber.py"]
    one, two = (
        run(traces, tmp_path / str(jobs), methods, seeds=2, plugins=plugins, jobs=jobs, dropout=0.3)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert curves(tmp_path / "1") == curves(tmp_path / "2")
    assert trained(tmp_path / "1").keys() == trained(tmp_path / "2").keys()


def test_a_worker_that_dies_fails_its_run_alone(tmp_path, clips):
    (tmp_path / "crash.py").write_text(CRASH)
    with pytest.raises(RunsFailed, match=r"seed 0 failed: its process died \(Killed.*fewer --jobs") as error:
        run(clips, tmp_path / "out", ["crash"], seeds=4, plugins=[tmp_path / "crash.py"], jobs=2)
    assert set(error.value.scores["seed"]) == {1, 2, 3}


def test_a_class_from_a_script_without_a_main_guard_reaches_the_workers(tmp_path, clips):
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, tmp_path / "script.py", clips, tmp_path / "out"], check=True)
    assert [np.unique(arrays["mean"]).item() for arrays in predictions(tmp_path / "out").values()] == [5, 5]


def test_code_edited_after_planning_is_not_stored_under_the_old_key(tmp_path, clips, monkeypatch):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(CRASH.replace("== 0", "== 9"))
    edit = lambda *_: plugin.write_text(CRASH.replace("== 0", "== 8"))  # noqa: E731
    monkeypatch.setattr(runner, "_extract_features", edit)
    with pytest.raises(RunsFailed, match="not what the plan was made from"):
        run(clips, tmp_path / "out", ["crash", "constant"], plugins=[plugin], jobs=2)
    assert [path.parts[1] for path in trained(tmp_path / "out")] == ["constant"]


def test_two_names_for_one_run_train_it_once(tmp_path, clips, capsys):
    config = {"methods": {"a": {"method": "mu"}, "b": {"method": "mu"}}, "seeds": 1}
    (tmp_path / "twins.yaml").write_text(json.dumps(config))
    scores = lubench.run(tmp_path / "twins.yaml", data={"table": clips}, out=tmp_path, settings=TINY, jobs=2)
    assert capsys.readouterr().err.count(": finished") == 1
    assert scores.groupby("method")["value"].sum().nunique() == 1
    assert set(scores["method"]) == {"a", "b"}


@pytest.mark.parametrize(
    ("cores", "gigabytes", "cards", "given", "expected"),
    [
        (8, 64, 0, {}, (["cpu"] * 8, 1)),
        (8, 64, 0, {"threads": 3}, (["cpu"] * 2, 3)),
        (8, 64, 0, {"seeds": 1}, (["cpu"] * 6, 1)),
        (64, 256, 0, {"seeds": 1}, (["cpu"] * 6, 10)),
        (8, 6, 0, {}, (["cpu"] * 2, 4)),
        (1, 1, 0, {"threads": 4}, (["cpu"], 4)),
        (16, 80, 2, {}, (["cuda:0", "cuda:1"] * 4, 2)),
        (16, 8, 2, {}, (["cuda:0", "cuda:1"], 8)),
    ],
)
def test_the_default_jobs_suit_the_machine(monkeypatch, cores, gigabytes, cards, given, expected):
    monkeypatch.setattr(allocation, "cores", lambda: cores)
    monkeypatch.setattr(allocation, "memory", lambda device: gigabytes * 10**9)
    monkeypatch.setattr(
        allocation, "choose_devices", lambda _: [f"cuda:{i}" for i in range(cards)] or ["cpu"]
    )
    monkeypatch.setattr(allocation, "has_bfloat16", lambda device: device != "cpu")
    experiment = resolve("demo", overrides={"threads": None, "precision": "auto"} | given)
    found = allocation.allocate(experiment, "auto", None, slurm=False)
    assert (found.devices, found.threads) == expected
    assert found.precision == ("bfloat16" if cards else "float32")


def test_a_class_given_as_an_object_stays_in_this_process_by_default():
    experiment = resolve("demo", methods=[resolve("demo").methods["mu"].cls])
    assert allocation.allocate(experiment, "cpu", None, slurm=False).devices == ["cpu"]

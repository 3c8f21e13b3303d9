import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import ROOT, TINY, curves, predictions, run, trained
from lubench import RunsFailed
from lubench.engine import runner
from lubench.study import allocation
from lubench.study.experiment import resolve

CRASH = """
import os, time
from lubench.methods.constant import Constant

class Crash(Constant):
    name = "crash"

    def fit(self, train):
        print("a method may print")
        if self.setup.seed == 0:
            if not os.fork():  # a child of its own, which outlives it
                time.sleep(5)
                os._exit(0)
            os.kill(os.getpid(), 9)
        super().fit(train)
"""
SHIFTED = """
from helper_of_plugin import shift
from lubench.methods.constant import Constant

class Shifted(Constant):
    name = "shifted"

    def fit(self, train):
        super().fit(train)
        self.mean = self.mean * 0 + shift()
"""
SCRIPT = """
import sys, lubench, lubench.engine.runner
from lubench.methods.constant import Constant
SHIFT = 5

class Mine(Constant):
    name = "mine"

    def fit(self, train):
        super().fit(train)
        self.mean = self.mean * 0 + SHIFT


lubench.engine.runner.Tracker.log_run = lubench.engine.runner.Tracker.catch_up = lambda *_: None
lubench.run("demo", data={"table": sys.argv[1]}, out=sys.argv[2], methods=[Mine], seeds=2, jobs=2)
"""


def mock_machine(monkeypatch, cores, gigabytes, cards, exclusive=False):
    monkeypatch.setattr(allocation, "cores", lambda: cores)
    monkeypatch.setattr(allocation, "memory", lambda device: gigabytes * 10**9)
    monkeypatch.setattr(
        allocation, "choose_devices", lambda _: [f"cuda:{i}" for i in range(cards)] or ["cpu"]
    )
    monkeypatch.setattr(allocation, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(allocation, "is_exclusive", lambda card: exclusive)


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


@pytest.mark.parametrize("edited", ["plugin.py", "helper_of_plugin.py"])
def test_code_edited_after_planning_is_not_stored_under_the_old_key(tmp_path, clips, monkeypatch, edited):
    monkeypatch.delitem(sys.modules, "helper_of_plugin", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "helper_of_plugin.py").write_text("def shift():\n    return 5")
    (tmp_path / "plugin.py").write_text(SHIFTED)
    file = tmp_path / edited
    edit = file.read_text().replace("5", "6 + 1").replace("* 0", "* 0 + 1")
    monkeypatch.setattr(runner, "extract_features", lambda *_: file.write_text(edit))
    run(clips, tmp_path / "out", ["shifted"], seeds=2, plugins=[tmp_path / "plugin.py"], jobs=2)
    assert [np.unique(arrays["mean"]).item() for arrays in predictions(tmp_path / "out").values()] == [5, 5]


def test_a_default_changed_in_this_process_is_the_one_that_trains(tmp_path, clips, monkeypatch):
    monkeypatch.setattr("lubench.methods.neural.NeuralMethod.weight_decay", 1.0)
    one, two = (run(clips, tmp_path / str(jobs), ["mu"], seeds=2, jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_a_plugins_tensor_has_one_key_in_every_process(tmp_path, clips, capsys):
    source = SHIFTED.replace("from helper_of_plugin import shift", "import torch\nW = torch.ones(2)")
    (tmp_path / "plugin.py").write_text(source.replace("shift()", "W.numpy()"))
    options = {"data": {"table": clips}, "methods": "shifted", "plugins": tmp_path / "plugin.py", "jobs": 2}
    for _ in range(2):
        lubench.run("demo", out=tmp_path / "out", **options)
    assert len(trained(tmp_path / "out")) == 3
    assert "one at a time" not in capsys.readouterr().err


def test_two_names_for_one_run_train_it_once(tmp_path, clips, capsys):
    config = {"methods": {"a": {"method": "mu"}, "b": {"method": "mu"}}, "seeds": 1}
    (tmp_path / "twins.yaml").write_text(json.dumps(config))
    scores = lubench.run(tmp_path / "twins.yaml", data={"table": clips}, out=tmp_path, settings=TINY, jobs=2)
    assert capsys.readouterr().err.count(": finished") == 1
    assert set(scores["method"]) == {"a"}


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
    mock_machine(monkeypatch, cores, gigabytes, cards)
    experiment = resolve("demo", overrides={"threads": None, "precision": "auto"} | given)
    found = allocation.allocate(experiment, "auto", None, slurm=False)
    assert (found.devices, found.threads) == expected
    assert found.precision == ("float32" if cards else "bfloat16")


@pytest.mark.parametrize(
    ("methods", "exclusive", "jobs", "on_card", "on_cpu"),
    [
        (["constant", "ridge", "ensemble:ridge"], False, None, 0, 16),
        (["constant", "ridge"], False, 3, 0, 3),
        (["constant", "ridge", "t-lu"], False, None, 4, 10),
        (["constant", "ensemble:t-lu"], False, None, 4, 0),
        (["ridge", "t-lu"], False, 6, 6, 0),
        (["ridge", "t-lu"], True, None, 1, 10),
        (["ridge"], True, None, 0, 10),
    ],
)
def test_a_card_limits_only_the_methods_that_use_it(monkeypatch, methods, exclusive, jobs, on_card, on_cpu):
    mock_machine(monkeypatch, 16, 80, 1, exclusive)
    experiment = resolve("leaderboard", methods=methods)
    found = allocation.allocate(experiment, "auto", jobs, slurm=False)
    assert (found.devices, found.cards) == (["cuda:0"] * on_card + ["cpu"] * on_cpu, ("cuda:0",))
    assert ("exclusive mode" in str(found)) == (exclusive and on_card > 0)


def test_a_method_without_use_for_a_card_runs_on_the_cpu_in_a_cards_worker(tmp_path, clips, monkeypatch):
    mock_machine(monkeypatch, 2, 80, 1)
    monkeypatch.setattr(allocation, "cycle", lambda _: ["cuda:0"] * 2)
    run(clips, tmp_path, ["constant"], seeds=2, device="cuda", jobs=2)
    records = [json.loads(file.read_text()) for file in tmp_path.glob("runs/*/*/run.json")]
    assert [record["setup"]["device"] for record in records] == ["cpu", "cpu"]


def test_from_python_a_users_method_stays_in_the_process_by_default(monkeypatch):
    monkeypatch.setattr(allocation, "cores", lambda: 2)
    monkeypatch.setattr(allocation, "memory", lambda device: 10**11)
    experiment = resolve("demo", plugins=[ROOT / "examples/huber.py"])
    found = [allocation.allocate(experiment, "cpu", jobs, slurm=False).devices for jobs in (None, "auto")]
    assert found == [["cpu"], ["cpu", "cpu"]]

"""The command as a real process: killed, interrupted, and out of disk."""

import os
import random
import resource
import signal
import time

import psutil
import pytest

from helpers import curves, run, start, trained, until, write_held
from lubench.engine.tracking import Tracker
from lubench.storage.store import Store
from lubench.tasks.task import find_task

KILLS = int(os.environ.get("LUBENCH_TEST_KILLS", "3"))


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_a_plan_that_is_killed_again_and_again_ends_as_an_undisturbed_one(tmp_path, traces):
    settings = {"seeds": 2, "epochs": 12 * KILLS, "dropout": 0.3, "batch_size": 2}
    run(traces, tmp_path / "calm", ["mtl-pu", "t-lu"], **settings)
    out, rng = tmp_path / "out", random.Random(0)
    for _ in range(KILLS):
        out.with_suffix(".log").write_text("")
        process = start(traces, out, "mtl-pu,t-lu", "--jobs", 2, **settings)
        until(lambda: "already finished" in out.with_suffix(".log").read_text())
        time.sleep(rng.uniform(2, 8))
        workers = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
        until(lambda workers=workers: not alive(workers), seconds=20)
    assert start(traces, out, "mtl-pu,t-lu", "--jobs", 2, **settings).wait() == 0

    assert (out / "scores.csv").read_text() == (tmp_path / "calm/scores.csv").read_text()
    assert curves(out) == curves(tmp_path / "calm")
    assert not [*out.rglob("*.tmp"), *out.rglob("checkpoint*")]
    tracker = Tracker(Store(out), "demo", find_task("dimensional"))
    logged = tracker.client.search_runs([tracker.experiment], run_view_type=3)
    assert [each.info.status for each in logged] == ["FINISHED"] * 5
    points = [len(tracker.client.get_metric_history(each.info.run_id, "curve/loss")) for each in logged]
    assert sorted(points) == [0, *[settings["epochs"]] * 4]


def test_ctrl_c_leaves_no_worker_and_a_second_command_is_refused(tmp_path, traces):
    out, options = tmp_path / "out", ("--plugin", write_held(tmp_path), "--jobs", 2)
    process = start(traces, out, "held", *options, seeds=2, epochs=500)
    try:
        until(lambda: len(list(out.glob("runs/*/*/checkpoint*"))) == 2)
        workers = psutil.Process(process.pid).children()
        assert start(traces, out, "held", *options).wait() == 2
    finally:
        os.killpg(process.pid, signal.SIGINT)
    assert (process.wait(60), len(workers), alive(workers)) == (130, 2, [])
    log = out.with_suffix(".log").read_text()
    assert "another lubench command is using this folder" in log
    assert "repeat the command to go on" in log
    assert "Traceback" not in log


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_full_disk_stops_the_plan_and_loses_no_finished_run(tmp_path, traces, jobs):
    out, settings = tmp_path / "out", {"lstm_size": 256}
    run(traces, out, ["mu"], **settings)
    before, limits = trained(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        process = start(traces, out, "mu", "--jobs", jobs, seeds=3, **settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert process.wait() == 1
    log = out.with_suffix(".log").read_text()
    assert ".safetensors: File too large. Finished runs are stored; make room" in log
    assert "Traceback" not in log
    assert (trained(out), list(out.rglob("*.tmp"))) == (before, [])

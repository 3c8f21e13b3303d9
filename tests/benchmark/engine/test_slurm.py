"""`--slurm` against real Slurm daemons. Set LUBENCH_TEST_SLURM=1 to start them; see cluster.py."""

import os
import re
import signal
import subprocess

import pytest

from cluster import cluster
from helpers import command, curves, run, start, until, write_held, write_table
from lubench import RunsFailed, UserError

SETTINGS = {"seeds": 2, "epochs": 40, "dropout": 0.3, "batch_size": 2}


@pytest.fixture(scope="module")
def _slurm():
    if not os.environ.get("LUBENCH_TEST_SLURM"):
        pytest.skip("LUBENCH_TEST_SLURM is not set")
    with cluster() as conf, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(conf))
        yield


def slurm(*arguments):
    return subprocess.check_output(arguments, text=True).split()


def jobs():
    return sorted(slurm("squeue", "--noheader", "--array", "--partition=main", "--format=%i"))


@pytest.mark.usefixtures("_slurm")
def test_requeued_and_rejoined_jobs_give_exactly_the_serial_result(tmp_path, traces):
    out, plugin = tmp_path / "my résultats; $x", write_held(tmp_path)
    options = "--plugin", plugin, "--slurm", "--set", "slurm.partition=main", "--set", "slurm.minutes=20"
    first = start(traces, out, "held", *options, **SETTINGS)
    until(lambda: len(list(out.glob("runs/*/*/checkpoint*"))) == 2)
    submitted = jobs()
    assert slurm("squeue", "--noheader", "--array", "--format=%l") == ["20:00"] * 2
    first.kill()
    first.wait()
    with pytest.raises(UserError, match="Slurm jobs are using this folder"):
        run(traces, out, ["mu"])
    second = start(traces, out, "held", *options, **SETTINGS)
    logs = [out / f"slurm/{job}_0_log.out" for job in submitted]
    until(lambda: all("epoch 3 of" in log.read_text() for log in logs))
    until(lambda: "Rejoining 2 Slurm jobs" in out.with_suffix(".log").read_text())

    # One gets the signal that comes before the time limit, and an urgent job then pre-empts the other.
    slurm("scancel", "--signal=USR2", submitted[0])
    until(lambda: "Caught signal SIGUSR2" in logs[0].read_text())
    slurm("srun", "--partition=urgent", "--cpus-per-task=2", "true")
    assert jobs() == submitted
    (tmp_path / "hold").unlink()
    assert second.wait() == 0

    for log in logs:
        assert (log.read_text().count("Starting with"), log.read_text().count("epoch 1 of")) == (2, 1)
    run(traces, tmp_path / "serial", ["held"], plugins=[plugin], **SETTINGS)
    assert (out / "scores.csv").read_text() == (tmp_path / "serial/scores.csv").read_text()
    assert curves(out) == curves(tmp_path / "serial")
    assert not [*out.rglob("*.pkl"), *out.rglob("failure.json")]


@pytest.mark.usefixtures("_slurm")
def test_ctrl_c_cancels_the_jobs(tmp_path, traces):
    process = start(traces, tmp_path / "out", "held", "--plugin", write_held(tmp_path), "--slurm", **SETTINGS)
    until(lambda: list(tmp_path.glob("out/runs/*/*/checkpoint*")))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    until(lambda: not jobs(), seconds=30)
    assert not list(tmp_path.glob("out/runs/*/*/run.json"))


@pytest.mark.usefixtures("_slurm")
def test_trials_on_slurm_give_the_serial_choice(tmp_path, clips):
    settings = {"tune.trials": 2, "patience": 1}
    scores = run(clips, tmp_path / "a" / "out", ["e2e"], slurm=True, **settings)
    assert len(list(tmp_path.glob("a/out/slurm/*_log.out"))) == 3
    assert scores.equals(run(clips, tmp_path / "b" / "out", ["e2e"], **settings))


@pytest.mark.usefixtures("_slurm")
def test_declined_failed_and_refused_jobs_say_why(tmp_path):
    table, out = write_table(tmp_path / "two", False, raters=2), tmp_path / "out"
    with pytest.raises(RunsFailed, match=r"stl on table, seed 0 failed: .* diverged"):
        run(table, out, ["t-lu", "stl"], slurm=True, learning_rate=1e30, batch_size=1)
    assert "t-lu (declined)" in (out / "leaderboard.md").read_text()
    with pytest.raises(UserError, match=r"Slurm refused the jobs: .*invalid partition"):
        run(table, out, ["mu"], slurm=True, **{"slurm.partition": "nowhere"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--slurm"], "not on the PATH"),
        (["--slurm", "--device", "cuda"], "slurm.gpus"),
        (["--set", "slurm.minuts=3"], "Did you mean 'minutes'"),
        (["--set", 'slurm.partition="a\\nrm x"'], "partition is"),
        (["--set", "slurm.options={job_name: mine}"], "to run and find its jobs"),
        (["--jobs", "0"], "at least 1"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, capsys, monkeypatch, options, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, errors = command(capsys, "run", "demo", "--out", tmp_path / "out", *options)
    assert (status, message in errors, "Loading" in errors) == (2, True, False)


@pytest.mark.parametrize(
    ("options", "added", "removed"),
    [
        (
            {"mem-per-cpu": "2G", "gres": "gpu:a100:1"},
            "mem-per-cpu=2G gres=gpu:a100:1",
            "mem=4G gpus-per-node=1",
        ),
        ({"mem_per_gpu": "8G", "gpus": 1}, "mem-per-gpu=8G gpus=1", "mem=4G gpus-per-node=1"),
        ({"gpus-per-node": "a100:1", "mem": 0}, "gpus-per-node=a100:1 mem=0", "mem=4G gpus-per-node=1"),
        ({"gres": "tmpspace:10G", "exclusive": True}, "gres=tmpspace:10G exclusive", ""),
        ({"exclusive": False, "mem-per-cpu": False, "time": "1:30:00"}, "time=1:30:00", "time=240"),
        ({"cpus-per-gpu": 4, "requeue": False}, "cpus-per-gpu=4 no-requeue", "cpus-per-task=1 requeue"),
        ({"cpus-per-task": 2, "comment": "$(x);y"}, "cpus-per-task=2 comment='$(x);y'", "cpus-per-task=1"),
    ],
)
def test_an_option_replaces_those_that_it_conflicts_with(
    tmp_path, clips, monkeypatch, options, added, removed
):
    for name in ("sbatch", "srun", "squeue"):
        program = tmp_path / name
        program.write_text(
            f'#!/bin/sh\ncp "$1" {tmp_path}/script\nexit 1' if name == "sbatch" else "#!/bin/sh"
        )
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(UserError, match="Slurm refused"):
        run(
            clips,
            tmp_path / "out",
            ["constant"],
            device="auto",
            slurm=True,
            **{"slurm.gpus": 1, "slurm.options": options},
        )
    script = (tmp_path / "script").read_text()
    found = re.findall(r"#SBATCH --(?!array|job-name|nodes|open-mode|output|signal)(.*)", script)
    usual = {"time=240", "mem=4G", "gpus-per-node=1", "cpus-per-task=1", "requeue"}
    assert sorted(found) == sorted(usual - set(removed.split()) | set(added.split()))
    assert len(set(re.findall(r"cpus-per-\w+=\d", script))) == 1


@pytest.mark.usefixtures("_slurm")
def test_slurm_accepts_memory_for_each_cpu_and_a_false_option(tmp_path, clips):
    options = {"mem_per_cpu": "2G", "exclusive": False, "nice": 0, "comment": "it's $(mine) # too"}
    scores = run(clips, tmp_path / "out", ["constant"], slurm=True, **{"slurm.options": options})
    assert set(scores["method"]) == {"constant"}
    assert "Comment=it's $(mine) # too" in " ".join(slurm("scontrol", "show", "job"))

import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import plain_mtfl
import plain_networks as plain
import time_plain
from helpers import PAPER_METHODS, command
from lubench import RunsFailed, UserError
from lubench.commands.speed import commands, data, job, measure, networks, worker
from lubench.commands.speed.job import Job, Sizes
from lubench.methods.neural import Output

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
TINY = Sizes(
    1,
    25,
    predicted_sequences=2,
    egemaps_seconds=0.2,
    recordings=2,
    recording_seconds=4,
    utterances=60,
    features=20,
    seeds=1,
    clips=40,
    clip_features=4,
    audio_clips=20,
)


def both(name, sizes=TINY):
    return [side.WORK[name](sizes)() for side in (data, time_plain)]


def twins(name):
    """A method, and a plain network with the same weights."""
    method, network = networks.make_method(name, Job(name, False, sizes=TINY)), plain.PlainNetwork(name)
    # The plain network predicts without dropout.
    method.front_end.dropout_passes = 0
    method._build()
    ours = method.network
    weights = [*ours.encoder.parameters(), *ours.lstm.parameters()]
    if name in plain.BAYESIAN:
        columns = (slice(-1), -1)
        weights += [
            each[:, at] for layer in ours.head.layers for at in columns for each in (layer.mu, layer.rho)
        ]
        weights += ours.head.slopes
    else:
        weights += ours.head.parameters()
    for theirs, weight in zip(network.parameters(), weights, strict=True):
        theirs.data.copy_(weight)
    return method, network


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that are started. Each answers at once: 1 second for lubench, and 3 for a baseline."""
    started = []

    def answer(job):
        started.append(job)
        return subprocess.CompletedProcess([], 0, f"[{3 if job.plain else 1}, 5, 2e9]")

    monkeypatch.setattr(measure, "_in_own_process", answer)
    return started


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize("name", [name for name in measure.NAMES if name not in commands.COMMANDS])
def test_the_speed_measurement_runs(name, is_plain):
    rows = (time_plain.WORK, time_plain.run_network) if is_plain else ()
    assert min(worker.measure(Job(name, is_plain, repeats=1, sizes=TINY), *rows)) > 0


@pytest.mark.parametrize(
    ("seconds", "repeats", "timed"), [(0.5, None, 5), (3, None, 2), (9, None, 1), (9, 7, 7)]
)
def test_the_clock_drops_the_warm_up_and_repeats_slow_work_less(monkeypatch, seconds, repeats, timed):
    now = [100.0]
    monkeypatch.setattr(job.time, "perf_counter", lambda: now[0])

    def epochs_of_four_steps(lap):
        while True:
            now[0] += seconds
            lap(4)

    assert job.clock(epochs_of_four_steps, repeats) == (seconds / 4, timed)


def test_on_a_card_five_steps_warm_up_and_the_clock_waits_for_the_queued_work(monkeypatch):
    now, queued = [0.0], []

    def synchronize(device):
        now[0] += queued.pop()

    def steps(_, lap):
        for seconds in [9] * 5 + [2]:
            queued.append(seconds)
            lap(1)

    monkeypatch.setattr(job.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(networks, "computing_with", lambda *_: nullcontext())
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda device: 7)
    assert networks.measure(Job("t-lu", False, "cuda:0", repeats=1), steps) == (2, 1, 7)


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_a_plain_network_has_the_same_outputs_and_loss(name):
    torch.manual_seed(0)
    method, network = twins(name)
    x, labels = torch.randn(2, 25, method.feature.width), data.random_labels(50, 6).map(torch.from_numpy)
    ours, (mean, spread, _) = method.network.eval()(x, torch.tensor([25, 25])), network.eval()(x)
    torch.testing.assert_close(mean, ours.mean)
    if name in plain.BAYESIAN:
        assert spread.mean().item() == pytest.approx(ours.spread.mean().item(), rel=0.4)
        complexity = network.train()(x)[2].item()
        assert complexity == pytest.approx(method.network.head.complexity().item() / 50, rel=1e-3)
    else:
        complexity = 0.0
        torch.testing.assert_close(spread, ours.spread, atol=2e-4, rtol=0)
    output = mean, spread, complexity / 1e4
    torch.testing.assert_close(plain.loss(name, output, labels.ratings), method.loss(Output(*output), labels))


def test_plain_prediction_gives_the_same_mean(monkeypatch):
    method, network = twins("t-lu")
    # The plain network starts afresh for each sequence.
    method.temporal_model.carry_state = False
    found = []
    monkeypatch.setattr(plain, "PlainNetwork", lambda: network)
    monkeypatch.setattr(time_plain, "repeat", lambda function, _: found.append(function()))
    time_plain.run_network(Job("predict", True, sizes=TINY), None)
    np.testing.assert_allclose(found[0][0], networks.predictor(method, TINY)().mean, atol=1e-6)


def test_plain_ratings_are_the_same():
    np.testing.assert_allclose(*both("ratings"), atol=1e-6)


def test_plain_scores_are_the_same():
    ours, theirs = both("scoring")
    assert theirs == pytest.approx(ours, rel=1e-4)


def test_plain_egemaps_are_nearly_the_same():
    # A window on its own has edges, where openSMILE's smoothing lacks the audio around it.
    ours, theirs = both("egemaps", replace(TINY, egemaps_seconds=1))
    assert np.median(np.abs(theirs - ours) / (np.abs(ours) + 1e-6)) < 0.03


@pytest.mark.parametrize(
    ("precision", "has_it", "expected"),
    [
        ("auto", False, ["t-lu float32", "stl float32", "scoring "]),
        ("auto", True, ["t-lu float32", "t-lu bfloat16", "stl float32", "scoring "]),
        ("float32", True, ["t-lu float32", "stl float32", "scoring "]),
        ("bfloat16", True, ["t-lu bfloat16", "stl bfloat16", "scoring "]),
    ],
)
def test_each_precision_gets_a_row_beside_one_float32_baseline(
    jobs, monkeypatch, precision, has_it, expected
):
    monkeypatch.setattr(measure, "has_bfloat16", lambda device: has_it)
    table = measure.compare("cpu", precision=precision, only=["scoring", "stl", "t-lu"])
    assert list(table["name"] + " " + table["precision"]) == expected
    assert [f"{job.name} {job.precision}" for job in jobs if not job.plain] == expected
    assert [job.precision for job in jobs if job.plain] == ["float32"] * 3
    assert set(table["times_as_fast"]) == {3}


def test_the_command_prints_every_row_and_passes_its_options_on(jobs, capsys):
    status, text, _ = command(capsys, "speed", "--steps", 2, "--threads", 3, "--precision", "float32")
    assert status == 0
    assert [line.split()[1] for line in text.splitlines() if line.startswith("| ")][1:] == list(measure.NAMES)
    assert "synthetic" in text
    assert {(job.repeats, job.threads) for job in jobs} == {(2, 3)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["stl", "tlu"]}, "Did you mean 't-lu'"),
        ({"precision": "x"}, "bfloat16"),
        ({"steps": 0}, "at least"),
    ],
)
def test_a_bad_option_is_refused_before_any_timing(jobs, options, message):
    with pytest.raises(UserError, match=message):
        measure.compare(**options)
    assert not jobs


def test_whole_commands_have_no_baseline(jobs, capsys):
    _, text, _ = command(capsys, "speed", "--only", "finished,report")
    assert [(job.name, job.plain, job.device) for job in jobs] == [
        ("finished", False, "cpu"),
        ("report", False, "cpu"),
    ]
    assert "plain" not in text.lower()


@pytest.mark.parametrize(
    ("name", "folders", "caches"),
    [
        ("leaderboard", 2, 1),
        ("finished", 1, 1),
        ("report", 1, 1),
        ("first-command", 2, 2),
        ("later-command", 2, 1),
    ],
)
def test_a_commands_repeats_share_only_what_its_row_says(
    tmp_path, monkeypatch, capsys, no_figures, name, folders, caches
):
    used = set()

    def in_this_process(*arguments, LUBENCH_CACHE=str(tmp_path / "cache")):
        used.add(LUBENCH_CACHE)
        monkeypatch.setenv("LUBENCH_CACHE", LUBENCH_CACHE)
        status, _, errors = command(capsys, *arguments)
        assert status == 0, errors

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(commands, "_lubench", in_this_process)
    assert worker.measure(Job(name, False, repeats=1, sizes=TINY))[0] > 0
    assert (len(list(tmp_path.glob("*/runs/*/*/run.json"))), len(used)) == (folders, caches)
    assert not list(tmp_path.glob("*/runs/*/*/origin.json"))


def test_a_command_that_fails_is_not_timed(tmp_path):
    with pytest.raises(RuntimeError, match="lubench report exited with status 2"):
        commands._lubench("report", tmp_path / "absent")


def test_a_failed_measurement_is_named_and_the_others_are_kept():
    with pytest.raises(RunsFailed, match=r"egemaps, plain: .*no samples") as failure:
        measure.compare("cpu", 1, only=["egemaps", "ratings"], sizes=replace(TINY, egemaps_seconds=0))
    assert list(failure.value.scores["times_as_fast"].notna()) == [False, True]


def test_a_measurement_has_its_own_memory_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (row,) = measure.compare("cpu", 1, only=["egemaps"], sizes=TINY).to_dict("records")
    assert 0 < row["peak_gb"] < worker._peak_memory() / 1e9
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(
    not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="needs Linux's /proc"
)
def test_ctrl_c_leaves_no_process_and_no_files(tmp_path):
    arguments = [sys.executable, "-m", "lubench", "speed", "--only", "egemaps", "--steps", "1000"]
    with subprocess.Popen(arguments, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        while process.poll() is None and not list(tmp_path.glob("*/shards")):
            time.sleep(0.05)
        (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not Path("/proc", child).exists()
    assert not list(tmp_path.iterdir())


def test_the_mtfl_search_reaches_objectives_as_low_as_the_plain_one(monkeypatch):
    problems, alternate = [], plain_mtfl.alternate
    monkeypatch.setattr(
        plain_mtfl, "alternate", lambda *given, **more: problems.append(given) or alternate(*given, **more)
    )
    for *weights, (x, signs, costs, *candidate) in zip(*both("mtfl"), problems, strict=True):
        ours, theirs = (plain_mtfl.objective(x, signs, costs, w, *candidate) for w in weights)
        # The alternation crawls where epsilon is small, and stops early.
        assert 0.8 * theirs < ours < 1.001 * theirs


def test_torch_is_no_part_of_the_memory_of_either_side_of_a_data_row():
    program = "import sys, time_plain; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=measure.BASELINES.parent).returncode == 0

"""Small corpora and plans for the tests."""

import gc
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import lubench
from lubench import Method, Prediction, cli
from lubench.storage.store import Store
from lubench.tasks.dimensional.options import Options
from lubench.tasks.dimensional.protocol import Protocol
from lubench.tasks.loading import load_corpus
from lubench.tasks.splitting import split_corpus

ROOT = Path(__file__).parents[1]
PAPER_METHODS = ["e2e", "stl", "mtl-pu", "mu", "mu-lu", "t-lu"]
#: Names that must stay text in every output.
NAMES = ["a_b & <c>", "=1+1", r"</script><img src=x onerror=alert(1)> $\x{ %", "_**é模|[a](b)"]
#: Overrides that make the demo take a moment.
TINY = {"epochs": 2, "filters": [4, 4, 8], "lstm_size": 8, "head_sizes": [8, 8], "passes": 4, "threads": 1}
TINY |= {"figures": False}


class NoTracker:
    error = ""

    def __init__(self, *_):
        self.log_run = self.catch_up = self.hint = lambda *_: ""


def tone(seconds, level=0.1, pitch=200, rate=16_000):
    return level * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate)


def write_table(folder, per_clip, raters=4):
    """Six speakers with two files each, whose loudness follows arousal. Returns the CSV's path."""
    rng = np.random.default_rng(0)
    (folder / "audio").mkdir(parents=True)
    rows = []
    for number in range(12):
        speaker, arousal = number // 2, rng.uniform(-0.6, 0.6)
        file, partition = f"audio/{number}.wav", ["train", "train", "train", "dev", "test", "test"][speaker]
        soundfile.write(folder / file, tone(1 + number / 20, 0.1 * 4**arousal, 150 + 10 * number), 16_000)
        for rater in range(raters):
            for moment in [None] if per_clip else np.arange(1, 11) / 10:
                values = np.round(rng.normal([arousal, -arousal], 0.1), 3)
                rows.append((file, f"s{speaker}", partition, f"r{rater}", moment, *values))
    table = pd.DataFrame(
        rows, columns=["file", "speaker", "partition", "rater", "time", "arousal", "valence"]
    )
    table.dropna(axis=1).to_csv(folder / "ratings.csv", index=False)
    return folder / "ratings.csv"


def edit_table(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


def run(
    table, out, methods, seeds=1, plugins=(), device="cpu", jobs=1, slurm=False, dry_run=False, **settings
):
    return lubench.run(
        "demo",
        data={"table": table},
        out=out,
        methods=methods,
        seeds=seeds,
        plugins=plugins,
        settings=TINY | settings,
        device=device,
        jobs=jobs,
        slurm=slurm,
        dry_run=dry_run,
        quiet=True,
    )


class Loudness(Method):
    """A line from loudness to the mean, and a constant spread. It takes no time, and its seed matters."""

    name = "loudness"
    noise: float = 0.02
    widening: float = 1.0

    def design(self, speech):
        power = np.pad(speech.samples() ** 2, (0, -speech.length % 640)).reshape(-1, 640).mean(1)
        level = np.log(1e-9 + (power.mean(keepdims=True) if self.setup.per_clip else power))
        return np.stack([level, np.ones_like(level)], axis=1)

    def fit(self, train):
        rated = train.labels.count.all(axis=1)
        inputs = np.concatenate([self.design(example.speech) for example in train.examples])
        self.weights = np.linalg.lstsq(inputs[rated], train.labels.mean[rated])[0]
        self.weights[1] += self.noise * np.random.normal(size=self.weights.shape[1])
        self.spread = self.widening * train.labels.average(train.labels.floored_spread)

    def predict(self, speech):
        mean = self.design(speech) @ self.weights
        return Prediction(mean, np.broadcast_to(self.spread, mean.shape))


def study(out, data, methods=("constant", Loudness), config="leaderboard", seeds=2, grid=None, **settings):
    """A quick plan on `data`, which is a table or maps names to paths."""
    return lubench.run(
        config,
        data=data if isinstance(data, dict) else {"table": data},
        out=out,
        methods=methods,
        seeds=seeds,
        grid=grid,
        settings={"figures": False, "threads": 1, "precision": "float32"} | settings,
        device="cpu",
        jobs=1,
        quiet=True,
    )


def training_fold(adapter, path=None):
    """A corpus's fixed split, as a run would get it."""
    source = load_corpus("corpus", adapter, path)
    return Protocol(
        source, split_corpus(source, source.corpus.recordings, "auto", ["test"]), Options()
    ).folds[0]


def entries(out):
    return json.loads((out / "plan.json").read_text())["entries"]


def predictions(out):
    """The stored arrays by (method, seed, partition)."""
    store = Store(out)
    return {
        (e["method"], e["seed"], e["partition"]): store.read_arrays(e["predictions"])[0] for e in entries(out)
    }


def trained(out):
    """When each stored run was trained."""
    return {path.parent.relative_to(out): path.stat().st_mtime_ns for path in out.glob("runs/*/*/run.json")}


def command(capsys, *arguments):
    """Run the command in this process. Returns its exit status, output and errors."""
    before, sys.argv = sys.argv, ["lubench", *map(str, arguments)]
    try:
        cli.main()
    except SystemExit as stop:
        return stop.code, *capsys.readouterr()
    finally:
        sys.argv = before
        # The command expects its process to end, and leaves its objects beyond the collector.
        gc.unfreeze()


def start(table, out, methods, *options, seeds=1, **settings):
    """Start the command in a session of its own. Its output goes to `out`.log."""
    sets = [f"--set={key}={json.dumps(value)}" for key, value in (TINY | settings).items()]
    arguments = ["demo", "--data", f"table={table}", "--out", out, "--methods", methods, "--seeds", seeds]
    with out.with_suffix(".log").open("a") as log:
        return subprocess.Popen(
            [sys.executable, "-m", "lubench", "run", *map(str, [*arguments, *sets, *options])],
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def until(condition, seconds=180):
    """Wait for `condition()` to be true, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def curves(out):
    return {(e["method"], e["seed"]): (out / e["run"] / "curves.csv").read_text() for e in entries(out)}


#: A plugin that trains like t-lu, and slowly for as long as the file `hold` exists beside it.
HELD = """
import pathlib, time
from lubench.methods.t_lu import StudentLabelUncertainty

class Held(StudentLabelUncertainty):
    name = "held"

    def loss(self, output, labels):
        time.sleep(0.5 * pathlib.Path(__file__).with_name("hold").exists())
        return super().loss(output, labels)
"""


def write_held(folder):
    (folder / "hold").touch()
    (folder / "held.py").write_text(HELD)
    return folder / "held.py"

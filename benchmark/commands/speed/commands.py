"""The rows of whole commands, each from the start of its process. A row's function returns the work to time.

They write to the temporary folder, which the measurement removes when it ends.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ...data.audio import SAMPLE_RATE
from .data import TARGETS
from .job import Sizes

EPOCHS = 6
_SPEAKERS = 20


def leaderboard(sizes: Sizes) -> Callable[[], object]:
    """Every repeat trains all seeds in a new folder. The warm-up caches the features."""
    arguments = _leaderboard_arguments(sizes)
    return lambda: _lubench(*arguments, "--out", _new_folder())


def finished(sizes: Sizes) -> Callable[[], object]:
    """The warm-up trains the runs."""
    return partial(_lubench, *_leaderboard_arguments(sizes), "--out", _new_folder())


def report(sizes: Sizes) -> Callable[[], object]:
    """The tables, figures and page of that leaderboard."""
    _lubench(*_leaderboard_arguments(sizes), "--set", "figures=false", "--out", out := _new_folder())
    return partial(_lubench, "report", out)


def first_command(sizes: Sizes) -> Callable[[], object]:
    """Every repeat starts with an empty cache."""
    arguments = _constant_arguments(sizes)
    return lambda: _lubench(*arguments, "--out", _new_folder(), LUBENCH_CACHE=str(_new_folder()))


def later_command(sizes: Sizes) -> Callable[[], object]:
    """The warm-up fills the cache."""
    arguments = _constant_arguments(sizes)
    return lambda: _lubench(*arguments, "--out", _new_folder())


COMMANDS = {
    "leaderboard": leaderboard,
    "finished": finished,
    "report": report,
    "first-command": first_command,
    "later-command": later_command,
}


def _leaderboard_arguments(sizes: Sizes) -> list[object]:
    folder, rng = _new_folder(), np.random.default_rng(0)
    features = rng.normal(size=(sizes.clips, sizes.clip_features)).astype(np.float32)
    files = [f"{number}.npy" for number in range(sizes.clips)]
    for file, vector in zip(files, features, strict=True):
        np.save(folder / file, vector)
    table = _write_ratings(folder, "features", files, 0.3 * features[:, : len(TARGETS)], sizes.raters)
    return [*_run_arguments(table, "shares", sizes.seeds), "--set", f"epochs={EPOCHS}"]


def _constant_arguments(sizes: Sizes) -> list[object]:
    from scipy.io import wavfile

    folder, rng = _new_folder(), np.random.default_rng(0)
    files = [f"{number}.wav" for number in range(sizes.audio_clips)]
    for file in files:
        wavfile.write(folder / file, SAMPLE_RATE, rng.integers(-3000, 3000, SAMPLE_RATE, np.int16))
    table = _write_ratings(
        folder, "file", files, rng.normal(0, 0.3, (len(files), len(TARGETS))), sizes.raters
    )
    return [*_run_arguments(table, "constant", 1), "--set", "figures=false"]


def _run_arguments(table: Path, method: str, seeds: int) -> list[object]:
    plan = ["--data", f"table={table}", "--methods", method, "--seeds", seeds]
    return ["run", "leaderboard", *plan, "--device", "cpu"]


def _write_ratings(folder: Path, column: str, files: list[str], means: np.ndarray, raters: int) -> Path:
    """A table of ratings on a scale of 9 points, around `means` [clips, targets]."""
    clips = np.arange(len(files)).repeat(raters)
    speakers = clips % _SPEAKERS
    ratings = np.random.default_rng(1).normal(means[clips], 0.2).clip(-1, 1)
    table = pd.DataFrame(np.round(4 * ratings) / 4, columns=TARGETS)
    table[column] = np.array(files)[clips]
    table["speaker"] = speakers
    table["rater"] = np.tile(np.arange(raters), len(files))
    table["partition"] = np.array(["train", "train", "train", "dev", "test"])[speakers % 5]
    table.to_csv(folder / "ratings.csv", index=False)
    return folder / "ratings.csv"


def _new_folder() -> Path:
    return Path(tempfile.mkdtemp())


def _lubench(*arguments: object, **variables: str) -> None:
    # These runs must not reach the user's MLflow server.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    command = [sys.executable, "-P", "-m", "lubench", *map(str, arguments)]
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(f"lubench {arguments[0]} exited with status {done.returncode}: {cause}")

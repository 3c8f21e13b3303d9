"""The table of timings. Each is taken in a process of its own, so that its peak memory is its own."""

import json
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from subprocess import PIPE, CompletedProcess, Popen

import pandas as pd

from ...base.errors import RunsFailed, UserError, unknown
from ...base.hardware import choose_devices, has_bfloat16
from ...base.parallel import cores
from ...data.audio import FRAME_RATE
from ...engine.worker import kill_children
from .commands import COMMANDS, EPOCHS
from .data import WORK
from .job import Job, Sizes

BAYESIAN = ("t-lu", "mu-lu", "mu")
ON_WAVEFORM = (*BAYESIAN, "e2e")
METHODS = (*ON_WAVEFORM, "stl", "mtl-pu")
PASSES = 30
NAMES = (*METHODS, "predict", *WORK, *COMMANDS)
PRECISIONS = ("auto", "float32", "bfloat16")
#: The script that times the plain baselines. It is in the repository, and not in a wheel.
BASELINES = Path(__file__).parents[3] / "baselines" / "time_plain.py"


def compare(
    device: str = "auto",
    steps: int | None = None,
    precision: str = "auto",
    only: Sequence[str] = (),
    threads: int | None = None,
    sizes: Sizes | None = None,
) -> pd.DataFrame:
    """Time lubench and a plain float32 baseline on synthetic inputs: a row for each name and precision.

    `steps` is the number of timed repeats; without it, slow work gets fewer. If a measurement fails, the rest
    go on, and `RunsFailed.scores` holds the table. Outside a clone, the baselines' columns are left out.
    Whole commands have no baseline, and run on the CPU with their default jobs, threads and precision.
    """
    for name in only:
        if name not in NAMES:
            raise UserError(f"--only: {unknown('row', name, NAMES)}")
    if precision not in PRECISIONS:
        raise UserError(f"--precision: {unknown('precision', precision, PRECISIONS)}")
    if any(count is not None and count < 1 for count in (steps, threads)):
        raise UserError("--steps and --threads must be at least 1")
    device, failures = choose_devices(device)[0], []

    @cache
    def measured(job: Job) -> list[float]:
        label = f"{job.name}, plain" if job.plain else f"{job.name} {job.precision}".strip()
        print(f"Timing {label} ...", file=sys.stderr)
        done = _in_own_process(job)
        if done.returncode == 0:
            return json.loads(done.stdout.splitlines()[-1])
        killed = f"killed by signal {-done.returncode}, perhaps for lack of memory"
        cause = killed if done.returncode < 0 else done.stderr.strip().rpartition("\n")[2]
        failures.append(f"{label}: {cause}")
        return [math.nan, 0, math.nan]

    rows = []
    for name in [name for name in NAMES if name in only or not only]:
        place = "cpu" if name in WORK or name in COMMANDS else device
        plain = Job(name, True, place, "float32", threads or cores(), steps, sizes or Sizes())
        for each in _precisions(name, precision, device):
            row = {"name": name, "precision": each, "device": place, "threads": plain.threads}
            sides = {"": replace(plain, plain=False, precision=each)}
            if BASELINES.is_file() and name not in COMMANDS:
                sides["plain_"] = plain
            for side, job in sides.items():
                seconds, repeats, peak = measured(job)
                row |= {f"{side}seconds": seconds, f"{side}repeats": repeats, f"{side}peak_gb": peak / 1e9}
            rows.append(row | dict(zip(("work", "baseline"), _describe(name, plain.sizes), strict=True)))
    table = pd.DataFrame(rows)
    if "plain_seconds" in table:
        table["times_as_fast"] = table["plain_seconds"] / table["seconds"]
    if failures:
        raise RunsFailed("some measurements failed. " + "; ".join(failures), table)
    return table


def _precisions(name: str, precision: str, device: str) -> list[str]:
    if name in WORK or name in COMMANDS:
        return [""]
    if precision != "auto":
        return [precision]
    return ["float32", "bfloat16"] if name in ON_WAVEFORM and has_bfloat16(device) else ["float32"]


def _in_own_process(job: Job) -> CompletedProcess[str]:
    program = [str(BASELINES)] if job.plain else ["-P", "-m", "lubench.commands.speed.worker"]
    command = [sys.executable, *program, json.dumps(asdict(job))]
    with tempfile.TemporaryDirectory(prefix="lubench-speed-") as folder:
        # The baselines' script imports the files beside it, which PYTHONSAFEPATH would forbid.
        environment = os.environ | {"LUBENCH_CACHE": folder, "TMPDIR": folder, "PYTHONSAFEPATH": ""}
        with Popen(command, env=environment, stdout=PIPE, stderr=PIPE, text=True) as process:
            try:
                output, errors = process.communicate()
            finally:
                # After Ctrl-C, the process must be gone before its folder is removed.
                if process.poll() is None:
                    kill_children(process.pid)
                process.kill()
                process.wait()
    return CompletedProcess(command, process.returncode, output, errors)


def _describe(name: str, sizes: Sizes) -> tuple[str, str]:
    """A row's work and its baseline, in words."""
    draws = "stock torch layers, with new weights for every pass and window"
    rated = f"{sizes.recordings} recordings of {sizes.recording_seconds} s, {sizes.raters} raters, 2 targets"
    predicted = sizes.predicted_sequences * sizes.frames / FRAME_RATE
    step = f"a training step on {sizes.sequences} x {sizes.frames} frames"
    leaderboard = (
        f"`lubench run` with {sizes.seeds} seeds of `shares` for {EPOCHS} epochs, "
        f"on {sizes.clips} clips with {sizes.clip_features} cached features"
    )
    constant = f"`lubench run` with `constant` and no figures, on {sizes.audio_clips} WAV files of 1 s"
    return {
        "leaderboard": (leaderboard, ""),
        "finished": (f"{leaderboard}, when all are finished", ""),
        "report": (f"`lubench report` on {sizes.seeds} seeds and {sizes.clips} clips", ""),
        "first-command": (f"{constant}, with an empty cache", ""),
        "later-command": (f"{constant}, when they are cached", ""),
        **dict.fromkeys(METHODS, (step, "stock torch layers")),
        **dict.fromkeys(BAYESIAN, (f"{step}, with {PASSES} passes", f"{draws}, and their log densities")),
        "predict": (f"t-lu on {predicted:g} s of audio, with {PASSES} passes and the median filter", draws),
        "egemaps": (
            f"the functionals of {sizes.egemaps_seconds:g} s of audio",
            "one openSMILE call per window",
        ),
        "ratings": (f"traces to frame labels, for {rated}", "pandas' reindex and interpolate"),
        "scoring": (f"seven metrics, for {rated}", "scipy.stats"),
        "mtfl": (
            f"8 candidates of its search, on {sizes.utterances} x {sizes.features} features",
            "the published alternation, with a d x d eigendecomposition and cold SVMs",
        ),
    }[name]

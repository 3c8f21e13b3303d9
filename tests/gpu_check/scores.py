"""The demo's scores on the card against those on the CPU.

The two draw other random numbers, so they can agree only within the noise of the seeds.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from tabulate import tabulate

from lubench.base.hardware import has_bfloat16

from .parts import Check, Result

SEEDS = 5
METHODS = "mtl-pu,t-lu"
#: The chance that a sound card fails a precision's comparison.
LEVEL = 0.01
#: Scores that hardly vary between seeds may differ by this much.
NEGLIGIBLE = 0.005
_KEYS = ["method", "target", "metric"]


class Side(NamedTuple):
    """The runs of one device and precision."""

    device: str
    precision: str
    methods: str


def compare_scores(check: Check) -> Result:
    sides = [Side("cpu", "float32", METHODS), Side(check.card, "float32", METHODS)]
    if has_bfloat16(check.card):
        sides.append(Side(check.card, "bfloat16", "t-lu"))
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(_scores, check, number, side) for number, side in enumerate(sides)]
    sections = [
        f"`lubench run demo` with {SEEDS} seeds: the mean and the deviation over seeds. A score differs by "
        f"Welch's test at {LEVEL} after Bonferroni's correction, if the means are over {NEGLIGIBLE} apart."
    ]
    reference, passed = futures[0].result(), True
    for side, future in zip(sides[1:], futures[1:], strict=True):
        if error := future.exception():
            result = Result.of_output(False, str(error))
        else:
            table = differences(reference[reference["method"].isin(side.methods.split(","))], future.result())
            result = Result(not table["differs"].any(), _as_text(table))
        sections += [f"### {side.device} in {side.precision}, against the CPU in float32", result.text]
        passed &= result.passed
    return Result(passed, "\n\n".join(sections))


def differences(cpu: pd.DataFrame, card: pd.DataFrame) -> pd.DataFrame:
    """A row for each score of two `scores.csv`. One that a seed lacks, or that is not finite, differs."""
    summaries = {
        name: scores.groupby(_KEYS)["value"].agg(["mean", "std", "count"]).add_prefix(f"{name}_")
        for name, scores in (("cpu", cpu), ("card", card))
    }
    table = pd.concat(summaries.values(), axis=1)
    # The columns are in the order of these arguments.
    table["p"] = stats.ttest_ind_from_stats(*table.to_numpy(float).T, equal_var=False).pvalue
    close = np.abs(table["card_mean"] - table["cpu_mean"]) <= NEGLIGIBLE
    agrees = (close | (table["p"] >= LEVEL / len(table))) & (table["cpu_count"] == table["card_count"])
    return table.assign(differs=~agrees).reset_index()


def _scores(check: Check, number: int, side: Side) -> pd.DataFrame:
    out = check.folder / f"scores-{number}" / "out"
    _, output = check.python(
        *("-m", "lubench", "run", "demo", "--out", out, "--methods", side.methods, "--seeds", SEEDS),
        *("--device", side.device, "--jobs", check.jobs(1 / 4 if side.device == "cpu" else 1 / 8)),
        *("--set", f"precision={side.precision}", "--set", "figures=false"),
    )
    # The records decide, and not the exit status, which also tells of a missing MLflow.
    records = [json.loads(file.read_text()) for file in out.glob("runs/*/*/run.json")]
    devices = [record["setup"]["device"] for record in records]
    if devices != [side.device] * SEEDS * len(side.methods.split(",")) or not (out / "scores.csv").exists():
        raise RuntimeError(f"Not all runs finished on {side.device} in {side.precision}:\n{output[-4000:]}")
    scores = pd.read_csv(out / "scores.csv")
    return scores[scores["partition"] == "test"]


def _as_text(table: pd.DataFrame) -> str:
    cells = [
        [
            *(row[key] for key in _KEYS),
            *(f"{row[f'{side}_mean']:.3f} ± {row[f'{side}_std']:.3f}" for side in ("cpu", "card")),
            f"{row['p']:.2g}",
            "DIFFERS" if row["differs"] else "",
        ]
        for row in table.to_dict("records")
    ]
    return tabulate(cells, [*_KEYS, "CPU", "card", "p", ""], tablefmt="github", disable_numparse=True)

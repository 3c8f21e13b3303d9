"""The options, and the order of the parts."""

import argparse
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from lubench import UserError
from lubench.base.cards import is_exclusive
from lubench.base.hardware import choose_devices

from .parts import Check, Result, run_tests, time_steps
from .report import Report
from .scores import compare_scores

Part = Callable[[Check], Result]
PARTS: dict[str, Part] = {"tests": run_tests, "scores": compare_scores, "speed": time_steps}
#: The parts of a stage run at once. What is timed has the machine to itself.
STAGES = ("tests", "scores"), ("speed",)


def main(arguments: Sequence[str]) -> int:
    """The exit status: 0 if every part passed, 1 if one did not, and 2 if there is no card to check."""
    parser = argparse.ArgumentParser("gpu_check", description="Check lubench on a GPU, with generated data.")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N. With cpu, it only tries the check.")
    parser.add_argument("--out", type=Path, default=Path("outputs/gpu-check.md"), help="The file to write.")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--timeout", type=float, default=270, help="The seconds that a part may take.")
    options = parser.parse_args(arguments)
    try:
        card = _card(options.device, options.parts)
        report = Report(options.out, card, [name for name in PARTS if name in options.parts])
    except (UserError, OSError) as error:
        print(f"Nothing was checked. {error}", file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory(prefix="lubench-gpu-check-") as folder:
        check = Check(card, Path(folder), options.timeout)
        for stage in STAGES:
            if names := [name for name in stage if name in options.parts]:
                _run_stage(names, check, report)
    print(f"The results are in {options.out}.")
    return 0 if report.passed else 1


def _card(device: str, parts: Sequence[str]) -> str:
    card = choose_devices("cuda" if device == "auto" else device)[0]
    if card != "cpu" and set(parts) != {"speed"} and is_exclusive(card):
        raise UserError(f"{card} is in exclusive mode, and only `--parts speed` works with one process.")
    return card


def _run_stage(names: Sequence[str], check: Check, report: Report) -> None:
    with ThreadPoolExecutor() as pool:
        print(f"Checking {' and '.join(names)} ...", flush=True)
        started = time.monotonic()
        futures = {pool.submit(_outcome, PARTS[name], check): name for name in names}
        try:
            for future in as_completed(futures):
                print(report.add(futures[future], future.result(), time.monotonic() - started), flush=True)
        except KeyboardInterrupt:
            check.kill_all()
            raise


def _outcome(part: Part, check: Check) -> Result:
    try:
        return part(check)
    except Exception:
        return Result.of_output(False, traceback.format_exc())

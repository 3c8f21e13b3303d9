"""Running a part in processes of its own, so that a crash or a hang costs only that part."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lubench.base.hardware import memory
from lubench.base.parallel import cores

ROOT = Path(__file__).parents[2]
#: The rows of `lubench speed` that differ most in kind. Each costs the start of two or three processes.
SPEED_ROWS = "t-lu,stl,predict"
#: What a small job takes of a card, most of it for CUDA's context.
_JOB_BYTES = 10**9
_SECONDS_TO_STOP = 10


@dataclass(frozen=True)
class Result:
    """A part's verdict, and its section of the file in Markdown."""

    passed: bool
    text: str

    @staticmethod
    def of_output(passed: bool, output: str) -> Result:
        return Result(passed, f"```\n{output.strip()}\n```")


@dataclass
class Check:
    """What the parts share: the card, a temporary folder, and the seconds that a process may take."""

    card: str
    folder: Path
    timeout: float
    running: set[int] = field(default_factory=set)

    def jobs(self, share: float) -> int:
        """How many small jobs fit into a share of the cores, the memory and the card."""
        room = min(cores(), memory("cpu") // (2 * _JOB_BYTES), memory(self.card) // _JOB_BYTES)
        return max(min(int(room * share), 12), 1)

    def python(self, *arguments: object, **variables: str) -> tuple[int, str]:
        """The exit status and the output of a Python process. It reaches none of the user's data."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        environment |= {"LUBENCH_CACHE": str(self.folder / "cache"), "HF_HUB_OFFLINE": "1"} | variables
        # A file, since a worker that outlived the process would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", *map(str, arguments)],
                cwd=ROOT,
                env=environment | {"TMPDIR": str(self.folder), "NO_COLOR": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            in_time = self._wait(process)
            log.seek(0)
            if in_time:
                return process.returncode, log.read()
            return 124, f"{log.read()}\nStopped after {self.timeout:g} s."

    def kill_all(self) -> None:
        for group in list(self.running):
            _signal_group(group, signal.SIGKILL)

    def _wait(self, process: subprocess.Popen[bytes]) -> bool:
        self.running.add(process.pid)
        try:
            process.wait(self.timeout)
            return True
        except subprocess.TimeoutExpired:
            # After Ctrl-C, pytest still reports the tests that have ended.
            _signal_group(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            _signal_group(process.pid, signal.SIGKILL)
            process.wait()
            return False
        finally:
            self.running.remove(process.pid)


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)


def run_tests(check: Check) -> Result:
    """The tests that are marked `gpu`. Other files are not imported, so their libraries are not needed."""
    files = [file for file in sorted(ROOT.glob("tests/**/test_*.py")) if "mark.gpu" in file.read_text()]
    status, output = check.python(
        *("-m", "pytest", *files, "-m", "gpu", "--continue-on-collection-errors", "-p", "no:cacheprovider"),
        *("--numprocesses", check.jobs(1 / 2), "--dist", "worksteal"),
        *("-q", "--tb=short", "-rpsfE", "--durations=5"),
        LUBENCH_TEST_DEVICE=check.card,
        OMP_NUM_THREADS="1",
    )
    return Result.of_output(status == 0, output)


def time_steps(check: Check) -> Result:
    """The speed table. Few threads suffice to feed a card."""
    options = "--device", check.card, "--only", SPEED_ROWS, "--threads", min(cores(), 4)
    status, output = check.python("-m", "lubench", "speed", *options)
    return Result.of_output(status == 0, output)

"""Carrying out runs in worker processes on this machine."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from ..storage.store import Store
from ..study.plan import Run
from .batch import RunBatch
from .execution import fail
from .progress_tracker import ProgressTracker
from .worker import kill_children


def run_in_workers(
    runs: Sequence[Run], batch: RunBatch, devices: Sequence[str], tracker: ProgressTracker
) -> None:
    """One worker for each of `devices`. One that dies fails only its run, and none outlives this call.

    Runs that a worker cannot train as planned stay in `tracker.left`.
    """
    waiting, packed = deque(range(len(runs))), pickle.dumps(batch)
    events: SimpleQueue[tuple[int, str, Any, float]] = SimpleQueue()
    workers = [_Worker(packed, device, batch.threads) for device in devices]

    # Each worker is fed by a thread, so that it never waits while a finished run is scored and logged.
    def feed(worker: _Worker) -> None:
        try:
            while True:
                index = waiting.popleft()
                events.put((index, "progress", (0, 0), time.monotonic()))
                for kind, content in worker.execute(index):
                    events.put((index, kind, content, time.monotonic()))
        except IndexError:
            worker.stop()
        except Exception as error:
            events.put((0, "raised", error, 0))

    try:
        for worker in workers:
            threading.Thread(target=feed, args=[worker], daemon=True).start()
        refused = 0
        while len(tracker.left) > refused:
            index, kind, content, at = events.get()
            if kind == "raised":
                raise content
            if kind == "progress":
                tracker.progress(runs[index], content[0], content[1], at)
            elif content is None:
                refused += 1
            else:
                outcome = content if kind == "ended" else fail(runs[index], Store(batch.root), content)
                tracker.end(runs[index], outcome, at)
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    """A process that is started when it is needed, and again after it has died."""

    def __init__(self, batch: bytes, device: str, threads: int) -> None:
        self.batch, self.device = batch, device
        # For libraries that a method loads only in `fit`.
        self.environment = os.environ | {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "OPENBLAS")}
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped, self.lock = False, threading.Lock()

    def execute(self, index: int) -> Iterator[tuple[str, Any]]:
        """The worker's messages about one run. All but the last are progress."""
        orders: list[object] = [(index, self.device)]
        with self.lock:
            if self.stopped:
                return
            if self.process is None:
                command = [sys.executable, "-u", "-c", _START, *sys.path]
                pipe = subprocess.PIPE
                self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self.environment)
                orders.insert(0, self.batch)
            process = self.process
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(b"".join(map(pickle.dumps, orders)))
            process.stdin.flush()
            while (message := pickle.load(process.stdout))[0] == "progress":
                yield message
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            message = "broken", _explain(process.wait())
        # A failure may leave the process unfit for more, as an error on a GPU does.
        if message[0] != "ended" or (message[1] and message[1].status == "failed"):
            self._kill()
        yield message

    def stop(self) -> None:
        self.stopped = True
        self._kill()

    def _kill(self) -> None:
        with self.lock:
            process = self.process
            if process:
                kill_children(process.pid)
                process.kill()
                with suppress(OSError), process:  # waits, and closes the pipes
                    self.process = None


_START = "import sys; sys.path[:] = sys.argv[1:]; from lubench.engine.worker import main; main()"


def _explain(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    hint = {
        "SIGKILL": ". If memory ran out, give fewer --jobs",
        "SIGBUS": ". If a cache file was damaged, repeat the command",
    }.get(signal.Signals(-status).name, "")
    return f"its process died ({signal.strsignal(-status)}){hint}"

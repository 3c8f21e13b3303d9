"""Worker processes on this machine, and the queue of orders that feeds them."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from .worker import kill_children


class Event(NamedTuple):
    """News of an order. `kind` is "progress", or at last "ended" with a result or "broken" with a reason."""

    order: int
    kind: str
    content: Any
    at: float


def in_workers(
    receiver: Callable[[], Any], needs_card: Sequence[bool], devices: Sequence[str], threads: int
) -> Generator[Event]:
    """Carry out an order for each item of `needs_card`, with one worker for each of `devices`.

    A worker calls `receiver()` once, and then the result's `execute(order, device, progress)` for each of its
    orders. One that dies breaks only its order, one whose result has the `status` "failed" is replaced, and
    none outlives the generator.
    """
    for_cards, for_any = deque[int](), deque[int]()
    # Where the workers are all alike, the orders keep their sequence.
    mixed = 0 < devices.count("cpu") < len(devices)
    for order, needs in enumerate(needs_card):
        (for_cards if needs and mixed else for_any).append(order)
    events: SimpleQueue[Event] = SimpleQueue()
    packed = pickle.dumps(receiver)
    workers = [_Worker(packed, device, threads) for device in devices]

    # Each worker is fed by a thread, so that it never waits while the caller deals with an event.
    def feed(worker: _Worker) -> None:
        try:
            for waiting in [for_any] if worker.device == "cpu" else [for_cards, for_any]:
                for order in _taken(waiting):
                    events.put(Event(order, "progress", (0, 0), time.monotonic()))
                    for kind, content in worker.execute(order):
                        events.put(Event(order, kind, content, time.monotonic()))
            worker.stop()
        except Exception as error:
            events.put(Event(0, "raised", error, 0))

    try:
        for worker in workers:
            threading.Thread(target=feed, args=[worker], daemon=True).start()
        left = len(needs_card)
        while left:
            event = events.get()
            if event.kind == "raised":
                raise event.content
            if event.kind != "progress":
                left -= 1
            yield event
    finally:
        for worker in workers:
            worker.stop()


def _taken(waiting: deque[int]) -> Iterator[int]:
    """Orders from a queue that other threads take from too."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


class _Worker:
    """A process that is started when it is needed, and again after it has died."""

    def __init__(self, receiver: bytes, device: str, threads: int) -> None:
        self.receiver, self.device = receiver, device
        # For libraries that a method loads only in `fit`.
        self.environment = os.environ | {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "OPENBLAS")}
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped, self.lock = False, threading.Lock()

    def execute(self, index: int) -> Iterator[tuple[str, Any]]:
        """The worker's messages about one order. All but the last are progress."""
        orders: list[object] = [(index, self.device)]
        with self.lock:
            if self.stopped:
                return
            if self.process is None:
                command = [sys.executable, "-u", "-c", _START, *sys.path]
                pipe = subprocess.PIPE
                self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self.environment)
                orders.insert(0, self.receiver)
            process = self.process
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(b"".join(map(pickle.dumps, orders)))
            process.stdin.flush()
            while (message := pickle.load(process.stdout))[0] == "progress":
                yield message
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            message = "broken", _explain(process.wait())
        # A failure may leave the process unfit for more, as an error on a GPU does.
        if message[0] != "ended" or getattr(message[1], "status", None) == "failed":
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

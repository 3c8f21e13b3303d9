"""A worker process. It reads its receiver and then orders from standard input, and dies when that closes."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import psutil

from ..base.startup import loading_libraries


def kill_children(pid: int) -> None:
    """Kill the processes that a method has started."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def main() -> None:
    # Ctrl-C is for the coordinator, which stops its workers.
    signal.signal(signal.SIGINT, lambda *_: None)
    # A method's own reading and printing must stay off both pipes.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):
        # Nor may its forks hold them open, or the coordinator would not notice this process's death.
        os.register_at_fork(after_in_child=lambda: [os.dup2(0, pipe.fileno()) for pipe in (orders, replies)])
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(orders))
        finally:
            kill_children(os.getpid())
            os._exit(1)

    def reply(*message: Any) -> None:
        try:
            pickle.dump(message, replies)
            replies.flush()
        except OSError:
            # The coordinator is gone, so `listen` is about to end the process.
            threading.Event().wait()

    threading.Thread(target=listen, daemon=True).start()
    # Only now, because the imports take seconds in which the coordinator may die.
    from ..base.errors import DiskFull, explain

    try:
        with loading_libraries():
            make_receiver = pickle.loads(inbox.get())
        receiver = make_receiver()
        while True:
            index, device = inbox.get()
            reply("ended", receiver.execute(index, device, lambda *epochs: reply("progress", epochs)))
    except DiskFull as error:
        reply("raised", error)
    except Exception as error:
        reply("broken", explain(error))
    sys.stdout.flush()
    os._exit(1)

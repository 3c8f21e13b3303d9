"""A worker process. It reads a shipment and then orders from standard input, and dies when that closes."""

import os
import pickle
import signal
import sys
import threading
from queue import SimpleQueue
from typing import Any


def main() -> None:
    # Ctrl-C is for the coordinator, which stops its workers.
    signal.signal(signal.SIGINT, lambda *_: None)
    # A method's own reading and printing must stay off both pipes.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(orders))
        finally:
            os._exit(1)

    def reply(*message: Any) -> None:
        try:
            pickle.dump(message, replies)
            replies.flush()
        except OSError:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    # Only now, because the imports take seconds in which the coordinator may die.
    from lubench.errors import DiskFull, explain
    from lubench.shipment import Receiver

    try:
        receiver = Receiver(pickle.loads(inbox.get()))
        while True:
            index, device = inbox.get()
            reply("ended", receiver.execute(index, device, lambda *epochs: reply("progress", epochs)))
    except DiskFull as error:
        reply("raised", error)
    except Exception as error:
        reply("broken", explain(error))
    sys.stdout.flush()
    os._exit(1)

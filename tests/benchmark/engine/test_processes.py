import importlib
from functools import partial

from lubench.engine.processes import in_workers

#: A receiver that answers with its device, once both workers have an order.
ECHO = """
import time

class Echo:
    def __init__(self, folder):
        self.folder = folder

    def execute(self, order, device, progress):
        (self.folder / f"on-{device[:3]}").touch()
        for _ in range(3000):
            if len(list(self.folder.glob("on-*"))) < 2:
                time.sleep(0.01)
        return device
"""


def test_a_worker_without_a_card_takes_no_order_that_needs_one(tmp_path, monkeypatch):
    (tmp_path / "echo_receiver.py").write_text(ECHO)
    monkeypatch.syspath_prepend(tmp_path)
    receiver = partial(importlib.import_module("echo_receiver").Echo, tmp_path)
    events = in_workers(receiver, [False, True] * 5, ["cuda:0", "cpu"], threads=1)
    devices = {event.order: event.content for event in events if event.kind == "ended"}
    assert sorted(devices) == list(range(10))
    assert [devices[order] for order in (0, 1, 3, 5, 7, 9)] == ["cpu", *["cuda:0"] * 5]

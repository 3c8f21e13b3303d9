import threading
from itertools import count
from types import SimpleNamespace

import pytest

from lubench.base import parallel


@pytest.mark.parametrize(("seconds", "in_caller"), [(0, 5000 - 256), (1, 2)])
def test_only_quick_items_run_in_the_calling_thread_and_all_keep_their_order(monkeypatch, seconds, in_caller):
    clock = count(0, seconds)
    monkeypatch.setattr(parallel, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    numbers, threads = zip(
        *parallel.in_threads(lambda n: (n, threading.get_ident()), range(5000)), strict=True
    )
    assert (numbers, threads.count(threading.get_ident())) == (tuple(range(5000)), in_caller)

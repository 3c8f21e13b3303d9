"""Settings are found from annotations, also in a process that gets their class in a pickle."""

import subprocess
import sys

import pytest

SCRIPT = """{start}
import subprocess, sys
from typing import Literal
import cloudpickle
from lubench.base.settings import Configurable, Count

class Mixin:
    size: Count = 3

class Part(Configurable):
    kind: Literal["a", "b"] = "a"
    {state}

class Mine(Mixin, Configurable):
    part = Part()
    rate: float = 0.5
    {state}

assert Mine.setting_types() == dict(size=Count, kind=Literal["a", "b"], rate=float)
worker = "import pickle, sys; print(sorted(pickle.load(sys.stdin.buffer)(rate=2).settings().items()))"
subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(Mine), check=True)
"""


@pytest.mark.parametrize(
    ("start", "state"),
    [
        ("", "weights: list"),
        ("from __future__ import annotations", "weights: list[OnlyForTypeCheckers]"),
        ("", "weights: list[OnlyForTypeCheckers]"),
    ],
)
def test_the_settings_of_a_scripts_class_reach_a_worker(start, state):
    command = [sys.executable, "-c", SCRIPT.format(start=start, state=state)]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.stdout == "[('kind', 'a'), ('rate', 2), ('size', 3)]\n", ended.stderr

import json
import subprocess
import sys

# torch's flags belong to the process, and some cannot be set back, so this runs in one of its own.
PROGRAM = """
import json, random, torch
from torch import backends
from lubench.base.hardware import computing_with

OPERATORS = ["cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"]
FLAGS = [f"backends.{name}.fp32_precision" for name in OPERATORS] + [
    "torch.get_float32_matmul_precision()", "backends.cuda.matmul.allow_tf32", "backends.cudnn.allow_tf32",
    "backends.fp32_precision", "backends.cudnn.fp32_precision", "backends.cudnn.enabled",
    "backends.cudnn.benchmark", "backends.cudnn.deterministic",
]
CHANGES = [
    *(f"{flag} = {value!r}" for flag in FLAGS if "fp32" in flag for value in ("tf32", "ieee", "none")),
    *(f"{flag} = {value}" for flag in FLAGS if "precision" not in flag for value in (True, False)),
    *(f"torch.set_float32_matmul_precision({value!r})" for value in ("highest", "high", "medium")),
]

def read(flag):
    try:
        return eval(flag)
    except RuntimeError:
        return "contradictory"

random.seed(0)
states = []
for change in ["pass", *random.choices(CHANGES, k=150)]:
    exec(change)
    before = list(map(read, FLAGS))
    try:
        with computing_with(1):
            within = list(map(read, FLAGS))
            raise KeyError
    except KeyError:
        states.append([before, within, list(map(read, FLAGS))])
print(json.dumps(states))
"""


def test_tf32_is_off_within_and_a_callers_flags_come_back_however_they_were_set():
    states = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM]))
    assert {"tf32", "bf16", "contradictory"} <= {flag for before, _, _ in states for flag in before}
    for before, within, after in states:
        assert within == [*["ieee"] * 6, "highest", False, False, *before[9:]]
        assert after == before

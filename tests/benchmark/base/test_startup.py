"""How lubench's own processes start."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
import lubench.cli, lubench.engine.worker
from lubench.base.startup import loading_libraries

with loading_libraries():
    print("torch" in sys.modules, os.environ["OMP_WAIT_POLICY"])
"""


@pytest.mark.parametrize(("given", "used"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_the_wait_policy_is_set_before_torch_loads_and_a_users_own_is_kept(given, used):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"} | given
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert output.split() == ["False", used]

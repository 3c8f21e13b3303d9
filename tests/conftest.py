import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from helpers import NoTracker, write_table
from lubench.base.hardware import choose_devices

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LUBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _mlflow_only_where_marked(request, monkeypatch):
    """A new MLflow database takes seconds to make, so only tests that are marked `mlflow` get one."""
    if not request.node.get_closest_marker("mlflow"):
        monkeypatch.setattr("lubench.engine.runner.Tracker", NoTracker)


@pytest.fixture
def clips(tmp_path):
    """A `table` corpus of rated clips."""
    return write_table(tmp_path / "clips", per_clip=True)


@pytest.fixture
def traces(tmp_path):
    """A `table` corpus of ratings over time."""
    return write_table(tmp_path / "traces", per_clip=False)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("LUBENCH_TEST_DATA")
    if not folder:
        pytest.skip("LUBENCH_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def card():
    """The GPU to test. `make gpu-check` names it in LUBENCH_TEST_DEVICE."""
    device = choose_devices(os.environ.get("LUBENCH_TEST_DEVICE", "auto"))[0]
    if device == "cpu" and "LUBENCH_TEST_DEVICE" not in os.environ:
        pytest.skip("needs a GPU")
    return device


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes seconds, which a test of the numbers need not spend."""
    monkeypatch.setattr("lubench.reporting.build._illustrated", lambda *_: {})

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from helpers import ROOT

FOLDERS = {"benchmark": "", "methods": "methods/", "datasets": "datasets/", "configs": "configs/"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("clone")
    for name in (*FOLDERS, "baselines"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_every_file_under_one_name(wheel):
    expected = {
        f"lubench/{home}{file.relative_to(ROOT / name).as_posix()}"
        for name, home in FOLDERS.items()
        for file in (ROOT / name).rglob("*.*")
        if not any(part.startswith((".", "__pycache__")) for part in file.relative_to(ROOT).parts)
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_speed_from_a_wheel_times_lubench_and_says_how_to_compare(wheel, tmp_path):
    wheel.extractall(tmp_path)
    arguments = [sys.executable, "-m", "lubench", "speed", "--only", "scoring", "--steps", "1"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    text = subprocess.check_output(arguments, cwd=tmp_path, env=environment, text=True)
    header, _, row = ([cell.strip() for cell in line.split("|")] for line in text.splitlines()[:3])
    assert float(row[header.index("seconds")]) > 0
    assert "plain" not in header
    assert "`pip install -e .` in a clone" in text


def test_mlflow_imports_beside_the_datasets_folder():
    assert subprocess.run([sys.executable, "-c", "import mlflow, mlflow.data"], cwd=ROOT).returncode == 0

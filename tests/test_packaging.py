import shutil
import subprocess
import sys
import zipfile

from helpers import ROOT

FOLDERS = {"benchmark": "", "methods": "methods/", "datasets": "datasets/", "configs": "configs/"}


def test_the_wheel_holds_every_file_under_one_name(tmp_path):
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        f"lubench/{home}{file.relative_to(tmp_path / name).as_posix()}"
        for name, home in FOLDERS.items()
        for file in (tmp_path / name).rglob("*.*")
    }
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_mlflow_imports_beside_the_datasets_folder():
    assert subprocess.run([sys.executable, "-c", "import mlflow, mlflow.data"], cwd=ROOT).returncode == 0

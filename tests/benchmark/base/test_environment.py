"""Terminals, paths and cache folders that are unlike a developer's."""

import importlib.util
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import command, run
from lubench import Egemaps, Is09, Speech
from trees import write_msp

FEATURES = """
import sys, numpy, lubench
speech = lubench.Speech.from_file(sys.argv[1])
numpy.savez(sys.argv[2], lubench.Egemaps().compute(speech), lubench.Is09().compute(speech))
"""


def printed(capsys, encoding, *arguments):
    """The bytes that a command, which must succeed, prints to a terminal with that encoding."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), encoding))
        status, _, errors = command(capsys, *arguments)
    assert status == 0, errors
    terminal.flush()
    return terminal.buffer.getvalue()


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_names_are_printed_in_any_encoding(tmp_path, capsys, clips, encoding):
    clips.write_text(clips.read_text().replace("audio/0.wav", "audio/模.wav"), "utf-8")
    audio = (clips.parent / "audio/0.wav").rename(clips.parent / "audio/模.wav")
    run(clips, tmp_path / "out", ["constant"])
    found = printed(capsys, encoding, "predict", tmp_path / "out", audio, "--method", "constant")
    assert str(audio) in found.decode("utf-8")

    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        'from helpers import Loudness\nclass Mine(Loudness):\n    "模 ↑"\n    name = "mine"\n',
        "utf-8",
    )
    assert rb"\u6a21 ^" in printed(capsys, encoding, "list", "--plugin", plugin)
    write_msp(tmp_path / "msp")
    shutil.copy(audio, tmp_path / "msp/Audio")
    assert rb"\u6a21.wav" in printed(capsys, encoding, "inspect", "msp-conversation", tmp_path / "msp")


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_tables_are_printed_in_any_encoding(tmp_path, capsys, clips, encoding):
    out = tmp_path / "out"
    plan = ["run", "demo", f"--data=table:模={clips}", "--methods=constant", "--seeds=2", "--out", out]
    assert rb"\u6a21" in printed(capsys, encoding, *plan, "--dry-run")
    for arguments in (plan, ["report", out], ["compare", out / "scores.csv"]):
        assert b" ^" in printed(capsys, encoding, *arguments)


def test_opensmile_works_under_paths_that_are_not_ascii(tmp_path, clips):
    (odd := tmp_path / "José 模").mkdir()
    shutil.copytree(Path(importlib.util.find_spec("opensmile").origin).parent, odd / "opensmile")
    path = os.pathsep.join(filter(None, [str(odd), os.environ.get("PYTHONPATH")]))
    arguments = [sys.executable, "-c", FEATURES, clips.parent / "audio/0.wav", tmp_path / "found.npz"]
    subprocess.run(arguments, env=os.environ | {"TMPDIR": str(odd), "PYTHONPATH": path}, check=True)
    speech = Speech.from_file(clips.parent / "audio/0.wav")
    with np.load(tmp_path / "found.npz") as found:
        np.testing.assert_equal([*found.values()], [Egemaps().compute(speech), Is09().compute(speech)])


@pytest.mark.usefixtures("no_figures")
def test_an_unwritable_cache_is_named_and_reports_need_none(tmp_path, capsys, clips, monkeypatch):
    run(clips, out := tmp_path / "out", ["constant"], seeds=2)
    # Even the superuser cannot make a folder under a file.
    (home := tmp_path / "home").touch()
    monkeypatch.setenv("LUBENCH_CACHE", str(home / "cache"))
    write_msp(tmp_path / "msp")
    for arguments in (
        ["run", "demo", "--out", tmp_path / "new"],
        ["run", "demo", "--data", f"table={clips}", "--dry-run"],
        ["inspect", "table", clips],
        ["inspect", "msp-conversation", tmp_path / "msp"],
        ["check", "constant"],
        ["predict", out, clips.parent / "audio/0.wav", "--method", "constant"],
    ):
        status, _, errors = command(capsys, *arguments)
        assert (status, "LUBENCH_CACHE" in errors) == (2, True)
        assert errors.splitlines()[-1].startswith(f"Error: {home / 'cache'}: cannot write to the cache")
    assert command(capsys, "report", out)[0] == command(capsys, "compare", out / "scores.csv")[0] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="torch has GNU's OpenMP library only on Linux")
@pytest.mark.parametrize(
    ("given", "spins"), [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_torchs_idle_threads_spin_briefly_unless_the_user_has_chosen(given, spins):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    done = subprocess.run(
        [sys.executable, "-c", "import lubench.cli, torch"],
        env=environment | given | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr

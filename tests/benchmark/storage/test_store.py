import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import lubench
from helpers import ROOT, tone
from lubench import UserError
from lubench.storage.store import Store


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/formats").iterdir()), ids=lambda path: path.name)
def test_a_folder_of_every_released_format_gives_its_own_tables(tmp_path, stored):
    lubench.report(shutil.copytree(stored, tmp_path / "out"), quiet=True)
    for file in stored.glob("*.csv"):
        expected = pd.read_csv(file)
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / "out" / file.name)[list(expected)], expected, atol=1e-6
        )


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "plan.json").write_text('{"format": 999}')
    with pytest.raises(UserError, match="Upgrade lubench"):
        lubench.report(tmp_path)


def test_arrays_are_stored_by_value_whatever_their_layout(tmp_path):
    arrays = {"transposed": np.arange(6.0).reshape(2, 3).T, "broadcast": np.broadcast_to(1.0, (2, 2))}
    Store(tmp_path).write_arrays("a.safetensors", arrays)
    np.testing.assert_equal(Store(tmp_path).read_arrays("a.safetensors")[0], arrays)


TRAINED = sorted((ROOT / "tests/formats").glob("*/predicted/*.csv"))


@pytest.mark.parametrize("expected", TRAINED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_released_run_predicts_as_it_did(tmp_path, expected):
    soundfile.write(audio := tmp_path / "new.wav", tone(1.2, 0.1) * np.linspace(0.2, 2, 19200), 16_000)
    found = lubench.predict(expected.parents[1], audio, method=expected.stem).drop(columns="file")
    pd.testing.assert_frame_equal(found, pd.read_csv(expected), atol=1e-4, check_dtype=False)


def test_released_folders_merge(tmp_path):
    stored = shutil.copytree(ROOT / "tests/formats/1-trained-traces", tmp_path / "in")
    merged = lubench.merge([stored], tmp_path / "out", quiet=True)
    pd.testing.assert_frame_equal(merged, pd.read_csv(stored / "scores.csv"), atol=1e-6)

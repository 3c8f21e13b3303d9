import shutil

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import ROOT
from lubench import UserError
from lubench.store import Store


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

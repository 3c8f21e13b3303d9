import importlib.util
import sys

import numba
import pytest
from numba.core import caching

from lubench.methods.neural.kernels.caching import cached_njit


@pytest.fixture
def load(tmp_path, monkeypatch):
    """A function that makes a kernel anew from its file, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "own.py").write_text("def twice(x):\n    return x + x\n")

    def load():
        spec = importlib.util.spec_from_file_location("own", tmp_path / "own.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "own", module)
        spec.loader.exec_module(module)
        return cached_njit()(module.twice)

    return load


def test_each_signature_has_its_own_file_and_there_is_no_index_to_race_for(load, tmp_path):
    assert (load()(2), load()(0.25)) == (4, 0.5)
    kernel = load()
    assert (kernel(0.75), kernel(3)) == (1.5, 6)
    assert (kernel.stats.cache_hits.total(), kernel.stats.cache_misses.total()) == (2, 0)
    assert [file.suffix for file in tmp_path.rglob("*.nb?")] == [".nbc"] * 2


def test_an_edit_to_a_neighbouring_file_compiles_again(load, tmp_path):
    load()(2)
    (tmp_path / "common.py").write_text("SHARED = 1")
    kernel = load()
    assert (kernel(2), kernel.stats.cache_hits.total()) == (4, 0)


def test_a_kernel_runs_where_no_folder_is_writable(load, tmp_path, monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert load()(2) == 4
    assert not list(tmp_path.rglob("*.nb?"))

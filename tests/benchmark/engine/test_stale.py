"""Nothing is served from the cache or the output folder after something that made it has changed."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

import lubench
from helpers import entries, run, trained
from lubench import UserError
from lubench.storage.store import Store

START = """
import functools, os, pathlib
import numpy as np
from safetensors.numpy import load_file
import lubench
from lubench import Feature, Method, Prediction

HERE = pathlib.Path(__file__).parent
GLOBAL = float((HERE / "gain.txt").read_text())
TABLE = {("gain", 0): GLOBAL}
PLACES = {"gain": str(HERE / "gain.safetensors")}
FOLDER, LATER = HERE / "embeddings", HERE / "later.txt"

@functools.cache
def remembered():
    return float((HERE / ("gain" + os.extsep + "txt")).read_text())
"""
IN_FEATURE = """
class Level(Feature):
    width = 1
    def compute(self, speech):
        return np.full((speech.frames, 1), speech.samples().std() * {gain})

class Reads(Method):
    name = "reads"
    feature = Level()
    def fit(self, train):
        self.level = self.table(train)[0].mean(0)
    def predict(self, speech):
        return Prediction(np.tile(self.inputs(speech) + self.level, 2))
"""
IN_FIT = """
class Reads(Method):
    name = "reads"
    def fit(self, train):
        self.gain = np.array([{gain}])
    def predict(self, speech):
        return Prediction(np.full((1, 2), speech.samples().std()) * self.gain)
"""
WAYS = {
    "open": 'float(next(HERE.glob("gain.t*")).read_text())',
    "global": "GLOBAL",
    "memoised": "remembered()",
    "compiled reader": 'float(load_file(HERE / "gain.safetensors")["gain"][0])',
    "tuple keys": 'TABLE["gain", 0]',
    "named in a mapping": 'float(load_file(PLACES["gain"])["gain"][0])',
    "named folder": 'float(load_file(FOLDER / str(len("own")))["gain"][0])',
    "optional file": "(float(open(LATER).read()) if os.path.exists(LATER) else 1)",
    "environment": 'float(os.environ["GAIN"])',
}


def set_gain(folder, gain, monkeypatch):
    (folder / "gain.txt").write_text(str(gain))
    save_file({"gain": np.array([gain], float)}, folder / "gain.safetensors")
    (folder / "embeddings").mkdir(exist_ok=True)
    shutil.copy(folder / "gain.safetensors", folder / "embeddings/3")
    if gain != 1:
        (folder / "later.txt").write_text(str(gain))
    monkeypatch.setenv("GAIN", str(gain))


def plugin_in(folder, source):
    folder.mkdir()
    (folder / "plugin.py").write_text(START + source)
    return folder / "plugin.py"


def means(table, out, plugin, **options):
    """The stored predictions of the last of two seeds."""
    run(table, out, ["reads"], seeds=2, plugins=[plugin], **options)
    return Store(out).read_arrays(entries(out)[-1]["predictions"])[0]["mean"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("source", [IN_FEATURE, IN_FIT], ids=["feature", "fit"])
def test_a_change_is_noticed_and_no_change_reruns_nothing(tmp_path, clips, monkeypatch, source, way):
    plugin, out = plugin_in(tmp_path / "lab", source.format(gain=WAYS[way])), tmp_path / "runs/out"
    set_gain(plugin.parent, 1, monkeypatch)
    first, when = means(clips, out, plugin), trained(out)
    means(clips, out, plugin)
    assert trained(out) == when
    set_gain(plugin.parent, 2, monkeypatch)
    for folder in (tmp_path / "runs/new", out):
        np.testing.assert_allclose(means(clips, folder, plugin), 2 * first, rtol=1e-5)


def test_one_recordings_own_file_is_noticed_in_workers(tmp_path, clips, monkeypatch):
    source = IN_FEATURE.format(gain='float((HERE / "each" / speech.key).read_text())')
    plugin, out = plugin_in(tmp_path / "lab", source), tmp_path / "out"
    set_gain(plugin.parent, 1, monkeypatch)
    (plugin.parent / "each").mkdir()
    files = [plugin.parent / "each" / lubench.Speech.from_file(f).key for f in clips.parent.glob("audio/*")]
    for file in files:
        file.write_text("1")
    first = means(clips, out, plugin, jobs=2)
    (plugin.parent / "each" / lubench.Speech.from_file(clips.parent / "audio/10.wav").key).write_text("50")
    assert (means(clips, out, plugin) != first).any(axis=1).tolist() == [True, False, False, False]


def test_a_copied_project_reads_its_own_files(tmp_path, clips, monkeypatch):
    plugin = plugin_in(tmp_path / "lab", IN_FIT.format(gain=WAYS["open"]))
    set_gain(plugin.parent, 1, monkeypatch)
    first = means(clips, plugin.parent / "out", plugin)
    copy = shutil.copytree(plugin.parent, tmp_path / "copy")
    set_gain(copy, 2, monkeypatch)
    np.testing.assert_allclose(means(clips, copy / "out", copy / "plugin.py"), 2 * first, rtol=1e-5)


def test_built_in_methods_depend_on_no_file(tmp_path, clips):
    run(clips, out := tmp_path / "out", ["ridge", "t-lu", "spread-from-mean"])
    assert not list(out.glob("runs/*/*/inputs.json"))


def test_predict_refuses_a_feature_that_gives_other_values(tmp_path, clips, monkeypatch):
    plugin = plugin_in(tmp_path / "lab", IN_FEATURE.format(gain=WAYS["open"]))
    set_gain(plugin.parent, 1, monkeypatch)
    stored = means(clips, out := tmp_path / "out", plugin)
    arguments = out, clips.parent / "audio/10.wav"
    found = lubench.predict(*arguments, method="reads", plugins=[plugin])
    assert found["arousal_mean"][0] == pytest.approx(stored[0, 0])
    set_gain(plugin.parent, 2, monkeypatch)
    with pytest.raises(UserError, match="no longer gives the values"):
        lubench.predict(*arguments, method="reads", plugins=[plugin])


def test_runs_that_read_different_files_are_not_merged(tmp_path, clips, monkeypatch):
    plugin = plugin_in(tmp_path / "lab", IN_FIT.format(gain=WAYS["compiled reader"]))
    for number, gain in enumerate([1, 1, 2]):
        set_gain(plugin.parent, gain, monkeypatch)
        means(clips, tmp_path / f"out{number}", plugin, first_seed=2 * number)
    assert (
        lubench.merge([tmp_path / "out0", tmp_path / "out1"], tmp_path / "a", quiet=True)["seed"].max() == 3
    )
    with pytest.raises(UserError, match=r"different content from gain\.safetensors"):
        lubench.merge([tmp_path / "out0", tmp_path / "out2"], tmp_path / "b", quiet=True)


OWN_OUTPUT = """
import tempfile, torch
MODEL = None

def gain():
    global MODEL
    MODEL = 1.0
    with open(HERE / "calls.log", "a") as log:
        log.write("called")
    with tempfile.TemporaryDirectory() as folder:
        torch.save(torch.ones(1), pathlib.Path(folder, "best.pt"))
        return torch.load(pathlib.Path(folder, "best.pt")).item()
"""


@pytest.mark.parametrize("source", [IN_FEATURE, IN_FIT], ids=["feature", "fit"])
def test_a_plugins_own_logs_and_temporary_files_rerun_nothing(tmp_path, clips, monkeypatch, source):
    plugin, out = plugin_in(tmp_path / "lab", OWN_OUTPUT + source.format(gain="gain()")), tmp_path / "out"
    set_gain(plugin.parent, 1, monkeypatch)
    means(clips, out, plugin)
    when = trained(out)
    means(clips, out, plugin)
    assert trained(out) == when

import json
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import lubench
import lubench.methods
from helpers import ROOT, command, predictions, run, trained
from lubench import UserError
from lubench.models.registry import Registry
from lubench.study.experiment import resolve

EXAMPLES = ROOT / "examples"
SHIFTED = """
from lubench.methods.constant import Constant
{imports}
class Shifted(Constant):
    name = "shifted"
    def fit(self, train):
        super().fit(train)
        self.mean = self.mean + {shift}
"""


@pytest.mark.parametrize(("name", "limit"), [("huber", 15), ("linear", 20), ("my_corpus", 20)])
def test_the_docs_show_each_example_and_it_is_short(name, limit):
    source = (EXAMPLES / f"{name}.py").read_text()
    assert f"```python\n{source}```" in (ROOT / "docs/extending.md").read_text()
    assert len(source.splitlines()) <= limit


def test_the_example_methods_learn_and_are_stored(tmp_path):
    names, plugins = ["huber", "linear"], [EXAMPLES / "huber.py", EXAMPLES / "linear.py"]
    scores = lubench.run("demo", plugins=plugins, methods=names, seeds=1, out=tmp_path, quiet=True)
    assert scores.groupby("method")["metric"].nunique().to_dict() == {"huber": 7, "linear": 7}
    assert scores.query("metric == 'ccc_mean'")["value"].min() > 0.5
    assert len(list(tmp_path.glob("runs/*/*/weights.safetensors"))) == 2


def test_the_example_methods_run_on_rated_clips(tmp_path, clips):
    plugins = [EXAMPLES / "huber.py", EXAMPLES / "linear.py"]
    run(clips, tmp_path / "out", ["huber", "linear"], plugins=plugins)
    assert [arrays["spread"].shape for arrays in predictions(tmp_path / "out").values()] == [(4, 2)] * 2


def test_the_example_corpus_runs(tmp_path, clips):
    files = pd.read_csv(clips).groupby(["file", "speaker", "partition"])["arousal"].agg(list).reset_index()
    (clips.parent / "index.json").write_text(json.dumps(files.to_dict("records")))
    plugin, data = EXAMPLES / "my_corpus.py", {"my-corpus": clips.parent}
    scores = lubench.run(
        "demo", data=data, plugins=[plugin], methods=["constant"], seeds=1, out=tmp_path / "a"
    )
    expected = run(clips, tmp_path / "b", ["constant"]).query("target == 'arousal'")
    assert list(scores["value"]) == pytest.approx(list(expected["value"]))


def test_a_plugin_joins_the_plan_and_the_list(capsys):
    assert list(resolve("demo", plugins=[EXAMPLES / "huber.py"]).methods)[-2:] == ["t-lu", "huber"]
    status, listing, _ = command(
        capsys, "list", "--plugin", EXAMPLES / "huber.py", "--plugin", EXAMPLES / "my_corpus.py"
    )
    assert status == 0
    assert {"huber", "my-corpus", "t-lu", "crema-d", "demo"} <= {
        line.split(" ")[0] for line in listing.splitlines()
    }


def test_a_file_dropped_into_methods_is_found_and_a_broken_one_is_reported(tmp_path, monkeypatch):
    (tmp_path / "dropped.py").write_text(SHIFTED.format(imports="", shift=1))
    (tmp_path / "broken.py").write_text("import no_such_library")
    monkeypatch.setattr(lubench.methods, "__path__", [*lubench.methods.__path__, str(tmp_path)])
    registry = Registry()
    assert {"shifted", "t-lu"} <= set(registry.methods)
    with pytest.raises(UserError, match="no_such_library"):
        registry.method("broken", "here")


def test_an_entry_point_is_found(tmp_path, monkeypatch):
    (tmp_path / "their_package.py").write_text(SHIFTED.format(imports="", shift=1))
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[lubench.plugins]\ntheirs = their_package\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "shifted" in Registry().methods


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\n1 / 0", r"plugin\.py, line 2: ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("from lubench import Method\nclass A(Method): pass", "sets its own `name`"),
        ("from lubench import Method\nclass A(Method): name = 'a'", "must define fit and predict"),
        (SHIFTED.replace('"shifted"', '"stl"').format(imports="", shift=1), "SingleTask has taken"),
    ],
)
def test_a_bad_plugin_is_explained(tmp_path, source, message):
    (tmp_path / "plugin.py").write_text(source)
    with pytest.raises(UserError, match=message):
        Registry().add_file(tmp_path / "plugin.py")


def test_editing_a_plugins_code_reruns_it_alone_and_a_comment_reruns_nothing(tmp_path, clips):
    plugin, out, means = tmp_path / "plugin.py", tmp_path / "out", []
    for imports, shift in (("", 1), ("# a remark", 1), ("", 2)):
        plugin.write_text(SHIFTED.format(imports=imports, shift=shift))
        run(clips, out, ["constant", "shifted"], plugins=[plugin])
        means.append(predictions(out)["shifted", 0, "test"]["mean"][0, 0])
    assert sorted(path.parts[1] for path in trained(out)) == ["constant", "shifted", "shifted"]
    assert means[2] - means[0] == pytest.approx(1)


def test_a_fingerprint_follows_a_plugins_imports(tmp_path):
    (tmp_path / "plugin.py").write_text(SHIFTED.format(imports="from beside import SHIFT", shift="SHIFT"))
    code = "import plugin, lubench.base.fingerprint as f; print(f.fingerprint(plugin.Shifted))"
    found = []
    for shift in ("1", "1 ", "20"):
        (tmp_path / "beside.py").write_text(f"SHIFT = {shift}")
        found.append(subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path))
    assert found[0] == found[1] != found[2]


def test_code_edited_after_its_import_is_not_stored_as_the_new_code(tmp_path):
    show = "print(f.fingerprint(plugin.Shifted))"
    start = "import pathlib, time, plugin, lubench.base.fingerprint as f"
    (tmp_path / "plugin.py").write_text(SHIFTED.format(imports="from beside import SHIFT", shift="SHIFT"))
    (tmp_path / "beside.py").write_text("SHIFT = 1")
    for file in ("beside.py", "plugin.py"):
        edit = f"time.sleep(0.05); p = pathlib.Path({file!r}); p.write_text(p.read_text() + '\\nX = 1')"
        stale, fresh = (
            subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path)
            for code in (f"{start}; {edit}; {show}", f"{start}; {show}")
        )
        assert stale != fresh


def test_a_subclass_overrides_a_parts_default_and_gets_its_own_estimator():
    class Mine(Registry().methods["t-lu"]):
        passes = 2
        model = Ridge()

    assert (Mine().head.passes, Mine(passes=5).head.passes) == (2, 5)
    assert Mine().model is not Mine.model


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("weight_decay = -1", "weight_decay is -1"),
        ("head = None", "needs `head = "),
        ("def __init__(self): pass", "Remove `__init__`"),
        ("def __init__(self, **settings): super().__init__()", "Remove `__init__`"),
    ],
)
def test_a_faulty_class_is_refused_before_training(tmp_path, body, message):
    source = f"from lubench.methods.stl import SingleTask\nclass A(SingleTask):\n    name = 'a'\n    {body}"
    (tmp_path / "plugin.py").write_text(source)
    with pytest.raises(UserError, match=message):
        resolve("demo", plugins=[tmp_path / "plugin.py"])


def test_an_error_in_an_adapter_names_its_line(tmp_path):
    with pytest.raises(UserError, match=r"index\.json.*my_corpus\.py, line 12"):
        lubench.run("demo", data={"my-corpus": tmp_path}, plugins=[EXAMPLES / "my_corpus.py"], out=tmp_path)

import subprocess
import sys

import pytest

from helpers import command
from lubench.study.config import shipped_configs
from lubench.study.experiment import resolve

BASE = "corpora: [synthetic]\nmethods: [t-lu, stl]\n"


def config(tmp_path, text):
    (tmp_path / "my.yaml").write_text(text)
    return tmp_path / "my.yaml"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (BASE + "seed: 3", [], "my.yaml: unknown key 'seed'. Did you mean 'seeds'?"),
        (
            BASE + "settings: {epoch: 3}",
            [],
            "my.yaml, settings: unknown setting 'epoch'. Did you mean 'epochs'?",
        ),
        (BASE + "settings: {epochs: many}", [], "epochs is 'many'. Input should be a valid integer"),
        (BASE + "settings: {epochs: 0}", [], "greater than or equal to 1"),
        (BASE + "settings: {epochs: yes}", [], "epochs cannot be true or false"),
        (BASE + "settings: {learning_rate: .nan}", [], "finite"),
        (BASE + "seeds: 2\nseeds: 3", [], "my.yaml, line 4: the key 'seeds' is given twice"),
        (BASE + "seeds: [", [], "my.yaml, line 3"),
        ("corpora: [synthetic]\nmethods: {stl: {passes: 3}}", [], "methods.stl: unknown setting 'passes'"),
        ("corpora: [synthetic]\nmethods: [tlu]", [], "Did you mean 't-lu'?"),
        ("corpora: [crema-d]\nmethods: [stl]", [], "--data crema-d=PATH"),
        ("corpora: [synthetic]", [], "no methods"),
        ("", [], "a config is a mapping"),
        (BASE, ["--set", "epocs=3"], "Did you mean 'epochs'?"),
        (BASE, ["--set", "tlu.epochs=3"], "Did you mean 't-lu'?"),
        (BASE, ["--set", "epochs"], "KEY=VALUE"),
        (BASE, ["--set", "report=train"], "'dev', 'test' or 'auto'"),
        (BASE, ["--methods", "stll"], "Did you mean 'stl'?"),
        (BASE, ["--data", "cremad=."], "Did you mean 'crema-d'?"),
        (BASE, ["--data", "table=missing.csv"], "missing.csv: no such file"),
        (BASE, ["--data", "table=a", "--data", "table=b"], "given twice"),
        (BASE, ["--device", "cuda:99"], "CUDA devices"),
        (BASE, ["--plugin", "missing.py"], "missing.py: no such Python file"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(tmp_path, capsys, text, options, message):
    status, _, errors = command(capsys, "run", config(tmp_path, text), "--out", tmp_path / "out", *options)
    assert status == 2
    assert message in errors
    assert len(errors.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_which_setting_wins(tmp_path):
    text = """
        corpora: {synthetic: , other: {adapter: synthetic, domain: b}}
        methods: {stl: , t-lu: {epochs: 5, dropout: 0.1}, wide: {method: t-lu, lstm_size: 512}}
        settings: {epochs: 7, dropout: 0.2, learning_rate: 1e-3, passes: 9}
    """
    overrides = {"stl.dropout": 0.4, "dropout": 0.3, "other.seed": 4, "seeds": 6}
    experiment = resolve(config(tmp_path, text), overrides=overrides)
    stl, t_lu, wide = (choice.build() for choice in experiment.methods.values())
    assert (stl.epochs, t_lu.epochs, wide.epochs) == (7, 5, 7)
    assert (stl.dropout, t_lu.dropout) == (0.4, 0.3)
    assert (wide.lstm_size, wide.learning_rate, wide.head.passes) == (512, 0.001, 9)
    assert type(wide).head.passes == 30
    assert [choice.given for choice in experiment.corpora.values()] == [{}, {"domain": "b", "seed": 4}]
    assert experiment.config.seeds == 6


def test_paths_in_a_config_are_relative_to_it(tmp_path, clips):
    experiment = resolve(config(tmp_path, "corpora: {table: {path: clips}}\nmethods: constant"))
    assert experiment.corpora["table"].path == clips.parent


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_resolve(name, monkeypatch):
    monkeypatch.setattr("lubench.features.pretrained.Pretrained.validate", lambda _: None)
    runs = {
        "ablation": 90,
        "annotators": 120,
        "cross-corpus": 50,
        "leaderboard": 70,
        "crema-d-pretrained": 85,
        "tuned": 65,
    }
    runs |= {"joint-labels": 15, "joint-demo": 15, "joint-crema-d-cpu": 5}
    assert len(resolve(name, data={"synthetic": None})) == runs.get(name, 21)


def test_help_loads_no_heavy_library():
    heavy = {"torch", "numpy", "pandas", "mlflow", "pydantic"}
    code = f"import sys, lubench.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


CLEAN = """corpora:
  007: {adapter: table, path: clips/ratings.csv}
methods:
  t-lu:
  NA: {method: stl}
settings:
  epochs: 10
  schedule: cosine
grid:
  t-lu.lstm_size: [8, 16]
report: dev
"""
VARIANTS = {
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "tabs": lambda t: t.replace("  ", "\t").replace(": ", ":\t"),
    "capitals": str.upper,
    "padding": lambda t: t.replace(":", " : ").replace("\n", "  \n\n").replace("epochs", "' epochs '"),
    "other joints": lambda t: t.replace("t-lu", "t_lu").replace("lstm_size", "LSTM size"),
    "Windows paths": lambda t: t.replace("clips/", ".\\clips\\"),
    "leading zeros": lambda t: t.replace("10", "010"),
    "a title": lambda t: f"# My study\n---\n{t}",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_config_as_people_type_it_reads_as_a_clean_one(tmp_path, clips, variant):
    clean = resolve(config(tmp_path, CLEAN))
    assert (list(clean.corpora), list(clean.methods)[-1]) == (["007"], "NA")
    (tmp_path / "my.yaml").write_bytes(VARIANTS[variant](CLEAN).encode())
    found = resolve(tmp_path / "my.yaml")
    assert (found.corpora, found.methods, found.config.report) == (clean.corpora, clean.methods, ["dev"])


def nested_aliases(repeat):
    levels = [f"&a{n + 1} {repeat.format(', '.join([f'*a{n}'] * 9))}" for n in range(6)]
    return f"[&a0 {{x: 1}}, {', '.join(levels)}]"


@pytest.mark.parametrize("place", ["file", "--set", "--grid"])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (nested_aliases("[{}]"), "expand to too many values"),
        (nested_aliases("{{<<: [{}]}}"), "expand to too many values"),
        (f"[&a {'x' * 2000}, {'*a, ' * 2000}]", "expand to too many values"),
        ("&a [1, *a]", "contains itself"),
        ("&a {<<: *a}", "contains itself"),
        ("[" * 600 + "]" * 600, "levels deep"),
    ],
    ids=["lists", "merges", "text", "list in itself", "merge in itself", "deep"],
)
def test_yaml_that_expands_without_bound_is_refused(tmp_path, capsys, place, value, cause):
    text, options = (
        (f"settings: {{filters: {value}}}", []) if place == "file" else ("", [place, f"filters={value}"])
    )
    status, _, errors = command(capsys, "run", config(tmp_path, BASE + text), "--dry-run", *options)
    assert (status, cause in errors, len(errors) < 500) == (2, True, True)

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score
from statsmodels.stats.anova import AnovaRM

import lubench
from helpers import ROOT, NoTracker, command, entries, trained
from lubench import Categories, Classifier, RunsFailed, Scheme, UserError
from lubench.datasets.synthetic_emotions import SyntheticEmotions
from lubench.evaluation.significance import anova
from lubench.storage.store import Store
from trees import write_iemocap

SMALL = {"reported": 25, "unreported": 8, "hidden_size": 12, "top_sizes": [6, 9], "epochs": 2}
SMALL |= {"gammas": [1, 100], "epsilons": [1e-3], "passes": 50}
FOUR = ["svm", "mtfl", "dbn-svm", "dbn-mtfl"]


def run(out, methods=None, settings=SMALL, **options):
    options = {"jobs": 1, "device": "cpu", "quiet": True} | options
    return lubench.run(
        "joint-demo", out=out, methods=methods, settings={"figures": False} | settings, **options
    )


def decisions(out):
    """By method and modality, with the stored labels."""
    store = Store(out)
    found = {
        (e["method"], e["condition"].get("modality")): store.read_arrays(e["predictions"])[0]["mean"]
        for e in entries(out)
    }
    return found, store.read_truth(entries(out)[0]["labels"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lubench.engine.runner.Tracker", NoTracker)
        run(out := tmp_path_factory.mktemp("joint") / "out", settings=SMALL | {"figures": True})
    return out


def test_the_scores_are_scikit_learns_on_the_corpus_s_own_labels(folder):
    (found, truth), scores = decisions(folder), pd.read_csv(folder / "scores.csv")
    given = {r.id: r.categories for r in SyntheticEmotions(reported=25, unreported=8).load(None).recordings}
    by_speaker = pd.read_csv(folder / "speaker_scores.csv").query("method == 'mtfl' and modality == 'face'")
    own = np.array(truth.speakers) == "s01"
    for column, target in enumerate(truth.targets[:-1]):
        kind, emotion = target.split("/")
        votes = (
            given[i].perceived.values() if kind == "perceived" else [given[i].self_reported] * 2
            for i in truth.ids
        )
        labels = np.array([sum(emotion in words for words in each) >= 2 for each in votes])
        for row in scores[scores["target"] == target].itertuples():
            assert row.value == pytest.approx(
                f1_score(labels, found[row.method, row.modality][:, column] > 0)
            )
        expected = (
            [f1_score(labels[own], found["mtfl", "face"][own, column] > 0)] if labels[own].any() else []
        )
        assert by_speaker.query("speaker == 's01' and target == @target")["value"].tolist() == pytest.approx(
            expected
        )
    means = scores[scores["target"].str.endswith("/mean")].groupby("method")["value"].mean()
    assert means["svm"] > means["always"] + 0.05 < means["mtfl"]


def test_the_report_has_the_papers_tables_figures_and_tests(folder):
    names = {
        path.stem.split("-")[0] for path in [*folder.glob("tables/*.tex"), *folder.glob("figures/*.pdf")]
    }
    assert names >= {
        "modalities",
        "prototypical",
        "mixed",
        "anova",
        "pairs",
        "similarity",
        "emotions",
        "gains",
        "right",
    }
    assert set(pd.read_csv(folder / "summary.csv")["unit"]) == {"speakers"}
    scores, tests = (pd.read_csv(folder / f"joint_{name}.csv") for name in ("scores", "tests"))
    chosen = "subset == 'prototypical' and label_type == 'perceived'"
    scores, tests = scores.query(f"{chosen} and method != 'always'"), tests.query(chosen)
    table = AnovaRM(scores, "f1", "emotion", ["method", "modality"]).fit().anova_table
    np.testing.assert_allclose(
        tests.query("test == 'anova'")[["statistic", "p"]], table[["F Value", "Pr > F"]]
    )
    by_method = scores.pivot(index=["emotion", "modality"], columns="method", values="f1")
    for row in (pairs := tests.query("test == 'paired'")).itertuples():
        expected = stats.ttest_rel(by_method[row.method_a], by_method[row.method_b])
        assert (row.statistic, row.p, row.n) == pytest.approx((*expected, 15))
    assert len(pairs) == 6

    found, truth = decisions(folder)
    mixed = truth.labels.mean[:, :5].sum(1) > 1
    row = (
        pd.read_csv(folder / "joint_scores.csv")
        .query("subset == 'mixed' and method == 'svm' and modality == 'audio'")
        .iloc[0]
    )
    column = truth.targets.index(f"{row.label_type}/{row.emotion}")
    assert row.f1 == pytest.approx(
        f1_score(truth.labels.mean[mixed, column], found["svm", "audio"][mixed, column] > 0)
    )


@pytest.mark.parametrize("shape", [(5, 4, 3), (6, 2, 1), (3, 3, 2)])
def test_the_anova_matches_statsmodels(shape):
    values = np.random.default_rng(0).normal(size=shape) + np.arange(shape[1])[:, None] / 3
    table = pd.DataFrame(np.ndindex(shape), columns=["s", "a", "b"]).assign(y=values.ravel())
    expected = AnovaRM(table, "y", "s", ["a", "b"][: 1 + (shape[2] > 1)]).fit().anova_table
    np.testing.assert_allclose(list(anova(values).values()), expected)
    assert np.isnan(anova(np.ones(shape))[1,][0])


class Swapped(SyntheticEmotions):
    """The same corpus, but speaker s02 has the voice, the face and the labels of another seed."""

    name = "swapped"

    def load(self, path):
        corpus, other = super().load(path), SyntheticEmotions(**self.settings() | {"seed": 9}).load(path)
        pairs = zip(corpus.recordings, other.recordings, strict=True)
        return replace(corpus, recordings=[b if a.speaker == "s02" else a for a, b in pairs])


def test_a_held_out_speaker_reaches_neither_pretraining_nor_selection(tmp_path):
    learnt = []
    for name in ("synthetic-emotions", "swapped"):
        run(tmp_path / name, FOUR, SMALL | {"modality": "combined"}, data={name: None}, plugins=[Swapped])
        files = ("weights.safetensors", "selection.csv")
        learnt.append(
            {
                (entry["method"], fold): [(tmp_path / name / folder / file).read_bytes() for file in files]
                for entry in entries(tmp_path / name)
                for fold, folder in enumerate(entry["folds"])
            }
        )
    assert len(learnt[0]) == 16
    assert {key for key, files in learnt[0].items() if files == learnt[1][key]} == {(m, 2) for m in FOUR}


def test_the_search_picks_the_best_pooled_inner_score():
    from lubench.methods.svm import Svm
    from lubench.tasks.categorical.classifier import Utterances

    rng, notes = np.random.default_rng(0), []
    x, folds = rng.normal(size=(90, 30)), np.arange(90) % 3
    y = (x[:, :1] + rng.normal(0, 0.5, (90, 2)) > 0.5)[..., None]
    (method := Svm(gammas=(0.1, 10.0))).fit(
        Utterances(x, y, folds, x, "audio", ("a", "b"), ("e",), lambda **row: notes.append(row))
    )
    ones, scores = np.c_[x, np.ones(90)], {}
    for each in method.candidates():
        present = np.empty(90, bool)
        for held in (folds == fold for fold in range(3)):
            present[held] = (
                ones[held] @ next(method.path(ones[~held], y[~held, 1], [each], False))[0][:, 0] > 0
            )
        scores[each["gamma"], each["penalty"]] = f1_score(y[:, 1, 0], present)
    assert (notes[1]["gamma"], notes[1]["penalty"]) == max(scores, key=scores.get)
    assert notes[1]["inner_f1"] == pytest.approx(max(scores.values()))


def test_a_network_is_trained_once_for_each_fold(tmp_path, monkeypatch):
    from lubench.methods.joint import belief

    calls, update = [], belief.Rbm.error
    monkeypatch.setattr(belief.Rbm, "error", lambda *given: calls.append(1) or update(*given))
    run(tmp_path, FOUR[2:], SMALL | {"modality": "face", "epochs": 1})
    # Each machine is measured before and after its training.
    assert len(calls) == 2 * 4 * (2 + 2)


def test_workers_a_repeat_and_a_merge_give_the_same(folder, tmp_path):
    scores = run(out := tmp_path / "out", ["mtfl", "dbn-svm"], jobs=2)
    expected, before = decisions(folder)[0], trained(out)
    for key, values in decisions(out)[0].items():
        np.testing.assert_array_equal(values, expected[key])
    assert set(run(out, ["mtfl", "dbn-svm", "svm"], dry_run=True)["status"]) == {"finished", "new"}
    pd.testing.assert_frame_equal(run(out, ["mtfl", "dbn-svm"]), scores)
    assert trained(out) == before
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lubench.reporting.build._illustrated", lambda *_: {})
        assert len(lubench.merge([out, folder], tmp_path / "all", quiet=True)) == len(
            pd.read_csv(folder / "scores.csv")
        )


class Flaky(Classifier):
    name = "flaky"
    log: str = ""

    def fit(self, train):
        with open(self.log, "a") as file:  # noqa: PTH123
            file.write("x")
            if file.tell() == 3:
                raise RuntimeError("a power cut")
        self.shape = train.y.shape[1:]
        train.note(best=np.argmax([1, 2]))

    def predict(self, x):
        return np.random.normal(size=(len(x), *self.shape))


def test_an_interrupted_run_goes_on_at_its_fold(tmp_path):
    settings = {"reported": 25, "unreported": 8, "modality": "face", "log": str(tmp_path / "log")}
    with pytest.raises(RunsFailed, match="a power cut"):
        run(tmp_path / "a/out", [Flaky, "always"], settings)
    assert "Left out, since some runs are missing: flaky" in (tmp_path / "a/out/leaderboard.md").read_text()
    resumed = run(tmp_path / "a/out", [Flaky], settings)
    assert (tmp_path / "log").read_text() == "x" * 5
    pd.testing.assert_frame_equal(resumed, run(tmp_path / "b/out", [Flaky], settings))


@pytest.mark.mlflow
def test_the_example_plugin_runs_and_is_mirrored(tmp_path):
    from mlflow import MlflowClient

    scores = run(tmp_path, ["logistic"], {"modality": "face"}, plugins=[ROOT / "examples/logistic.py"])
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    (found,) = client.search_runs(
        [client.get_experiment_by_name("lubench/joint-demo").experiment_id], "tags.seed = '0'"
    )
    assert found.data.metrics["held-out/perceived/mean/f1"] == scores["value"].iloc[-1] > 0.4


def test_iemocap_runs_with_other_pairs_and_beside_the_published_table(tmp_path):
    write_iemocap(tree := tmp_path / "tree")
    options = {"data": {"iemocap": tree}, "methods": ["always", "svm", "mtfl"]}
    with pytest.raises(UserError, match=r"F000.txt: has no marker CH2"):
        run(tmp_path / "out", settings={}, **options)
    (pairs := tmp_path / "pairs.csv").write_text("First;Second\ntnose;Mou1\n")
    scores = run(tmp_path / "out", settings={"marker_pairs": str(pairs)}, **options)
    assert set(scores["target"]) == {
        "self-report/sadness",
        "perceived/anger",
        "self-report/mean",
        "perceived/mean",
    }
    text = (tmp_path / "out/leaderboard.md").read_text()
    assert all(
        words in text for words in ("### published", "0.521", "4 labelled utterances of 4", "may use 9")
    )


def test_labels_follow_the_scheme():
    scheme = Scheme({"a": "a", "b": "b", "c": "b"}, least_votes=2)
    raters = {"1": ("b", "c"), "2": ("a", "other"), "3": ("c",), "4": ("a",)}
    assert scheme.labels(Categories(raters, ("c",))).tolist() == [[False, True], [True, True]]
    assert scheme.labels(Categories(raters, ("other",))) is scheme.labels(Categories(raters, None)) is None
    assert replace(scheme, least_votes=None).labels(Categories(raters, ("a",))) is None
    assert not replace(scheme, least_votes=None, need_both=False).labels(Categories(raters, ("a",)))[1].any()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["joint-demo", "--methods", "svm,stl"], "a plan has one task"),
        (["joint-demo", "--set", "raters=3"], "raters is for the dimensional task"),
        (["demo", "--set", "modality=face"], "modality is for the categorical task"),
        (["joint-demo", "--data", "synthetic", "--set", "seconds=1"], "has no emotion categories"),
        (["joint-demo", "--set", "folds=2"], "greater than or equal to 3"),
        (["joint-labels"], "needs a path"),
    ],
)
def test_a_mistake_is_named_before_training(tmp_path, capsys, arguments, words):
    status, _, errors = command(capsys, "run", *arguments, "--out", tmp_path / "out")
    assert (status, words in errors, (tmp_path / "out").exists()) == (2, True, False)


def test_single_modalities_merge_into_one_study_only_if_their_labels_agree(tmp_path, no_figures):
    for name, modality, seed in (("a", "face", 0), ("b", "audio", 0), ("c", "combined", 1)):
        run(
            tmp_path / name, ["always"], {"reported": 25, "unreported": 8, "modality": modality, "seed": seed}
        )
    scores = lubench.merge([tmp_path / name for name in "abc"], tmp_path / "all", quiet=True)
    joint = pd.read_csv(tmp_path / "all/joint_scores.csv").query(
        "subset == 'all' and label_type == 'perceived'"
    )
    expected = scores.query("target == 'perceived/mean'").set_index("modality")["value"]
    assert joint.groupby("modality")["f1"].mean().to_dict() == pytest.approx(expected.to_dict())
    assert (tmp_path / "all/leaderboard.md").read_text().count("## F-scores by modality") == 2

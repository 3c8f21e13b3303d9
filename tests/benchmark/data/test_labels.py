"""Labels keep who gave each rating, and a recording with many raters widens no other."""

import json
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from scipy import stats

import lubench
from helpers import ROOT, edit_table, entries, run, study, trained
from lubench import Corpus, Gaussian, Labels, Prediction, Ratings, Recording, Speech, TrainingSet, UserError
from lubench.data.outliers import extremes
from lubench.data.partition import Partition
from lubench.data.raters import thinned
from lubench.evaluation.scoring import coverage, score
from lubench.methods.constant import Constant
from lubench.methods.gaussian_nll import GaussianNll
from lubench.metrics import ccc
from lubench.storage.store import Store
from lubench.tasks.dimensional.delay import advanced

pytestmark = pytest.mark.usefixtures("no_figures")
TARGETS = ("arousal", "valence")


class Plugin(Gaussian):
    """A family that lubench does not know, so it is stored as its values at the ratings."""


class Own(Constant):
    """tests/formats/1-uneven-raters holds a run of this method under another name."""

    name = "again"
    baseline = False

    def predict(self, speech):
        found = super().predict(speech)
        return replace(found, distribution=Plugin(found.mean, self.deviation))


def uneven(table):
    """Each clip of `write_table` loses another rater, and one test clip gains eight."""
    number = table["file"].str.extract(r"(\d+)")[0].astype(int)
    kept = table[table["rater"] != "r" + (number % 4).astype(str)]
    clip = table[number == 9]
    more = [clip.assign(rater=f"a{n}" + clip["rater"], arousal=clip["arousal"] / (2 + n)) for n in range(2)]
    return pd.concat([kept, *more])


def corpus_of(widths, rows=1):
    """Recordings whose ratings are close to the number in their rater's name, over 1000."""
    rng, recordings = np.random.default_rng(0), []
    for number, width in enumerate(widths):
        who = rng.choice(900, width, replace=False)
        values = who / 1000 + rng.uniform(0, 4e-4, (len(TARGETS), rows, width))
        values[rng.random(values.shape) < 0.1] = np.nan
        names = [f"r{each}" for each in who]
        ratings = {target: Ratings(own, raters=names) for target, own in zip(TARGETS, values, strict=True)}
        speech = Speech(str(number), 640 * rows, has_audio=False)
        recordings.append(Recording(str(number), str(number), None, speech, ratings))
    return Corpus(recordings, per_clip=rows == 1)


def prepare(corpus, recordings=None, weighted=False):
    return Partition.prepare(corpus, recordings or corpus.recordings, 0.01, weighted)


def stored_labels(out):
    with safe_open(out / entries(out)[0]["labels"], "numpy") as file:
        return {key: file.get_tensor(key) for key in file.keys()}, json.loads(file.metadata()["lubench"])  # noqa: SIM118


@pytest.mark.parametrize("rows", [1, 20])
def test_a_rater_has_one_index_in_every_subset_also_after_thinning_and_delay(rows):
    corpus = corpus_of([3, 7, 5, 5, 9, 4], rows)
    names = prepare(corpus).raters
    numbers = np.array([int(name[1:]) for name in names])
    fewer = thinned(corpus.recordings, 3, corpus.per_clip, 0)
    for recordings in (corpus.recordings[::2], corpus.recordings[3:], fewer, advanced(fewer, rows // 4)):
        part = prepare(corpus, recordings)
        assert part.raters == names
        for labels in (part.labels, *(example.labels for example in part.examples())):
            np.testing.assert_array_equal(labels.raters >= 0, labels.mask)
            np.testing.assert_allclose(
                numbers[labels.raters[labels.mask]] / 1000, labels.ratings[labels.mask], atol=5e-4
            )


def test_without_ids_every_rater_is_unknown(tmp_path, clips):
    edit_table(clips, lambda table: table.drop(columns="rater"))
    run(clips, tmp_path / "out", ["constant"])
    arrays, about = stored_labels(tmp_path / "out")
    assert (set(arrays["raters"]), about["raters"]) == ({-1}, [])


def test_the_stored_labels_are_the_table_s_ratings_whatever_its_order(tmp_path, clips):
    edit_table(clips, uneven)
    run(clips, tmp_path / "a", ["constant"])
    edit_table(clips, lambda table: table.sample(frac=1, random_state=0))
    run(clips, tmp_path / "b", ["constant"])
    np.testing.assert_equal(stored_labels(tmp_path / "a"), stored_labels(tmp_path / "b"))

    arrays, about = stored_labels(tmp_path / "a")
    assert arrays.keys() == {"ratings", "raters", "count", "mean", "spread", "floored_spread"}
    assert (about["format"], about["frame_rate"]) == (2, 25)
    places = [
        (file, target)
        for file, width in zip(about["ids"], about["widths"], strict=True)
        for target in about["targets"]
        for _ in range(width)
    ]
    found = zip(places, arrays["raters"], arrays["ratings"], strict=True)
    table = pd.read_csv(clips).query("partition == 'test'").melt(["file", "rater"], list(TARGETS))
    assert {(*place, about["raters"][who]): value for place, who, value in found} == pytest.approx(
        table.set_index(["file", "variable", "rater"])["value"].to_dict(), abs=1e-6
    )


def test_other_test_raters_do_not_retrain_but_other_training_raters_do(tmp_path, clips):
    def rename(rows, old, new):
        edit_table(clips, lambda t: t.assign(rater=t["rater"].mask(t.eval(rows) & (t["rater"] == old), new)))
        run(clips, tmp_path / "out", ["constant"])
        return trained(tmp_path / "out")

    before = rename("partition == 'test'", "r0", "r0")
    assert rename("partition == 'test'", "r0", "anna") == before
    assert "anna" in stored_labels(tmp_path / "out")[1]["raters"]
    # The ratings and their order stay as they are.
    assert len(rename("speaker == 's0'", "r3", "zoe")) == 2


def test_a_neural_loss_gets_the_raters_as_a_tensor(tmp_path, clips):
    edit_table(clips, uneven)
    seen = set()

    class Spy(GaussianNll):
        name = "spy"

        def loss(self, output, labels):
            seen.update(labels.raters[labels.mask].unique().tolist())
            return super().loss(output, labels)

    run(clips, tmp_path / "out", [Spy])
    assert seen == {0, 1, 2, 3}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rows", [1, 6])
def test_uneven_labels_are_those_of_a_corpus_that_is_padded_with_absent_raters(monkeypatch, rows, weighted):
    monkeypatch.setattr("lubench.base.parallel.BATCH_RATINGS", 20)
    corpus = corpus_of([3, 9, 1, 3, 5, 3, 3, 9, 3] * 8, rows)

    def padded(given):
        more = 9 - len(given.raters)
        values = np.pad(given.values, ((0, 0), (0, more)), constant_values=np.nan)
        return Ratings(values, raters=[*given.raters, *map(str, range(more))])

    full = [replace(r, ratings={t: padded(v) for t, v in r.ratings.items()}) for r in corpus.recordings]
    expected = prepare(replace(corpus, recordings=full), weighted=weighted).labels
    part, rng = prepare(corpus, weighted=weighted), np.random.default_rng(0)
    prediction = Prediction(rng.random(expected.mean.shape), rng.uniform(0.1, 1, expected.mean.shape))
    levels = np.linspace(0, 1, 5)
    for labels in (part.labels, TrainingSet(part.examples()).labels):
        assert score(labels, prediction, TARGETS) == pytest.approx(score(expected, prediction, TARGETS))
        np.testing.assert_allclose(*(coverage(each, prediction, levels) for each in (labels, expected)))
        np.testing.assert_array_equal(labels.ratings_of(1), expected.ratings[:, 1][expected.mask[:, 1]])
        np.testing.assert_array_equal(labels.raters_of(1), expected.raters[:, 1][expected.mask[:, 1]])
        np.testing.assert_equal(vars(labels[::-1].map(np.array)), vars(expected[::-1]))
        np.testing.assert_equal(vars(replace(labels)), vars(expected))


def test_one_clip_with_many_raters_widens_no_other(tmp_path):
    def cost(widest):
        corpus, store = corpus_of([widest] + [5] * 1500), Store(tmp_path)
        tracemalloc.start()
        part = prepare(corpus, weighted=True)
        name = store.write_truth("labels", part)
        labels, method = store.read_truth(name).labels, Constant()
        method.fit(TrainingSet(part.examples()))
        prediction = Prediction(labels.mean, labels.floored_spread, Plugin(labels.mean, 1))
        stored = prediction.evaluated(labels, [0, 1])
        score(labels, stored, TARGETS)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        cached = sum(array.open().nbytes for array in part.arrays)
        return peak, cached, (tmp_path / name).stat().st_size, sum(a.nbytes for a in stored.arrays().values())

    assert (np.array(cost(500)) < 1.2 * np.array(cost(5))).all()


def test_folds_of_a_plugins_distribution_pool_whatever_their_widths():
    corpus, rng = corpus_of([3, 3, 8, 2, 3, 5, 3]), np.random.default_rng(0)
    mean, deviation = rng.random((7, 1)), rng.uniform(0.2, 1, (7, 1))
    whole = Prediction(mean, deviation, Plugin(mean, deviation))
    folds, parts = [[4, 0, 6], [2, 3], [5, 1]], []
    for fold in folds:
        labels = prepare(corpus, [corpus.recordings[index] for index in fold]).labels
        parts.append(Prediction.from_arrays(whole[fold].evaluated(labels, [1]).arrays()))
    joined, labels = Prediction.join(parts), prepare(corpus).labels[:, [1]]
    pooled = joined[np.argsort(np.concatenate(folds))]
    assert score(labels, pooled, ("v",)) == pytest.approx(score(labels, whole, ("v",)))
    given = (recording.ratings["valence"].values for recording in corpus.recordings)
    nll = [-np.nanmean(stats.norm.logpdf(*each)) for each in zip(given, mean, deviation, strict=True)]
    assert score(labels, pooled, ("v",))["v", "nll"] == pytest.approx(np.mean(nll))
    with pytest.raises(UserError, match="other ratings"):
        score(labels, joined, ("v",))
    stored = ("loc", "scale", "widths", "ratings", "log_densities", "cdfs", "crps_values")
    assert pooled.arrays().keys() == {"mean", "spread", *(f"evaluated.{name}" for name in stored)}


def test_a_write_into_joined_labels_stays():
    labels = Labels.join([Labels.from_ratings(np.ones((2, 1, width)), 0) for width in (2, 4)])
    labels.ratings[0] = 7
    assert labels[:1].ratings_of(0).tolist() == [7, 7]


@pytest.mark.parametrize("step", [1, -1])
def test_a_folder_of_format_1_merges_with_a_new_one_on_the_same_ratings(tmp_path, clips, step):
    old = shutil.copytree(ROOT / "tests/formats/1-uneven-raters", tmp_path / "old")
    edit_table(clips, uneven)
    new = study(tmp_path / "new", clips, [Own], seeds=1, first_seed=1)
    merged = lubench.merge([old, tmp_path / "new"][::step], tmp_path / "merged", quiet=True)
    # The method ignores its seed.
    for seed in (0, 1):
        np.testing.assert_allclose(merged[merged["seed"] == seed]["value"], new["value"], atol=1e-6)

    edit_table(clips, lambda t: t.assign(valence=t["valence"] + 0.1 * (t["rater"] == "a0r0")))
    study(tmp_path / "other", clips, [Own], seeds=1, first_seed=1)
    with pytest.raises(UserError, match="the ratings or the protocol"):
        lubench.merge([old, tmp_path / "other"][::step], tmp_path / "refused", quiet=True)


def test_equal_ratings_by_other_raters_do_not_merge(tmp_path, clips):
    study(tmp_path / "a", clips, ["constant"], seeds=1)
    edit_table(clips, lambda t: t.replace({"rater": {"r3": "zoe"}}))
    study(tmp_path / "b", clips, ["constant"], seeds=1, first_seed=1)
    with pytest.raises(UserError, match="the ratings or the protocol"):
        lubench.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "merged", quiet=True)


TEN_HERTZ = """
from lubench.datasets.table import Table

class TenHertz(Table):
    name = "ten-hertz"

    def load(self, path):
        self.frame_rate = 10
        return super().load(path)
"""


def test_the_frame_rate_is_stored_and_places_the_times_of_imported_predictions(tmp_path, traces):
    (plugin := tmp_path / "plugin.py").write_text(TEN_HERTZ)
    out, data = tmp_path / "out", {"ten-hertz": traces}
    lubench.run("demo", data=data, out=out, methods=["constant"], seeds=1, plugins=[plugin], quiet=True)
    assert stored_labels(out)[1]["frame_rate"] == 10
    means = pd.read_csv(traces).query("partition == 'test'").groupby(["file", "time"])["arousal"].mean()
    predicted = means + np.random.default_rng(0).normal(0, 0.1, len(means))
    predicted.rename("arousal_mean").to_csv(tmp_path / "other.csv")
    scores = lubench.score(tmp_path / "other.csv", out, method="other", quiet=True)
    assert scores.query("method == 'other'")["value"].item() == pytest.approx(ccc(means, predicted), abs=1e-5)


def test_the_extremes_of_many_recordings_are_each_ones_own(monkeypatch):
    monkeypatch.setattr("lubench.base.parallel.BATCH_RATINGS", 7)
    rng = np.random.default_rng(0)
    given = [rng.choice([np.nan, *range(5)], rng.integers(3, size=2)).astype(np.float32) for _ in range(99)]
    present = [[value for value in own.flat if not np.isnan(value)] or [np.nan] for own in given]
    np.testing.assert_array_equal(extremes(given), [(min(own), max(own)) for own in present])


def test_labels_that_differ_in_any_way_are_cached_apart():
    speech = Speech.from_samples(np.zeros(9))

    def name(*clips):
        recordings = [
            Recording(str(at), "s", None, speech, {target: Ratings(values, raters=raters)})
            for at, (target, values, raters) in enumerate([("a", [0], "x"), ("b", [0], "y"), *clips])
        ]
        return Partition.prepare(Corpus(recordings, True), recordings, 0.1, False).arrays[0].name

    last = "a", [3], "x"
    variants = [
        [("a", [1, 2], "xy"), last],
        [("a", [2, 1], "xy"), last],
        [("b", [1, 2], "xy"), last],
        [("a", [1, 2], "yx"), last],
        [("a", [1, 2], None), last],
        [("a", [1], "x"), ("a", [2, 3], "yx")],
    ]
    assert len({name(*each) for each in variants}) == len(variants)
    assert name(*variants[0]) == name(*variants[0])

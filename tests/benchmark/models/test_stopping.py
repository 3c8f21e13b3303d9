import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import Loudness, entries, predictions, run
from lubench import EarlyStopping, RunsFailed
from lubench.models.stopping import Validation, is_still_falling
from lubench.storage.store import Store


class Counter:
    epoch = 0

    def state(self):
        return {"epoch": np.array([self.epoch])}

    def restore(self, state):
        self.epoch = int(state["epoch"][0])


def follow(losses, patience, restart_at=None):
    """Train through rows of losses. Returns the epochs that ran, the one that was kept, and how it ended."""
    model, ended = Counter(), []
    validation = Validation(patience, lambda m: (list(losses[m.epoch - 1]), {}), lambda *a: ended.append(a))
    stopping = EarlyStopping(model, model, validation, lambda *_: None)
    for model.epoch in range(1, len(losses) + 1):
        if model.epoch == restart_at:
            state, stopping = stopping.state(), EarlyStopping(model, model, validation, lambda *_: None)
            stopping.restore(state)
        stopping.end_epoch(model.epoch, len(losses))
        if stopping.is_over:
            break
    stopping.restore_best()
    ((epochs, best, early),) = ended
    assert best == model.epoch
    return epochs, best, early


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30), st.integers(1, 5), st.integers(1, 30))
def test_one_loss_stops_as_the_textbook_rule_does_also_after_a_restart(losses, patience, restart_at):
    best, waited = 0, 0
    for index, loss in enumerate(losses):
        best, waited = (index, 0) if loss < losses[best] or not index else (best, waited + 1)
        if waited == patience:
            break
    assert follow([[each] for each in losses], patience, restart_at) == (
        index + 1,
        best + 1,
        waited == patience,
    )


def test_an_epoch_whose_score_is_not_a_number_is_the_worst():
    assert follow([[np.nan], [0.5], [0.4], [np.nan], [0.6], [0.1]], patience=2) == (5, 3, True)
    assert follow([[0.5, np.nan], [0.6, 0.3], [0.6, 0.2], [0.6, 0.2]], patience=1) == (4, 1, True)


def test_a_watched_score_that_creeps_up_keeps_training_going():
    chooser = [0.5, 0.4, *[0.45] * 18, 0.3, *[0.35] * 30]
    assert follow([[each] for each in chooser], patience=5) == (7, 2, True)
    slow = -0.004 * np.minimum(np.arange(len(chooser)), 20)
    assert follow(list(zip(chooser, slow, strict=True)), patience=5) == (26, 21, True)


@pytest.mark.parametrize("corpus", ["clips", "traces"])
def test_the_scored_model_is_the_one_of_the_best_validation_epoch(request, tmp_path, corpus):
    table, out = request.getfixturevalue(corpus), tmp_path / "out"
    settings = {"schedule": "constant", "learning_rate": 0.03, "average_epochs": 2}
    run(table, out, ["t-lu"], patience=2, epochs=60, **settings)
    folder = entries(out)[0]["run"]
    (loop,) = Store(out).read_json(f"{folder}/run.json")["stopping"]
    curves = pd.read_csv(out / folder / "curves.csv", index_col="epoch")
    assert loop["stopped_early"]
    assert loop["best_epoch"] < loop["trained_epochs"] == len(curves) < 60
    assert curves.filter(like="crps").mean(axis=1).idxmin() == loop["best_epoch"]
    run(table, tmp_path / "fixed", ["t-lu"], epochs=loop["best_epoch"], **settings)
    np.testing.assert_equal(predictions(out), predictions(tmp_path / "fixed"))
    text = (out / "leaderboard.md").read_text()
    assert "the epoch with the best crps" in text
    assert "Still improving" not in text


def test_every_member_of_an_ensemble_stops_early(clips, tmp_path):
    out = tmp_path / "out"
    run(clips, out, ["ensemble:e2e"], members=2, patience=1, epochs=50, learning_rate=0.03)
    record = json.loads((out / entries(out)[0]["run"] / "run.json").read_text())
    assert [loop["stopped_early"] for loop in record["stopping"]] == [True, True]
    assert record["epochs"] == sum(loop["trained_epochs"] for loop in record["stopping"])


class Overshooting(Loudness):
    """Each epoch widens its spread, which at first is too narrow."""

    name = "overshooting"
    noise, widening = 0.0, 0.1
    epochs: int = 40

    def fit(self, train):
        super().fit(train)
        stopping = train.early_stopping(self)
        for epoch in range(1, self.epochs + 1):
            self.spread = self.spread * 1.5
            stopping.end_epoch(epoch, self.epochs, loss=1.0)
            if stopping.is_over:
                break
        stopping.restore_best()


def test_a_plugins_own_loop_stops_early_and_without_a_patience_runs_to_its_end(clips, tmp_path):
    stopped = run(clips, tmp_path / "a", [Overshooting], epochs=40, patience=3).query("metric == 'crps'")
    whole = run(clips, tmp_path / "b", [Overshooting], epochs=40).query("metric == 'crps'")
    assert stopped.value.max() < 0.3 < 100 < whole.value.min()


class Counting(Overshooting):
    name = "counting"

    def fit(self, train):
        self.count = 0
        super().fit(train)


def test_a_loop_whose_weights_cannot_be_kept_is_told_what_to_change(clips, tmp_path):
    with pytest.raises(RunsFailed, match="Keep only numeric NumPy arrays"):
        run(clips, tmp_path / "out", [Counting], patience=1)


class Interrupted(Overshooting):
    """Its first attempt fails after a checkpoint that lies past the best epoch."""

    name = "interrupted"
    saves_stopping: bool = True

    def fit(self, train):
        Loudness.fit(self, train)
        checkpoint, stopping = train.checkpoint(), train.early_stopping(self)
        saved, first = checkpoint.load(), 1
        if saved:
            self.spread, first = saved.pop("spread"), 13
            stopping.restore(saved)
        for epoch in range(first, self.epochs + 1):
            self.spread = self.spread * 1.5
            stopping.end_epoch(epoch, self.epochs, loss=1.0)
            if epoch == 12:
                checkpoint.save({"spread": self.spread} | (stopping.state() if self.saves_stopping else {}))
                raise OSError("interrupted")
        stopping.restore_best()


def test_a_plugins_resumed_loop_keeps_its_best_epoch_or_fails(clips, tmp_path):
    def resumed(out, **settings):
        with pytest.raises(RunsFailed, match="OSError"):
            run(clips, out, [Interrupted], epochs=14, patience=20, **settings)
        return run(clips, out, [Interrupted], epochs=14, patience=20, **settings)

    assert resumed(tmp_path / "a").query("metric == 'crps'").value.max() < 0.3
    with pytest.raises(RunsFailed, match=r"Save `stopping.state\(\)`"):
        resumed(tmp_path / "b", saves_stopping=False)


def test_a_loss_is_still_falling_until_it_has_levelled_off():
    epochs = np.arange(40)
    assert is_still_falling(np.exp(-epochs / 20) - 5)
    assert not is_still_falling(np.exp(-epochs / 3) - 5)
    assert not is_still_falling(np.ones(40))

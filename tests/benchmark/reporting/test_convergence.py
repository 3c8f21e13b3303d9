import numpy as np
import pytest

from helpers import Loudness, run, study
from lubench import Prediction


class Learning(Loudness):
    """Its slope approaches the right one by a share `rate` in each epoch, as its loss approaches 0."""

    name = "learning"
    noise = 0.0
    epochs: int = 12
    rate: float = 0.1

    def fit(self, train):
        super().fit(train)
        right, stopping = self.weights, train.early_stopping(self)
        for epoch in range(1, self.epochs + 1):
            left = (1 - self.rate) ** epoch
            self.weights = right * (1 - left)
            stopping.end_epoch(epoch, self.epochs, loss=left)
            if stopping.is_over:
                break
        stopping.restore_best()

    def predict(self, speech):
        return Prediction(super().predict(speech).mean)


class Stalling(Learning):
    name = "stalling"
    rate = 0.9

    def fit(self, train):
        super().fit(train)
        self.weights = self.weights * np.float64(self.setup.seed != 1)


def flags(out, symbol):
    """The methods whose rows have the symbol, and the note that explains it."""
    lines = (out / "leaderboard.md").read_text().splitlines()
    cells = [line.split("|")[1].split() for line in lines if line.startswith("|")]
    notes = [line for line in lines if symbol in line and not line.startswith("|")]
    return {cell[0] for cell in cells if symbol in "".join(cell)}, "".join(notes[:1])


@pytest.mark.parametrize(
    ("method", "settings", "detail"),
    [
        ("learning", {}, "ccc_mean"),
        ("learning", {"folds": 3}, "training loss"),
        ("ensemble:learning", {"members": 2}, "training loss"),
        ("learning", {"patience": 1, "epochs": 2}, "2 of 2 fits reached the most epochs"),
    ],
)
def test_a_method_that_was_still_improving_is_flagged(clips, tmp_path, method, settings, detail):
    def leaderboard(out, **more):
        run(clips, out, ["constant", method], seeds=2, plugins=[Learning], **{"epochs": 12} | settings | more)
        return flags(out, "‡")

    flagged, note = leaderboard(tmp_path / "slow")
    assert flagged == {method}
    assert f"{method} ({detail})" in note
    assert leaderboard(tmp_path / "fast", rate=0.9, epochs=40) == (set(), "")


def test_a_constant_spread_and_a_seed_that_learnt_nothing_are_flagged(clips, tmp_path):
    study(tmp_path / "out", clips, ["constant", Loudness, Stalling, Learning], seeds=3)
    flagged, note = flags(tmp_path / "out", "§")
    assert flagged == {"loudness", "stalling"}
    assert "loudness (ccc_std)" in note
    assert "stalling (ccc_mean of arousal with seed 1 and valence with seed 1)" in note


def test_a_kl_above_the_constants_is_flagged(clips, tmp_path):
    study(tmp_path / "out", clips, widening=0.05)
    assert "loudness (ccc_std, kl_gaussian)" in flags(tmp_path / "out", "§")[1]


class Unheeding(Loudness):
    name = "unheeding"
    epochs: int = 3

    def fit(self, train):
        super().fit(train)
        for epoch in range(1, self.epochs + 1):
            train.end_epoch(epoch, self.epochs, loss=1.0)


def test_the_tables_name_a_method_that_ignores_the_patience(clips, tmp_path):
    def leaderboard(out, **settings):
        run(clips, out, ["constant", Learning, Unheeding], epochs=3, **settings)
        return (out / "leaderboard.md").read_text()

    assert "That rule does not hold for unheeding, whose" in leaderboard(tmp_path / "a", patience=2)
    assert "That rule" not in leaderboard(tmp_path / "b")

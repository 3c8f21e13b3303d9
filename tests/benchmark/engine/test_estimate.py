import time

import numpy as np
import pytest

from helpers import command, run, trained, write_table
from lubench import Method, Prediction
from lubench.engine.progress_tracker import makespan


class Clocked(Method):
    """Takes 0.01 s for each frame and epoch, and none to predict, on the test's own clock."""

    name = "clocked"
    epochs: int = 1

    def fit(self, train):
        for epoch in range(self.epochs):
            time.sleep(0.01 * sum(example.speech.frames for example in train.examples))
            train.end_epoch(epoch + 1, self.epochs)

    def predict(self, speech):
        return Prediction(np.zeros((self.rows(speech), 2)))


def test_a_dry_run_lists_the_runs_and_writes_nothing(tmp_path, clips, capsys):
    out = tmp_path / "out"
    assert set(run(clips, out, ["mu"], dry_run=True)["status"]) == {"new"}
    assert not out.exists()
    run(clips, out, ["mu"], report="dev")
    times = trained(out)
    for report, first in (("dev", "finished"), ("test", "trained")):
        table = run(clips, out, ["mu"], seeds=2, dry_run=True, report=report)
        assert list(table["status"]) == [first, "new"]
        assert list(table["seconds"] > 0) == [first != "finished", True]
    assert trained(out) == times

    two = write_table(tmp_path / "two", True, raters=2)
    arguments = "run", "demo", "--data", f"table={two}", "--methods", "constant,t-lu", "--dry-run"
    status, listing, _ = command(capsys, *arguments, "--out", out)
    assert (status, listing.count("declines"), listing.count(" new")) == (0, 3, 3)
    assert "6 runs, 0 already finished" in listing
    assert "Estimated time: 0:00:" in listing


def test_the_estimate_scales_a_trial_to_the_corpus_and_the_epochs(tmp_path, traces, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "sleep", lambda seconds: now.append(now[-1] + seconds))
    monkeypatch.setattr(time, "perf_counter", lambda: now[-1])
    monkeypatch.setattr("lubench.tasks.dimensional.staging._TIMING_SECONDS", 0.8)
    table = run(traces, tmp_path / "out", [Clocked], dry_run=True, epochs=1000)
    frames = sum(np.ceil(25 * (1 + number / 20)) for number in range(6))
    assert table["seconds"].item() == pytest.approx(1000 * 0.01 * frames)
    assert now[-1] < 2


def test_work_is_shared_among_the_jobs_in_order():
    assert [makespan([4, 1, 1, 3], jobs) for jobs in (1, 2, 9)] == [9, 5, 4]


def test_an_epoch_that_repeats_the_sample_is_not_taken_to_repeat_the_corpus(tmp_path, traces, monkeypatch):
    """The clock counts steps of one sequence each. The corpus has six sequences, and the sample two."""
    from types import SimpleNamespace

    from lubench.methods.neural import Trainer
    from lubench.tasks.dimensional.staging import RatedData

    steps, descend = [], Trainer._descend
    monkeypatch.setattr(Trainer, "_descend", lambda *given: steps.append(descend(*given)))
    monkeypatch.setattr("lubench.engine.estimate.time", SimpleNamespace(perf_counter=lambda: len(steps)))
    monkeypatch.setattr(RatedData, "timing_sample", lambda self: (self.train.examples()[2:4], 0))
    table = run(traces, tmp_path, ["e2e"], dry_run=True, epochs=10, batch_size=1, min_epoch_steps=6)
    assert table["seconds"].item() == pytest.approx(10 * 6, rel=0.05)

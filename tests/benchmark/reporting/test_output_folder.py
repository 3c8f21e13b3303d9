"""No command loses a user's file, or leaves two reports side by side."""

import json
import os
import re
import shutil
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import lubench
from helpers import ROOT, Loudness, command, study, trained
from lubench import UserError

NAMES = [
    *(
        "scores.csv",
        "summary.csv",
        "report.tex",
        "report.html",
        "leaderboard.md",
        "transfer.csv",
        "plan.json",
    ),
    *("tables/time.tex", "tables/leaderboard-table-test.tex", "figures/scores-table-test.pdf", "figures"),
    *("mlflow.db", "runs/events.log", "labels/ratings.csv", "slurm/jobs.json", ".lock"),
]
UNRELATED = [
    *("notes.txt", "report.pdf", "figures/mine.png", "figures/scores.png", "tables/mine.tex", "slurm/job.sh"),
    "tables/leaderboard-table-test-edited.tex",
]


@pytest.fixture(autouse=True)
def _quick_figures(monkeypatch):
    def illustrated(results, document, *_):
        text = repr([table.notes for table in document.tables[:1]] + document.methods)
        return dict.fromkeys(["figures/scores-table-test.png", "report.tex", "report.html"], text)

    monkeypatch.setattr("lubench.reporting.build._illustrated", illustrated)


def save(path, text="my work"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def outside_predictions(clips):
    files = pd.read_csv(clips).query("partition == 'test'")["file"].unique()
    table = pd.DataFrame(
        {"file": files, "arousal_mean": [0.1, 0.2, 0.3, 0.4], "valence_mean": [0.3, 0, 0.1, 0]}
    )
    table.to_csv(clips.with_name("outside.csv"), index=False)
    return clips.with_name("outside.csv")


def test_a_users_file_under_one_of_our_names_is_refused_untouched(tmp_path, clips):
    study(tmp_path / "source", clips, seeds=1)
    for number, name in enumerate(NAMES):
        out = tmp_path / str(number)
        save(out / name)
        before, message = contents(out), re.escape(f"{out / name}: lubench did not write it")
        with pytest.raises(UserError, match=message):
            study(out, clips, seeds=1)
        with pytest.raises(UserError, match=message):
            lubench.merge([tmp_path / "source"], out)
        assert contents(out) == before


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_the_ratings_are_not_overwritten(clips, capsys, options):
    table = clips.rename(clips.with_name("scores.csv"))
    before = contents(table.parent)
    arguments = "demo", "--methods", "constant", "--data", f"table={table}", "--out", table.parent
    status, _, errors = command(capsys, "run", *arguments, *options)
    assert (status, f"{table}: the results would overwrite this input" in errors) == (2, True)
    assert contents(table.parent) == before


def test_unrelated_files_stay_and_block_nothing(tmp_path, clips):
    for name in UNRELATED:
        save(tmp_path / "out" / name)
        save(tmp_path / "merged" / name)
    study(tmp_path / "out", clips, figures=True)
    study(tmp_path / "out", clips, seeds=1)
    lubench.score(outside_predictions(clips), tmp_path / "out", quiet=True)
    lubench.merge([tmp_path / "out"], tmp_path / "merged", quiet=True)
    assert {(tmp_path / out / name).read_text() for out in ("out", "merged") for name in UNRELATED} == {
        "my work"
    }
    assert not list(tmp_path.glob("*/previous-report-*"))


@pytest.mark.parametrize("name", ["summary.csv", "tables/time.tex", "report.tex", "figures/time.pdf"])
def test_a_file_that_is_edited_or_saved_later_is_refused(tmp_path, clips, name):
    out = tmp_path / "out"
    study(out, clips, seeds=1)
    save(out / name)
    before = contents(out)
    for action in (
        lambda: study(out, clips),
        lambda: lubench.report(out),
        lambda: lubench.score(outside_predictions(clips), out),
    ):
        with pytest.raises(UserError, match=re.escape(str(out / name))):
            action()
    assert contents(out) == before
    (out / name).unlink()
    assert set(study(out, clips)["seed"]) == {0, 1}


def test_a_file_that_is_saved_during_training_is_moved_aside(tmp_path, clips, caplog):
    class Saving(Loudness):
        name = "saving"

        def fit(self, train):
            super().fit(train)
            save(clips.parents[1] / "out/summary.csv")

    study(tmp_path / "out", clips, [Saving], seeds=1)
    (kept,) = tmp_path.glob("out/previous-report-*/summary.csv")
    assert (kept.read_text(), str(kept.parent) in caplog.text) == ("my work", True)


@pytest.mark.parametrize("listed", [False, True])
def test_a_report_without_hashes_is_moved_aside_once(tmp_path, clips, listed):
    out = shutil.copytree(ROOT / "tests/formats/1", tmp_path / "out")
    save(out / "summary.csv")
    save(out / "tables/leaderboard-table-test.tex")
    if listed:
        names = [
            name
            for name in contents(out)
            if name.endswith((".md", ".tex")) or re.fullmatch(r"\w+\.csv", name)
        ]
        save(out / ".report.json", json.dumps({"format": 1, "key": "", "files": names}))
    save(out / "tables/mine.tex")
    with pytest.raises(UserError, match="would overwrite this input"):
        lubench.score(out / "summary.csv", out)
    study(out, clips, report="dev")
    lubench.report(out, quiet=True)
    (kept,) = out.glob("previous-report-*")
    assert (kept / "summary.csv").read_text() == (out / "tables/mine.tex").read_text() == "my work"
    assert not (out / "tables/leaderboard-table-test.tex").exists()


def test_a_first_run_that_ended_before_its_plan_goes_on(tmp_path, clips):
    out = tmp_path / "out"
    study(out, clips)
    for path in [*out.glob("*.*"), *out.glob("tables/*")]:
        path.unlink()
    save(out / "mlflow.db", "")
    before = trained(out)
    study(out, clips)
    assert (trained(out), (out / "summary.csv").exists()) == (before, True)


class Killed(BaseException):
    pass


def dies(action, out, survived):
    """Do `action` until it has changed `out` `survived` times. After that, no change succeeds."""
    changes = count()

    def mortal(function):
        def call(*paths, **options):
            changes_out = str(paths[-1]).startswith(str(out)) and Path(paths[0]).exists()
            if changes_out and next(changes) >= survived:
                raise Killed
            return function(*paths, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        try:
            action(out)
        except Killed:
            return True
    return False


def report_of(out):
    ours = re.compile(r"(tables/|figures/)?[\w-]+\.\w+")
    return {(name, content) for name, content in contents(out).items() if ours.fullmatch(name)}


@pytest.mark.parametrize("kind", ["run", "report", "score", "merge"])
def test_a_kill_at_any_write_leaves_the_files_of_one_report(tmp_path, clips, kind):
    start, outside = tmp_path / "start", outside_predictions(clips)
    study(start, clips, figures=True)
    action = {
        "run": lambda out: study(out, clips, [Loudness], seeds=1),
        "report": lambda out: lubench.report(out, over="speakers", quiet=True),
        "score": lambda out: lubench.score(outside, out, quiet=True),
        "merge": lambda out: lubench.merge([start], out, quiet=True),
    }[kind]

    def fresh(name):
        return tmp_path / name if kind == "merge" else shutil.copytree(start, tmp_path / name)

    action(end := fresh("end"))
    for survived in count():
        if not dies(action, out := fresh(f"killed{survived}"), survived):
            break
        assert report_of(out) <= report_of(start) or report_of(out) <= report_of(end), survived
        if kind == "merge" and (out / "plan.json").exists():
            lubench.report(out, quiet=True)
        else:
            action(out)
        assert report_of(out) == report_of(end), survived
        assert not list(out.glob("previous-report-*"))
    assert survived > 10

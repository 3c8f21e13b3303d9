import json
import shutil
import socket
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mlflow import MlflowClient

from helpers import Loudness, edit_table, run
from lubench import RunsFailed
from lubench.engine.tracking import Tracker
from lubench.storage.store import Store
from lubench.tasks.task import find_task

pytestmark = pytest.mark.mlflow


def logged(client):
    runs = client.search_runs([client.get_experiment_by_name("lubench/demo").experiment_id])
    return sorted(runs, key=lambda each: each.info.run_name)


def test_mlflow_mirrors_runs_once(tmp_path, clips):
    out = tmp_path / "résultats 100% #1"
    run(clips, out, ["mtl-pu"], report="dev")
    edit_table(clips, lambda t: t.assign(arousal=t["arousal"] + 0.1 * (t["partition"] == "test")))
    for _ in range(2):
        scores = run(clips, out, ["mtl-pu"], report=["dev", "test"])
    assert (out / "mlflow.db").exists()
    assert set(tmp_path.iterdir()) == {out, clips.parent}

    client = Tracker(Store(out), "demo", find_task("dimensional")).client
    *tables, only = logged(client)
    assert (only.info.run_name, only.info.status) == ("mtl-pu on table, seed 0", "FINISHED")
    assert (
        only.data.params.items() >= {"epochs": "2", "seed": "0", "method": "mtl-pu", "threads": "1"}.items()
    )
    for row in scores.itertuples():
        assert only.data.metrics[f"{row.partition}/{row.target}/{row.metric}"] == pytest.approx(row.value)
    for curve in ("curve/loss", "curve/dev/arousal/kl_gaussian"):
        assert [point.step for point in client.get_metric_history(only.info.run_id, curve)] == [1, 2]
    artifacts = {file.path for file in client.list_artifacts(only.info.run_id)}
    assert artifacts == {"curves.csv", "predictions", "readout.json", "run.json", "weights.safetensors"}
    assert len(tables) == 2
    assert "leaderboard.md" in {file.path for file in client.list_artifacts(tables[0].info.run_id)}


def test_a_broken_store_loses_nothing_and_a_good_one_catches_up(tmp_path, clips, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://user:secret@store")
    with pytest.raises(RunsFailed, match="results are stored") as error:
        run(clips, tmp_path / "out", ["constant"])
    assert "secret" not in str(error.value)
    assert (tmp_path / "out/scores.csv").exists()

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/elsewhere.db")
    with pytest.raises(RunsFailed, match="stl on table, seed 0 failed"):
        run(clips, tmp_path / "out", ["constant", "stl"], learning_rate=1e30, epochs=3)
    assert [each.info.status for each in logged(MlflowClient())] == ["FINISHED", "FINISHED", "FAILED"]
    assert not (tmp_path / "out/mlflow.db").exists()


def test_a_question_mark_in_the_folder_and_the_training_time_reach_mlflow(tmp_path, clips):
    out = tmp_path / "better?"
    run(clips, out, ["mu"])
    assert (out / "mlflow.db").exists()
    _, only = logged(Tracker(Store(out), "demo", find_task("dimensional")).client)
    seconds = json.loads(next(out.glob("runs/*/*/run.json")).read_text())["training_seconds"]
    assert only.info.end_time - only.info.start_time >= 1000 * seconds - 1


def test_an_unreachable_server_is_named_and_loses_nothing(tmp_path, clips, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(RunsFailed, match=f"MLflow at {uri}.*results are stored") as error:
            run(clips, tmp_path / "out", ["mu"], seeds=2)
    assert set(error.value.scores["seed"]) == {0, 1}


def test_logging_that_is_cut_short_leaves_no_duplicate_or_open_run(tmp_path, clips, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = tmp_path / "out"
    out.mkdir()
    (out / ".mlflow-unfinished").touch()
    (out / "mlflow.db").write_text("half a database")
    (out / "mlflow.db.bak").touch()
    for method in ("stl", "mu"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(Tracker, "_close", interrupt)
            run(clips, out, [method])
    run(clips, out, ["mu"])
    client = Tracker(Store(out), "demo", find_task("dimensional")).client
    tables, mu, stl = logged(client)
    assert [each.info.status for each in (tables, mu, stl)] == ["FINISHED", "FINISHED", "KILLED"]
    assert [point.step for point in client.get_metric_history(mu.info.run_id, "curve/loss")] == [1, 2]

    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "client", property(interrupt))
        run(clips, out, ["mu"])
    client.delete_run(mu.info.run_id)
    run(clips, out, ["mu"])
    assert len(logged(client)) == 3
    assert (out / "mlflow.db.bak").exists()


def own_client(out):
    return MlflowClient(f"sqlite:///{out}/mlflow.db")


def test_a_later_database_needs_no_migration_and_holds_nothing_of_the_first(tmp_path, monkeypatch):
    def contents(name):
        (out := tmp_path / name).mkdir()
        monkeypatch.chdir(out)
        client = Tracker(Store(out), "demo", find_task("dimensional")).client
        assert [each.name for each in client.search_experiments()] == ["Default"]
        with closing(sqlite3.connect(out / "mlflow.db")) as connection:
            return list(connection.iterdump())

    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    first = contents("first")
    monkeypatch.setattr("alembic.command.upgrade", None)
    second = contents("second")
    assert sorted(each.partition("VALUES")[0] for each in second) == sorted(
        each.partition("VALUES")[0] for each in first
    )
    assert str(tmp_path / "first") in "".join(first)
    assert str(tmp_path / "first") not in "".join(second)


def test_a_deleted_experiment_is_restored_without_duplicates(tmp_path, clips):
    run(clips, out := tmp_path / "out", ["constant"])
    client = own_client(out)
    for each in logged(client):
        client.delete_run(each.info.run_id)
    run(clips, out, ["constant"])
    client.delete_experiment(logged(client)[0].info.experiment_id)
    run(clips, out, ["constant"])
    assert [each.info.run_name for each in logged(client)] == ["constant on table, seed 0", "leaderboard"]


def test_the_environment_names_the_experiment(tmp_path, clips, monkeypatch):
    run(clips, out := tmp_path / "out", ["constant"])
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/me/emotion")
    run(clips, out, ["constant"])
    client = own_client(out)
    assert len(client.search_runs([client.get_experiment_by_name("/Users/me/emotion").experiment_id])) == 2

    experiment = client.create_experiment("by id", (tmp_path / "artifacts").as_uri())
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    run(clips, out, ["constant"])
    assert len(client.search_runs([experiment])) == 2


def test_a_moved_or_copied_folder_keeps_its_artifacts_to_itself(tmp_path, clips):
    run(clips, first := tmp_path / "first", ["constant"])
    moved = first.rename(tmp_path / "moved é")
    run(clips, moved, ["constant"])
    assert all(each.info.artifact_uri.startswith(moved.as_uri()) for each in logged(own_client(moved)))
    copy, before = shutil.copytree(moved, tmp_path / "copy"), set(moved.rglob("*"))
    run(clips, copy, ["constant"], seeds=2)
    assert (first.exists(), set(moved.rglob("*"))) == (False, before)
    shutil.rmtree(moved)
    client = own_client(copy)
    assert [bool(client.list_artifacts(each.info.run_id)) for each in logged(client)] == [True] * 4


def test_a_retrained_run_is_mirrored_again(tmp_path, clips):
    class Unseeded(Loudness):
        name = "unseeded"

        def fit(self, train):
            super().fit(train)
            self.weights[1] += np.random.default_rng().normal(size=2)

    out, found = tmp_path / "out", []
    for _ in range(2):
        shutil.rmtree(out / "runs", ignore_errors=True)
        scores = run(clips, out, [Unseeded]).query("target == 'arousal' and metric == 'kl_gaussian'")
        *_, only = mirrored = logged(own_client(out))
        assert len(mirrored) == 2
        found.append(only.data.metrics["test/arousal/kl_gaussian"])
        assert found[-1] == pytest.approx(scores["value"].item())
    assert found[0] != found[1]

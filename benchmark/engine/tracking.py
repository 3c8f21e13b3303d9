"""Mirroring stored runs to MLflow. The output folder is the record; nothing is read back from here."""

import json
import logging
import os
import platform
import re
import shlex
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from ..base.cache import read_bytes, write_bytes
from ..base.files import digest, slug
from ..reporting.results import Scorer
from ..storage.plan_record import Entry, Trial, spelled
from ..storage.store import Store
from ..tasks.task import Task

# Opens MLflow's page on the training runs, not on its views for language models.
_KIND = {"mlflow.experimentKind": "custom_model_development"}
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_TABLES = (
    "plan.json",
    "scores.csv",
    "speaker_scores.csv",
    "significance.csv",
    "summary.csv",
    "trials.csv",
    "transfer.csv",
    "joint_scores.csv",
    "joint_tests.csv",
    "leaderboard.md",
    "leaderboard.tex",
    "report.html",
)
_RECEIPT = ".mlflow.json"
_TRAINING = "lubench.training"


class Tracker:
    """One MLflow run per lubench run, and one for the tables. Repeating a plan adds no duplicates.

    MLflow's errors never stop the work: the first is kept in `error`, and a later command catches up.
    """

    def __init__(self, store: Store, name: str, task: Task, warn: Callable[[str], None] = print) -> None:
        self.task = task
        self.store, self.warn, self.error = store, warn, ""
        self.name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or f"lubench/{name}"
        self._server, self._database = (
            os.environ.get("MLFLOW_TRACKING_URI"),
            store.root.resolve() / "mlflow.db",
        )
        self._artifacts = self._database.with_name("mlartifacts").as_uri()
        escaped = re.sub(r"\?|%(?=[0-9a-fA-F]{2})", lambda match: quote(match[0]), self._database.as_posix())
        self._address = self._server or f"sqlite:///{escaped}"
        self._secrets = re.findall(r"://([^/]*@)", self._server or "")
        self.uri = self._redact(self._address)
        self._folder = digest(platform.node(), str(self._database))

    @cached_property
    def client(self) -> Any:
        """Made when it is first needed, because that takes seconds."""
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from mlflow import VERSION, MlflowClient

        for logger in ("mlflow", "alembic"):
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        if self._server:
            return MlflowClient(self._address)
        # MLflow cannot open a database whose creation was cut short.
        unfinished = self._database.with_name(".mlflow-unfinished")
        is_new = unfinished.exists() or not self._database.exists()
        # MLflow takes seconds to migrate a new database, so the tables of the first one are cached.
        name = f"mlflow/{digest(VERSION, sqlite3.sqlite_version)}"
        schema = read_bytes(name) if is_new else None
        if is_new:
            unfinished.touch()
            for suffix in ("", "-journal", "-wal", "-shm"):
                self.store.remove(f"mlflow.db{suffix}")
        if schema:
            with closing(sqlite3.connect(self._database)) as connection:
                connection.executescript(schema.decode())
        client = MlflowClient(self._address)
        client.search_experiments(max_results=1)
        unfinished.unlink(missing_ok=True)
        _relocate_artifacts(self._database, self._artifacts)
        if is_new and not schema:
            write_bytes(name, _schema_of(self._database).encode())
        return client

    @cached_property
    def experiment(self) -> str:
        """The experiment's id. A deleted one is restored, because it keeps its name from being used again."""
        # An id belongs to the store that the environment names, and not to a folder's own.
        given = os.environ.get("MLFLOW_EXPERIMENT_ID") if self._server else None
        found = self.client.get_experiment(given) if given else self.client.get_experiment_by_name(self.name)
        if not found:
            artifacts = None if self._server else self._artifacts
            return str(self.client.create_experiment(self.name, artifacts, _KIND))
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
            self.warn(f"Restored the deleted MLflow experiment {found.name}")
        return str(found.experiment_id)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.store, self.task)

    def hint(self) -> str:
        """How to see the runs in MLflow."""
        if self.error or not self.uri.startswith("sqlite:"):
            return "" if self.error else f"MLflow has them at {self.uri}"
        return f"To browse them: mlflow ui --backend-store-uri {shlex.quote(self.uri)}"

    def log_run(self, title: str, entries: Sequence[Entry]) -> None:
        """Mirror one run: its parameters, curves, files, and its scores on each entry's partition."""
        first = entries[0]
        if self.error or first.status == "declined":
            return
        with self._guard():
            tags = {"method": first.method, "corpus": first.train_corpus, "seed": str(first.seed)}
            tags |= {"condition": spelled(first.condition)} if first.condition else {}
            folder, record = self.store.root / first.run, f"{first.run}/run.json"
            parameters = _flatten(self.store.read_json(record)) if self.store.has(record) else {}
            seconds = float(parameters.pop("training_seconds", 0))
            training = self._files_key(record, f"{first.run}/weights.safetensors", f"{first.run}/curves.csv")
            predictions = self._files_key(*(entry.predictions for entry in entries))
            content = digest([vars(entry) for entry in entries], training, predictions)
            if parameters:
                tags[_TRAINING] = training
            if not (run_id := self._open(title, digest(title, first.run), content, tags, seconds)):
                return
            if parameters:
                self.client.set_tag(run_id, _TRAINING, training)
            self._log(run_id, parameters, self._metrics(folder, entries))
            self.client.set_tag(run_id, "reason", first.reason[:4000])
            self.client.log_artifacts(run_id, str(folder))
            self._close(run_id, first.status.upper(), content)

    def catch_up(self, runs: Mapping[str, Sequence[Entry]], trials: Sequence[Trial] = ()) -> None:
        """Mirror the tables and whichever `runs` are missing, and close what a killed command left open."""
        plan, scores = self.store.content_key("plan.json"), self.store.content_key("scores.csv")

        def receipt() -> dict[str, str]:
            status = self._database.stat()
            return {
                "mirrors": digest(plan, scores, self.name, self._folder, status.st_size, status.st_mtime_ns)
            }

        # An untouched database of our own need not be opened to know what it holds.
        own = not self._server and self._database.exists() and self.store.has(_RECEIPT)
        if own and self.store.read_json(_RECEIPT).items() >= receipt().items():
            return
        for title, entries in runs.items():
            self.log_run(title, entries)
        if self.error:
            return
        with self._guard():
            self._log_trials(trials)
            if run_id := self._open("leaderboard", plan, scores, {}):
                for name in filter(self.store.find, _TABLES):
                    self.client.log_artifact(run_id, str(self.store.root / name))
                self._close(run_id, "FINISHED", scores)
            left_open = self.client.search_runs([self.experiment], "attributes.status = 'RUNNING'")
            for found in filter(self._is_ours, left_open):
                self.client.set_terminated(found.info.run_id, "KILLED")
            if not self._server:
                self.store.write_json(_RECEIPT, receipt())

    def _log_trials(self, trials: Sequence[Trial]) -> None:
        """Mirror each trial's settings, its score and whether it was chosen. Its files stay in the folder."""
        for trial in trials:
            title = str(trial)
            tags = {"method": trial.method, "corpus": trial.train_corpus, "trial": str(trial.trial)}
            content = digest(vars(trial))
            if run_id := self._open(title, digest(title, trial.run), content, tags, trial.seconds):
                scores = [] if trial.value is None else [(f"validation/{trial.metric}", trial.value, 0)]
                self._log(run_id, _flatten(trial.settings, "settings."), scores)
                self.client.set_tag(run_id, "chosen", json.dumps(trial.chosen))
                self._close(run_id, "FINISHED", content)

    def _open(
        self, title: str, identity: str, content: str, tags: dict[str, str], seconds: float = 0
    ) -> str | None:
        """The MLflow run for `identity`, made if need be; None if it already mirrors `content`."""
        found, training = None, tags.get(_TRAINING)
        for run in self.client.search_runs([self.experiment], f"tags.`lubench.id` = '{identity}'"):
            if found is None and run.data.tags.get(_TRAINING) in (None, training):
                found = run
            elif self._is_ours(run):
                # MLflow cannot replace parameters or curves, so a retrained run gets a new MLflow run.
                self.client.delete_run(run.info.run_id)
        if found is None:
            tags = tags | {"lubench.id": identity, "lubench.folder": self._folder}
            # Dated back, so that MLflow's duration is the training time.
            start = int((time.time() - seconds) * 1000)
            return str(self.client.create_run(self.experiment, start, tags, title).info.run_id)
        return None if found.data.tags.get("lubench.content") == content else str(found.info.run_id)

    def _is_ours(self, run: Any) -> bool:
        """Whether this folder made an MLflow run. In its own database, it may have had another path then."""
        folder = run.data.tags.get("lubench.folder")
        return bool(folder == self._folder if self._server else folder)

    def _files_key(self, *names: str) -> str:
        return digest([self.store.content_key(name) for name in names if (self.store.root / name).is_file()])

    def _close(self, run_id: str, status: str, content: str) -> None:
        self.client.set_terminated(run_id, status, self.client.get_run(run_id).info.end_time)
        self.client.set_tag(run_id, "lubench.content", content)

    def _metrics(self, folder: Path, entries: Sequence[Entry]) -> list[tuple[str, float, int]]:
        metrics = []
        if (folder / "curves.csv").exists():
            curves = pd.read_csv(folder / "curves.csv").melt("epoch").dropna()
            metrics += [(f"curve/{name}", value, int(epoch)) for epoch, name, value in curves.to_numpy()]
        for entry in entries:
            if entry.status == "finished":
                pooled = [row for row in self.scorer(entry) if row[0] is None]
                place = (
                    entry.partition if entry.matched else f"on {slug(entry.test_corpus)}/{entry.partition}"
                )
                metrics += [(f"{place}/{t}/{metric}", value, 0) for _, t, metric, value in pooled]
        return metrics

    def _log(self, run_id: str, parameters: dict[str, str], metrics: list[tuple[str, float, int]]) -> None:
        from mlflow.entities import Metric, Param

        # MLflow's parameters cannot change. It draws a curve twice unless both copies have one timestamp.
        found, now = self.client.get_run(run_id), int(time.time() * 1000)
        logged, start = found.data, found.info.start_time
        named = [(re.sub(r"[^\w./ -]", "_", name), value, step) for name, value, step in metrics]
        self.client.log_batch(
            run_id,
            [Metric(n, value, start if n.startswith("curve/") else now, step) for n, value, step in named],
            [Param(name, value) for name, value in parameters.items() if name not in logged.params],
        )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = self._redact(f"MLflow at {self.uri}: {error}")
            if not self._server and "DatabaseError" in self.error:
                self.error += ". If mlflow.db is damaged, move it away and a new one is made"
            self.warn(f"Warning: {self.error}. The work goes on without it.")

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "")
        return text


def _schema_of(database: Path) -> str:
    """SQL that makes a new database again, but for its default experiment, which holds a path."""
    with closing(sqlite3.connect(database)) as connection:
        statements = connection.iterdump()
        return "\n".join(each for each in statements if not each.startswith('INSERT INTO "experiments"'))


def _relocate_artifacts(database: Path, here: str) -> None:
    """Point a moved or copied database at its own artifacts. MLflow has no call to change these paths."""
    with closing(sqlite3.connect(database)) as connection, connection:
        elsewhere = connection.execute(
            "SELECT experiment_id FROM experiments "
            "WHERE artifact_location LIKE 'file:%/mlartifacts' AND artifact_location != ?",
            [here],
        )
        for (experiment,) in elsewhere.fetchall():
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [here, experiment]
            )
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?",
                [here, experiment],
            )


def _flatten(content: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in content.items():
        if isinstance(value, Mapping) and not prefix.endswith("settings."):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            name = f"{prefix}{key}".removeprefix("settings.").removeprefix("setup.")
            flat[name] = value if isinstance(value, str) else json.dumps(value)
    return flat

"""Mirroring stored runs to MLflow. The output folder is the record; nothing is read back from here."""

import json
import logging
import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from lubench.files import digest
from lubench.record import Entry
from lubench.results import TABLES, Scorer
from lubench.store import Store

# Opens MLflow's page on the training runs, not on its views for language models.
_KIND = {"mlflow.experimentKind": "custom_model_development"}


class Tracker:
    """One MLflow run per lubench run, and one for the tables. Repeating a plan adds no duplicates.

    MLflow's errors never stop the work: the first is kept in `error`, and a later command catches up.
    """

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.scorer, self.error = store, Scorer(store), ""
        configured = os.environ.get("MLFLOW_TRACKING_URI")
        database = (store.root / "mlflow.db").resolve().as_posix()
        uri = configured or "sqlite:///" + re.sub(r"\?|%(?=[0-9a-fA-F]{2})", lambda m: quote(m[0]), database)
        self._secrets = re.findall(r"://([^/]*@)", configured or "")
        self.uri = self._redact(uri)
        with self._guard():
            os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
            os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
            os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
            from mlflow import MlflowClient

            for logger in ("mlflow", "alembic"):
                logging.getLogger(logger).setLevel(logging.ERROR)
            self.client = MlflowClient(uri)
            artifacts = None if configured else (store.root / "mlartifacts").resolve().as_uri()
            found = self.client.get_experiment_by_name(f"lubench/{name}")
            self.experiment = (
                found.experiment_id
                if found
                else self.client.create_experiment(f"lubench/{name}", artifacts, _KIND)
            )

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
            folder, record = self.store.root / first.run, f"{first.run}/run.json"
            parameters = _flatten(self.store.read_json(record)) if self.store.has(record) else {}
            seconds = float(parameters.pop("training_seconds", 0))
            content = digest([vars(entry) for entry in entries])
            if not (run_id := self._open(title, digest(title, first.run), content, tags, seconds)):
                return
            self._log(run_id, parameters, self._metrics(folder, entries))
            self.client.set_tag(run_id, "reason", first.reason[:4000])
            self.client.log_artifacts(run_id, str(folder))
            self._close(run_id, first.status.upper(), content)

    def log_tables(self) -> None:
        """Mirror the folder's tables."""
        if self.error:
            return
        with self._guard():
            plan = digest(self.store.read_json("plan.json"))
            content = digest((self.store.root / "scores.csv").read_text(encoding="utf-8"))
            if run_id := self._open("leaderboard", plan, content, {}):
                for name in TABLES:
                    self.client.log_artifact(run_id, str(self.store.root / name))
                self._close(run_id, "FINISHED", content)

    def _open(
        self, title: str, identity: str, content: str, tags: dict[str, str], seconds: float = 0
    ) -> str | None:
        """The MLflow run for `identity`, made if need be; None if it already mirrors `content`."""
        found = self.client.search_runs([self.experiment], f"tags.`lubench.id` = '{identity}'", max_results=1)
        if not found:
            tags = tags | {"lubench.id": identity}
            # Dated back, so that MLflow's duration is the training time.
            start = int((time.time() - seconds) * 1000)
            return str(self.client.create_run(self.experiment, start, tags, title).info.run_id)
        return None if found[0].data.tags.get("lubench.content") == content else str(found[0].info.run_id)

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
                scores = self.scorer.pooled(entry)
                metrics += [(f"{entry.partition}/{t}/{metric}", v, 0) for (t, metric), v in scores.items()]
        return metrics

    def _log(self, run_id: str, parameters: dict[str, str], metrics: list[tuple[str, float, int]]) -> None:
        from mlflow.entities import Metric, Param

        # MLflow's parameters cannot change, and a curve that is logged twice is drawn twice.
        logged, now = self.client.get_run(run_id).data, int(time.time() * 1000)
        named = [(re.sub(r"[^\w./ -]", "_", name), value, step) for name, value, step in metrics]
        self.client.log_batch(
            run_id,
            [
                Metric(n, v, now, step)
                for n, v, step in named
                if not (n.startswith("curve/") and n in logged.metrics)
            ],
            [Param(name, value) for name, value in parameters.items() if name not in logged.params],
        )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = self._redact(f"MLflow at {self.uri}: {error}")

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "")
        return text


def _flatten(content: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in content.items():
        if isinstance(value, Mapping) and not prefix.endswith("settings."):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            name = f"{prefix}{key}".removeprefix("settings.").removeprefix("setup.")
            flat[name] = value if isinstance(value, str) else json.dumps(value)
    return flat

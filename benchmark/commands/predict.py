"""`lubench predict`: a stored run's model on new audio."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..base.errors import Declined, UserError, explain, unknown
from ..base.files import check_outputs, temporary_cache, write_atomically
from ..base.fingerprint import source_hash
from ..base.hardware import choose_devices, computing_with
from ..base.inputs import content_hash
from ..base.parallel import cores
from ..base.tables import csv_text
from ..base.validation import checked
from ..data.audio import Speech
from ..data.audio_files import read_whole
from ..data.feature_files import read_supplied
from ..data.findings import read_all
from ..features.drift import has_drifted
from ..features.pretrained import Pretrained
from ..models.component import ComponentSpec
from ..models.method import Method, Setup
from ..models.registry import load_registry
from ..storage.migrations.methods import method_settings
from ..storage.migrations.runs import restore_feature
from ..storage.plan_record import PlanRecord
from ..storage.store import Store
from ..tasks.task import find_task
from .arguments import Place

_warn = logging.getLogger("lubench").warning


def predict(
    run: Place,
    audio: Place | Sequence[Place],
    *,
    method: str | None = None,
    out: Place | None = None,
    plot: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[Place | type] = (),
    device: str = "cpu",
) -> pd.DataFrame:
    """A table of a stored model's predictions for each file.

    `run` is a run's folder, or an output folder with a `method`. `settings` can say where a pretrained
    encoder is now.
    """
    files = [Path(each).expanduser() for each in ([audio] if isinstance(audio, str | Path) else audio)]
    if not files:
        raise UserError("predict needs at least one audio file")
    outputs = {".csv": out, ".png .pdf": plot}
    out, plot = (
        check_outputs([each], kinds.split(), files)[0] if each else None for kinds, each in outputs.items()
    )
    store = _run_folder(Path(run).expanduser(), method)
    # New audio is read once, and may be private, so nothing of it stays in the cache.
    with temporary_cache():
        model = _Model(store, settings or {}, plugins, choose_devices(device)[0])
        speeches = list(zip(files, read_all(model.read, files), strict=True))
        for file, speech in speeches:
            _warn_if_empty(file, speech)
        with computing_with(cores(), model.method.setup.device):
            try:
                table = model.task.predict_files(model.method, model.stored, speeches, **model.options)
            except Declined as error:
                raise UserError(f"{store.root}: its method cannot take these files: {error}") from error
    picture = model.task.plot(table, model.method, model.about) if plot else None
    if out:
        write_atomically(out, csv_text(table))
    if plot and picture:
        write_atomically(plot, picture.pdf if plot.suffix.lower() == ".pdf" else picture.png)
    return table


def _run_folder(folder: Path, method: str | None) -> Store:
    """Of an output folder, the method's lowest seed: its model of all folds, or else that of the first."""
    store = Store(folder)
    if store.has("run.json") and method is None:
        return store
    if not store.has("plan.json"):
        remedy = (
            "Leave out --method" if store.has("run.json") else "Give an output folder, or runs/METHOD/seed..."
        )
        raise UserError(f"{folder}: has no plan.json{' or run.json' * (method is None)}. {remedy}")
    planned = [each for each in PlanRecord.read(store).entries if not each.source]
    entries = [each for each in planned if each.status == "finished"]
    names = list(dict.fromkeys(each.method for each in entries))
    for entry in planned:
        if entry.method == method and method not in names:
            raise UserError(f"{folder}: {method} {entry.status}, so it has no model: {entry.reason}")
    if method not in names:
        cause = unknown("method", method, names) if method else f"choose with --method: {', '.join(names)}"
        raise UserError(f"{folder}: {cause}")
    seed = min(each.seed for each in entries if each.method == method)
    chosen = (each for each in entries if (each.method, each.seed) == (method, seed))
    first, *others = {each.refit or (each.folds or [each.run])[0]: each for each in chosen}.items()
    if others:
        listing = ", ".join(str(folder / name) for name, _ in (first, *others))
        raise UserError(
            f"{folder}: {method} was trained on several corpora or conditions. Give one of {listing}"
        )
    name, entry = first
    if entry.folds and not entry.refit:
        _warn(
            f"{method} was cross-validated, so this is the model of fold 1 of {len(entry.folds)}. For one "
            "that is trained on all the data, repeat `lubench run` with --set refit=true."
        )
    return Store(folder / name)


class _Model:
    """A run's method with its weights, and what the harness did to its predictions."""

    def __init__(
        self, store: Store, settings: Mapping[str, Any], plugins: Sequence[Place | type], device: str
    ) -> None:
        record = store.read_json("run.json")
        if not record["weights"]:
            cause = (
                "holds the pooled predictions of folds"
                if "folds" in record
                else "stored no weights (see `state`)"
            )
            raise UserError(f"{store.root}: {record['method']} {cause}, so it cannot predict new audio")
        for name in ("weights.safetensors", "readout.json"):
            store.require(name)
        self.task = find_task(record.get("task", "dimensional"))
        known = {"pretrained": str, **self.task.predict_settings}
        if settings.keys() - known.keys():
            takes = " and ".join(f"`{name}`" for name in known)
            raise UserError(
                f"--set {min(settings.keys() - known.keys())}: a trained model takes only {takes}"
            )
        self.options = checked({k: v for k, v in settings.items() if k != "pretrained"}, known, "--set")
        registry, _ = load_registry(plugins)
        try:
            choice = ComponentSpec(registry.method(record["method"], str(store.root)), {})
        except UserError as error:
            cause = f"{record['method']} is not built in. To load it, give --plugin FILE."
            raise UserError(" ".join([f"{store.root}: {cause}", *registry.problems])) from error
        defaults = choice.build().settings()
        stored = method_settings(record["settings"], defaults)
        given = {k: v for k, v in stored.items() if k not in defaults or not _same(v, defaults[k])}
        choice.update(
            given | {key: value for key, value in settings.items() if key == "pretrained"},
            str(store.root / "run.json"),
        )
        choice.validate(str(store.root))
        learner = choice.build()
        learner.use(replace(Setup.from_json(record["setup"]), device=device))
        self.method: Method = learner.as_method()
        if (
            isinstance(feature := self.method.feature, Pretrained)
            and feature.encoder.key != record["encoder"]
        ):
            raise UserError(
                f"{feature.pretrained}: has other weights than those that {store.root} was trained on"
            )
        restore_feature(feature, record)
        if feature and record.get("feature") and has_drifted(feature, record["feature"]):
            raise UserError(
                f"{store.root}: its feature {type(feature).__name__} no longer gives the values that the "
                "model was trained on. Restore the files that it reads and the library versions in run.json, "
                "or train again."
            )
        if changed := _changed_inputs(store):
            _warn(f"Warning: {changed[0]} has changed since this run read it, so its values may too.")
        if source_hash(choice.cls) != record["source"]:
            _warn(f"Warning: {record['method']}'s code has changed since this run, so its values may too.")
        try:
            self.method.restore(store.read_arrays("weights.safetensors")[0])
        except Exception as error:
            raise UserError(f"{store.root}: its weights do not fit the method ({explain(error)})") from error
        self.stored = store.read_json("readout.json")
        self.about = " ".join(
            [f"{record['method']}, trained on {record['corpus']['adapter']}.", *self.stored["notes"]]
        )

    def read(self, file: Path) -> Speech:
        """A file of the kind that the model was trained on: audio, or a .npy or .csv file of features."""
        setup, supplied = self.method.setup, self.stored.get("supplied")
        if supplied and file.suffix.lower() in (".npy", ".csv"):
            speech = read_supplied(file, supplied["rate"], supplied["window"], setup.per_clip)
            assert speech.supplied
            if len({speech.supplied.columns, supplied.get("columns", "")} - {""}) > 1:
                raise UserError(
                    f"{file}: has other columns than the training files, or another order of them"
                )
            if speech.supplied_width != setup.supplied_width:
                raise UserError(
                    f"{file}: has {speech.supplied_width} features, and needs {setup.supplied_width}"
                )
        else:
            speech = read_whole(file)
        return speech.at_frame_rate(setup.frame_rate)


def _changed_inputs(store: Store) -> list[str]:
    """The files that the run's method read, and that have other content now."""
    files = store.read_json("inputs.json")["files"] if store.has("inputs.json") else {}
    return [path for path, key in files.items() if content_hash(path) not in (key, "")]


def _same(stored: object, default: object) -> bool:
    """Whether JSON's copy of a setting is of its default, which may be of any type."""
    return stored in (default, str(default), list(default) if isinstance(default, tuple) else None) and (
        stored is not None or default is None
    )


def _warn_if_empty(file: Path, speech: Speech) -> None:
    blocks = (speech.samples(at, at + 2**20) for at in range(0, speech.length, 2**20))
    if speech.seconds < 0.2 and (speech.supplied is None or speech.supplied.timed):
        _warn(f"Warning: {file} is under 0.2 s long, so its values mean little.")
    elif speech.has_audio and not any(np.ptp(block) > 1e-4 for block in blocks):
        _warn(f"Warning: {file} is silent, so its values mean little.")

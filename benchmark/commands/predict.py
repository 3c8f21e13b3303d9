"""`lubench predict`: a stored run's model on new audio."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..base.errors import UserError, explain, unknown
from ..base.files import check_outputs, temporary_cache, write_atomically
from ..base.fingerprint import source_hash
from ..base.hardware import choose_devices, computing_with
from ..base.inputs import content_hash
from ..base.parallel import cores
from ..base.tables import csv_text
from ..data.audio import FRAME_RATE, SAMPLE_RATE, Speech
from ..data.audio_files import read_whole
from ..data.corpus import Recording
from ..data.findings import read_all
from ..data.partition import Partition
from ..features.drift import has_drifted
from ..features.pretrained import Pretrained
from ..models.component import ComponentSpec
from ..models.method import Method, Setup
from ..models.prediction import Prediction
from ..models.registry import load_registry
from ..storage.migrations.methods import method_settings, method_weights
from ..storage.migrations.runs import median_filter_of, restore_feature
from ..storage.plan_record import PlanRecord
from ..storage.store import Store
from ..tasks.dimensional.postprocessing import Postprocessing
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
    """For each file and time, each target's mean, spread and central 90 % interval.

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
    # New audio is heard once, and may be private, so nothing of it stays in the cache.
    with temporary_cache():
        model = _Model(store, settings or {}, plugins, choose_devices(device)[0])
        speeches = read_all(read_whole, files)
        with computing_with(cores(), model.method.setup.device):
            tables = [model(file, speech) for file, speech in zip(files, speeches, strict=True)]
    table = pd.concat(tables, ignore_index=True)
    if out:
        write_atomically(out, csv_text(table))
    if plot:
        from ..tasks.dimensional.figures.new_audio import plotted

        picture = plotted(table, model.method.setup.targets, model.about)
        write_atomically(plot, picture.pdf if plot.suffix.lower() == ".pdf" else picture.png)
    return table


def _run_folder(folder: Path, method: str | None) -> Store:
    """Of an output folder, the method's lowest seed."""
    store = Store(folder)
    if store.has("run.json") and method is None:
        return store
    if not store.has("plan.json"):
        remedy = (
            "Leave out --method" if store.has("run.json") else "Give an output folder, or runs/METHOD/seed..."
        )
        raise UserError(f"{folder}: has no plan.json{' or run.json' * (method is None)}. {remedy}")
    entries = [
        each for each in PlanRecord.read(store).entries if each.status == "finished" and not each.source
    ]
    names = list(dict.fromkeys(each.method for each in entries))
    if method not in names:
        cause = unknown("method", method, names) if method else f"choose with --method: {', '.join(names)}"
        raise UserError(f"{folder}: {cause}")
    seed = min(each.seed for each in entries if each.method == method)
    first, *others = dict.fromkeys(each.run for each in entries if (each.method, each.seed) == (method, seed))
    if others:
        listing = ", ".join(str(folder / each) for each in (first, *others))
        raise UserError(
            f"{folder}: {method} was trained on several corpora or conditions. Give one of {listing}"
        )
    return Store(folder / first)


class _Model:
    """A run's method with its weights, and what the harness did to its predictions."""

    def __init__(
        self, store: Store, settings: Mapping[str, Any], plugins: Sequence[Place | type], device: str
    ) -> None:
        record = store.read_json("run.json")
        if not record["weights"]:
            cause = (
                "is of the categorical task"
                if "modality" in record["corpus"]
                else "stored no weights (see `state`)"
            )
            raise UserError(f"{store.root}: {record['method']} {cause}, so it cannot predict new audio")
        for name in ("weights.safetensors", "readout.json"):
            store.require(name)
        if odd := settings.keys() - {"pretrained"}:
            raise UserError(
                f"--set {min(odd)}: a trained model takes only `pretrained`, for its encoder's place"
            )
        registry, _ = load_registry(plugins)
        try:
            choice = ComponentSpec(registry.method(record["method"], str(store.root)), {})
        except UserError as error:
            cause = f"{record['method']} is not built in. To load it, give --plugin FILE."
            raise UserError(" ".join([f"{store.root}: {cause}", *registry.problems])) from error
        defaults = choice.build().settings()
        stored = method_settings(record["settings"], defaults)
        given = {k: v for k, v in stored.items() if k not in defaults or not _same(v, defaults[k])}
        choice.update(given | dict(settings), str(store.root / "run.json"))
        choice.validate(str(store.root))
        self.method: Method = choice.build()
        self.method.use(replace(Setup.from_json(record["setup"]), device=device))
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
            self.method.restore(method_weights(store.read_arrays("weights.safetensors")[0], record))
        except Exception as error:
            raise UserError(f"{store.root}: its weights do not fit the method ({explain(error)})") from error
        self.readout = store.read_json("readout.json")
        self.about = " ".join(
            [f"{record['method']}, trained on {record['corpus']['adapter']}.", *self.readout["notes"]]
        )

    def __call__(self, file: Path, speech: Speech) -> pd.DataFrame:
        setup, seconds = self.method.setup, speech.length / SAMPLE_RATE
        if speech.frames < 5 or not any(_blocks_with_sound(speech)):
            fault = "under 0.2 s long" if speech.frames < 5 else "silent"
            _warn(f"Warning: {file} is {fault}, so its values mean little.")
        # A model of clips hears longer audio than any of its corpus in stretches.
        window = self.readout["typical_frames"] * (
            setup.per_clip and speech.frames > self.readout["longest_frames"]
        )
        frames, finish = median_filter_of(self.readout)
        readout = Postprocessing(frames, self.readout["delay"], window=window)
        rows = 1 if setup.per_clip and not window else speech.frames
        partition = Partition([Recording("", "", "test", speech, {})], setup.targets, [rows], ())
        prediction = finish(readout.predict(self.method, partition))
        ends = np.arange(1, speech.frames + 1)[-rows:]
        if window:
            ends = np.array([stretch[-1] + 1 for stretch in readout.stretches(speech)])
            prediction = prediction[ends - 1]
        columns = _columns(prediction)
        table = {
            f"{target}_{name}": own[:, at]
            for at, target in enumerate(setup.targets)
            for name, own in columns.items()
        }
        return pd.DataFrame({"file": str(file), "time": np.minimum(ends / FRAME_RATE, seconds)} | table)


def _changed_inputs(store: Store) -> list[str]:
    """The files that the run's method read, and that have other content now."""
    files = store.read_json("inputs.json")["files"] if store.has("inputs.json") else {}
    return [path for path, key in files.items() if content_hash(path) not in (key, "")]


def _same(stored: object, default: object) -> bool:
    """Whether JSON's copy of a setting is of its default, which may be of any type."""
    return stored in (default, str(default), list(default) if isinstance(default, tuple) else None) and (
        stored is not None or default is None
    )


def _blocks_with_sound(speech: Speech) -> Iterator[bool]:
    return (bool(np.ptp(speech.samples(at, at + 2**20)) > 1e-4) for at in range(0, speech.length, 2**20))


def _columns(prediction: Prediction) -> dict[str, np.ndarray]:
    """What the method does not predict is NaN."""
    absent = np.full_like(prediction.mean, np.nan)
    parts = (prediction[at : at + 10_000].predictive for at in range(0, len(absent), 10_000))
    ends = [each.quantiles([0.05, 0.95]).astype(np.float32) for each in parts if each]
    low, high = np.concatenate(ends).transpose(2, 0, 1) if ends else (absent, absent)
    return {
        "mean": prediction.mean,
        "spread": absent if prediction.spread is None else prediction.spread,
        "low": low,
        "high": high,
    }

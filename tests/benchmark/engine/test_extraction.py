"""Extraction on cards. Where there is none, the CPU stands in for them."""

from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

from encoder_models import write_wavlm, write_whisper
from helpers import predictions, run
from lubench import Pretrained, Speech, UserError
from lubench.base.hardware import computing_with
from lubench.commands import run as run_command
from lubench.engine import extraction
from lubench.features import encoders
from lubench.methods.ridge import Ridge


def with_cards(monkeypatch, *cards):
    allocate = run_command.allocate
    monkeypatch.setattr(run_command, "allocate", lambda *given: replace(allocate(*given), cards=cards))


def extracted(monkeypatch, folder, table, model, method="ridge", **options):
    """The predicted means of a run that starts with an empty cache."""
    monkeypatch.setenv("LUBENCH_CACHE", str(folder / "cache"))
    run(table, folder / "out", [method], pretrained=model, **options)
    return [arrays["mean"] for arrays in predictions(folder / "out").values()]


def test_each_card_gets_a_process_that_ends_and_no_run_loads_the_encoder(tmp_path, clips, monkeypatch):
    model, children = write_wavlm(tmp_path / "model"), psutil.Process().children()
    expected = extracted(monkeypatch, tmp_path / "cores", clips, model)
    with_cards(monkeypatch, "cpu", "cpu")
    loads, load = [], encoders.Encoder.__call__
    monkeypatch.setattr(encoders.Encoder, "__call__", lambda *given: loads.append(given) or load(*given))
    np.testing.assert_allclose(extracted(monkeypatch, tmp_path / "cards", clips, model), expected, atol=1e-4)
    assert (loads, psutil.Process().children()) == ([], children)


def test_a_users_subclass_is_extracted_in_this_process(tmp_path, clips, monkeypatch):
    class Own(Pretrained):
        pass

    class OnOwn(Ridge):
        name = "on-own"
        states = Own()

    model, used, on_card = write_wavlm(tmp_path / "model"), [], extraction._on_card
    expected = extracted(monkeypatch, tmp_path / "cores", clips, model)
    with_cards(monkeypatch, "cpu", "cpu")
    monkeypatch.setattr(extraction, "_on_card", lambda *given: used.append(given[-1]) or on_card(*given))
    found = extracted(monkeypatch, tmp_path / "cards", clips, model, OnOwn)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert used == ["cpu"]


def test_a_card_that_fails_stops_the_command_before_any_run(tmp_path, clips, monkeypatch):
    with_cards(monkeypatch, "cuda:99")
    with pytest.raises(UserError, match=r"failed on the GPU: .*--device cpu"):
        extracted(monkeypatch, tmp_path, clips, write_wavlm(tmp_path / "model"))
    assert not list(tmp_path.glob("out/runs/*/*/run.json"))


@pytest.mark.gpu
@pytest.mark.parametrize("write", [write_whisper, write_wavlm])
def test_a_gpu_computes_the_cpus_features(tmp_path, card, write):
    feature, rng, found = Pretrained(pretrained=write(tmp_path)), np.random.default_rng(0), []
    # One is longer than a window, and two share a batch.
    speeches = [Speech.from_samples(rng.normal(0, 0.05, 16_000 * seconds)) for seconds in (31, 2, 2, 1)]
    for device in ("cpu", card):
        feature.adapt(False, device)
        with computing_with(1, device):
            found.append(np.concatenate([x for blocks in feature.compute_batch(speeches) for x in blocks]))
    encoders.unload()
    np.testing.assert_allclose(*found, atol=1e-4 * np.abs(found[0]).max())


@pytest.mark.gpu
def test_a_command_extracts_on_the_gpu_and_leaves_nothing_there(tmp_path, clips, monkeypatch, card):
    model = write_whisper(tmp_path / "model")
    expected = extracted(monkeypatch, tmp_path / "cpu", clips, model)
    used, in_processes = [], extraction._in_card_processes
    monkeypatch.setattr(
        extraction, "_in_card_processes", lambda *given: used.append(given[-1]) or in_processes(*given)
    )
    with_cards(monkeypatch, card)
    children, held = psutil.Process().children(), torch.cuda.memory_allocated()
    # `ridge` stays on the CPU, so only the features can differ.
    found = extracted(monkeypatch, tmp_path / "gpu", clips, model, device=card)
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert (used, psutil.Process().children()) == ([(card,)], children)
    assert torch.cuda.memory_allocated() <= held

"""Cards that cannot be used, with torch's and nvidia-smi's answers mocked."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from lubench import UserError
from lubench.base import cards, hardware

BUILD = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100"]


@pytest.fixture
def machine(monkeypatch):
    """A function that gives torch its architectures, and cards of some compute capabilities."""

    def install(build, *capabilities):
        answers = {
            "is_available": lambda: True,
            "device_count": lambda: len(capabilities),
            "get_arch_list": lambda: build,
            "get_device_capability": lambda card: capabilities[torch.device(card).index],
            "get_device_name": lambda card: "Some Card",
            "get_device_properties": lambda card: SimpleNamespace(uuid=f"ab-{card[-1]}-cd"),
            "device": lambda card: nullcontext(),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    yield install
    hardware._warn_once.cache_clear()
    cards._compute_modes.cache_clear()


@pytest.mark.parametrize(
    ("build", "capability", "runs"),
    [
        (BUILD, (8, 9), True),
        (BUILD, (9, 0), True),
        (BUILD, (10, 3), True),
        (BUILD, (7, 0), False),
        (BUILD, (6, 1), False),
        (BUILD, (12, 0), False),
        ([*BUILD, "compute_100"], (12, 0), True),
        ([*BUILD, "compute_100"], (7, 0), False),
        (["sm_100a"], (10, 3), False),
        (["gfx90a", "gfx942"], (9, 4), True),
    ],
)
def test_kernels_run_within_their_major_version_and_ptx_on_later_cards(machine, build, capability, runs):
    machine(build, capability)
    assert (cards.missing_kernels("cuda:0") is None) == runs


def test_a_card_without_kernels_is_refused_by_name_and_left_out_by_auto(machine, caplog):
    machine(BUILD, (6, 1), (8, 6))
    for name in ("cuda", "cuda:0"):
        with pytest.raises(UserError, match=r"cuda:0 \(Some Card\) has compute capability 6.1.*7.5, 8.0"):
            hardware.choose_devices(name)
    assert [hardware.choose_devices(name) for name in ("cuda:1", "auto", "auto")] == [["cuda:1"]] * 3
    assert caplog.text.count("a card is not used. cuda:0") == 1
    machine(BUILD, (6, 1))
    assert hardware.choose_devices("auto") == ["cpu"]


def test_exclusive_mode_is_found_by_the_cards_uuid(machine, tmp_path, monkeypatch):
    machine(BUILD, (8, 0), (8, 0))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not cards.is_exclusive("cuda:0")
    cards._compute_modes.cache_clear()
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho GPU-ab-1-cd, Default\necho GPU-ab-0-cd, Exclusive_Process\n")
    program.chmod(0o755)
    assert [cards.is_exclusive(card) for card in ("cuda:0", "cuda:1")] == [True, False]


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("CUDA-capable device(s) is/are busy or unavailable", UserError, "exclusive mode.*--jobs 1"),
        ("no kernel image is available for execution on the device", UserError, "no kernels for cuda:0"),
        ("an illegal memory access was encountered", RuntimeError, "illegal memory access"),
    ],
)
def test_cudas_refusals_are_explained(machine, text, kind, message):
    machine(BUILD, (8, 0))
    with pytest.raises(kind, match=message), hardware.computing_with(1, "cuda:0"):
        raise RuntimeError(f"CUDA error: {text}")


def test_cudnn_is_deterministic_on_a_card_and_then_as_the_caller_had_it(machine, monkeypatch):
    machine(BUILD, (8, 0))
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", True)
    with hardware.computing_with(1, "cuda:0"):
        assert (cudnn.deterministic, cudnn.benchmark) == (True, False)
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)

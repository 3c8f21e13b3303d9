"""Pretrained speech encoders of the Whisper and wav2vec2 families, from Hugging Face or a folder."""

import importlib.util
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from ..base import randomness
from ..base.errors import UserError
from ..base.files import digest, file_key
from ..base.products import linear
from ..base.text import read_text
from ..data.audio import SAMPLE_RATE

#: Whisper has positions for 30 s.
MOST_FRAMES = 750
_LOCK = threading.Lock()
_WAV2VEC2_STRIDES, _WAV2VEC2_KERNELS = [5, 2, 2, 2, 2, 2, 2], [10, 3, 3, 3, 3, 2, 2]
#: transformers 5 writes the second for a processor, with the feature extractor's settings inside.
_PREPROCESSOR, _PROCESSOR = "preprocessor_config.json", "processor_config.json"
#: From samples to the hidden states, and the encoder's output. Each is [clips, steps, width].
Encode = Callable[[np.ndarray], tuple[list[Tensor], Tensor]]


@dataclass(frozen=True)
class Encoder:
    """A model's files. `depth` counts its hidden states: the first layer's input, and each layer's output.

    Whisper's last state includes its final layer norm, and that of the wav2vec2 family does not. They are
    taken from the layers themselves, since transformers' `hidden_states` differ between its versions.
    """

    folder: Path
    whisper: bool
    depth: int
    width: int
    #: With their sizes and times, so that a folder that is written again is another encoder.
    files: tuple[tuple[Path, int, int], ...]

    @cached_property
    def key(self) -> str:
        """A hash of the weights, the architecture and the preprocessing."""
        # Stored runs hold this hash, and know a folder that has both files by the first.
        ignored = _PROCESSOR if (self.folder / _PREPROCESSOR).is_file() else None
        return digest([file_key(file) for file, *_ in self.files if file.name != ignored])

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        """The settings of the feature extractor."""
        return _preprocessing(self.folder)

    def __call__(
        self, samples: np.ndarray, layers: Sequence[int], device: str, final_norm: bool = False
    ) -> np.ndarray:
        """The states `layers` of [clips, samples], as [clips, frames, layers, width]. Two steps make a frame.

        The clips hold whole frames, `MOST_FRAMES` at most. They have one length, because padding would reach
        the other steps through the convolutions, attention and wav2vec2's group norm. With `final_norm`, the
        last state includes the final layer norm in any model that has one.
        """
        # Loading, and wav2vec2's layers, draw random numbers. A method's own must not depend on the cache.
        with randomness.borrowed("cpu"), torch.inference_mode():
            with _LOCK, torch.inference_mode(False):
                encode = _load(self, max(*layers, 1), device)
            states, output = encode(samples)
            if len(states) == self.depth and (final_norm or self.whisper):
                states[-1] = output
            frames = [(states[layer][:, ::2] + states[layer][:, 1::2]) / 2 for layer in layers]
            return torch.stack(frames, dim=2).cpu().numpy()


def unload() -> None:
    """Free the memory of every loaded model."""
    _load.cache_clear()


def find(name: str) -> Encoder:
    """The model in the folder `name`, or else the one of that name at Hugging Face."""
    folder = Path(name).expanduser()
    return _found(name, folder.resolve(), _stamps(folder))


@cache
def _found(name: str, *_: object) -> Encoder:
    if not importlib.util.find_spec("transformers"):
        raise UserError(
            f"pretrained={name} needs transformers. In the clone, run: pip install '.[transformers]'"
        )
    local = (folder := Path(name).expanduser()).is_dir()
    folder = folder if local else _download(name, "*config.json")
    config = json.loads(read_text(folder / "config.json"))
    whisper = config.get("model_type") == "whisper"
    convolutions = config.get("conv_stride"), config.get("conv_kernel")
    wav2vec2 = convolutions == (_WAV2VEC2_STRIDES, _WAV2VEC2_KERNELS) and "num_hidden_layers" in config
    if not (whisper or wav2vec2):
        raise UserError(
            f"{name}: is a {config.get('model_type')} model, and not of the Whisper or wav2vec2 family"
        )
    for pattern in () if local else ("model*.safetensors*", "pytorch_model*.bin*"):
        if _weights(_download(name, pattern)):
            break
    if not (_weights(folder) and _preprocessing(folder)):
        raise UserError(
            f"{name}: needs its weights, and a feature extractor in {_PREPROCESSOR} or {_PROCESSOR}, "
            "as `save_pretrained` writes them"
        )
    depth, width = ("encoder_layers", "d_model") if whisper else ("num_hidden_layers", "hidden_size")
    return Encoder(folder.absolute(), whisper, config[depth] + 1, config[width], _stamps(folder.absolute()))


def _download(name: str, pattern: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=pattern, ignore_patterns="*fp32*"))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{name}: no such folder, and Hugging Face does not give that model ({cause})"
        ) from error


def _preprocessing(folder: Path) -> dict[str, Any]:
    """The feature extractor's settings, from where transformers takes them. Empty if there are none."""

    def read(name: str) -> dict[str, Any]:
        return dict(json.loads(read_text(folder / name))) if (folder / name).is_file() else {}

    processor = read(_PROCESSOR)
    return processor.get("feature_extractor") or processor.get("audio_processor") or read(_PREPROCESSOR)


def _stamps(folder: Path) -> tuple[tuple[Path, int, int], ...]:
    files = *_weights(folder), folder / "config.json", folder / _PREPROCESSOR, folder / _PROCESSOR
    return tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file())


def _weights(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


@cache
def _load(encoder: Encoder, layers: int, device: str) -> Encode:
    """The model, with only its first `layers` layers."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(encoder.folder)
    sizes = (
        {"encoder_layers": layers, "decoder_layers": 0} if encoder.whisper else {"num_hidden_layers": layers}
    )
    model, found = transformers.AutoModel.from_pretrained(
        encoder.folder, dtype=torch.float32, output_loading_info=True, **sizes
    )
    # A weight that the files lack would be random. The mask's embedding serves pretraining alone.
    if missing := sorted(
        key for key in found["missing_keys"] if not key.startswith(("masked_spec", "decoder."))
    ):
        raise UserError(f"{encoder.folder}: lacks weights of the encoder, such as {missing[0]}")
    model = (model.encoder if encoder.whisper else model).eval().requires_grad_(False).to(device)
    for module in model.modules():
        if type(module) is nn.Linear:
            vars(module)["forward"] = partial(linear, weight=module.weight, bias=module.bias)

    def prepared(samples: np.ndarray) -> Tensor:
        # One at a time, so that each clip is normalised by its own level.
        clips = [
            extractor(clip, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt")
            for clip in samples
        ]
        return torch.cat([clip[extractor.model_input_names[0]] for clip in clips]).to(device)

    if encoder.whisper:
        return lambda samples: _whisper(model, prepared(samples))
    encode = _wav2vec2(model)
    # A step covers 400 samples and advances by 320, so this centres two of them on each frame.
    return lambda samples: encode(prepared(np.pad(samples, [(0, 0), (40, 40)])))


def _wav2vec2(model: Any) -> Callable[[Tensor], tuple[list[Tensor], Tensor]]:
    """The model's own forward pass, with hooks that collect the states. Threads share the model."""
    local, layers = threading.local(), model.encoder.layers
    layers[0].register_forward_pre_hook(lambda _, inputs: local.states.append(inputs[0]))
    for module in (*layers, model.encoder):
        module.register_forward_hook(lambda _, inputs, output: local.states.append(_state(output)))

    def encode(samples: Tensor) -> tuple[list[Tensor], Tensor]:
        local.states = []
        model(samples)
        *states, output = local.states
        del local.states
        return states, output

    return encode


def _state(output: Any) -> Tensor:
    """A module gives its hidden state alone or first, depending on the model and on transformers."""
    return output if isinstance(output, Tensor) else output[0]


def _whisper(model: Any, mel: Tensor) -> tuple[list[Tensor], Tensor]:
    """The encoder's own steps. It would pad to 30 s, which makes a short clip cost ten times as much."""
    x = gelu(model.conv2(gelu(model.conv1(mel)))).mT.contiguous()
    states = [x + model.embed_positions.weight[: x.shape[1]]]
    for layer in model.layers:
        states.append(_state(layer(states[-1], None)))
    return states, model.layer_norm(states[-1])

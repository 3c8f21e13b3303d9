"""Tiny speech encoders with random weights."""

import torch
import transformers


def write_wavlm(folder, seed=0):
    """A model of the wav2vec2 family with random weights, whose first states hear only their step."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 2}
    near = {"num_conv_pos_embeddings": 1, "num_conv_pos_embedding_groups": 1, "feat_extract_norm": "layer"}
    transformers.WavLMModel(transformers.WavLMConfig(conv_dim=[8] * 7, **sizes, **near)).save_pretrained(
        folder
    )
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    return str(folder)


def write_whisper(folder):
    """A model of the Whisper family."""
    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 16}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    transformers.WhisperModel(transformers.WhisperConfig(d_model=16, **sides)).save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return str(folder)

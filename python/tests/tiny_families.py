"""Tiny models of transformers' families, with sharp random weights, and the arguments to call them with."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from torch import nn

from planting import VOCABULARY, batch

SIZES: dict[str, Any] = {"hidden_size": 24, "num_attention_heads": 4, "num_hidden_layers": 2, "intermediate_size": 32}
TEXT = {**SIZES, "vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SETTINGS: dict[str, dict[str, Any]] = {
    "bert": TEXT,
    "mpnet": TEXT,
    "gpt2": TEXT,
    "llama": {**TEXT, "num_key_value_heads": 2},
    "t5": {**TEXT, "d_kv": 8, "d_ff": 32, "num_decoder_layers": 2},
    "vit": {**SIZES, "image_size": 16, "patch_size": 4},
}


def family(name: str, implementation: str | None = None, **settings: Any) -> tuple[nn.Module, dict[str, Any]]:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        name, **{"initializer_range": 0.25, **SETTINGS.get(name, {}), **settings}
    )
    model = transformers.AutoModel.from_config(config, attn_implementation=implementation).eval()
    if model.main_input_name == "pixel_values":
        return model, {"pixel_values": torch.randn(2, 3, config.image_size, config.image_size)}
    ids, mask = batch()
    arguments = {"input_ids": ids, "attention_mask": mask}
    if config.is_encoder_decoder:
        arguments["decoder_input_ids"] = torch.randint(3, VOCABULARY, (3, 5))
    return model, arguments

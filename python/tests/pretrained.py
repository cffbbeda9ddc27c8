"""The real checkpoints of tests/models.txt, each with a padded batch."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

SMALL = ["sentence-transformers/all-MiniLM-L6-v2"]
LARGE = [
    "sentence-transformers/all-mpnet-base-v2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-t5/t5-small",
    "google/vit-base-patch16-224",
    "answerdotai/ModernBERT-base",
    "FacebookAI/roberta-base",
    "facebook/dinov2-small",
]
TEXTS = ["The animal didn't cross the street because it was too tired.", "The cat sat on the mat.", "It rains."]


def pretrained(name: str, **options: Any) -> tuple[nn.Module, dict[str, Any]]:
    folder = Path(os.environ["ATTNSCOPE_MODELS"]) / name
    model = transformers.AutoModel.from_pretrained(folder, **options)
    if model.main_input_name == "pixel_values":
        coarse = torch.randn(2, 3, 7, 7, generator=torch.Generator().manual_seed(0))
        return model, {"pixel_values": nn.functional.interpolate(coarse, 224, mode="bilinear")}

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    arguments = dict(tokenizer(TEXTS, padding=True, return_tensors="pt"))
    if model.config.is_encoder_decoder:
        arguments["decoder_input_ids"] = arguments["input_ids"][:1, :9].repeat(len(TEXTS), 1)
    return model, arguments

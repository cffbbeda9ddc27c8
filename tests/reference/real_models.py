"""Records PyTorch's attention on the checkpoints in tests/models.txt, into tests/fixtures/models."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer, BitImageProcessorPil, ViTImageProcessorPil, WhisperFeatureExtractor

from recording import FIXTURES, packed, write_json

MODELS = Path(os.environ.get("ATTNSCOPE_MODELS", Path.home() / ".cache/attnscope/models"))
SENTENCE = "The cat sat on the warm mat, and the dog slept by the door."
PARAGRAPH = (
    "A river carries silt from the hills to the plain, where farmers have planted wheat for centuries. "
    "In spring the water rises, boats return to the old harbour, and children count the herons at dusk. "
)
PAIR = {"text": "Where did the cat sit?", "pair": "It sat on the mat."}
TEXTS: dict[str, list[dict[str, str]]] = {
    "sentence-transformers/all-MiniLM-L6-v2": [
        {"text": "Hello"},
        {"text": SENTENCE},
        {"text": "Naïve CAFÉ owners don't tokenize 你好 🙂 unbelievably!"},
        PAIR,
        {"text": PARAGRAPH * 4},
        {"text": PARAGRAPH * 16},
    ],
    "google/bert_uncased_L-2_H-128_A-2": [{"text": SENTENCE}, {"text": "Naïve CAFÉ owners"}, PAIR],
    "google-bert/bert-base-uncased": [{"text": SENTENCE}, PAIR],
    "google-bert/bert-base-chinese": [{"text": "小猫坐在温暖的垫子上。"}],
    "distilbert/distilbert-base-uncased": [{"text": SENTENCE}, PAIR],
    "FacebookAI/roberta-base": [{"text": SENTENCE}, PAIR],
    "FacebookAI/xlm-roberta-base": [{"text": SENTENCE}, {"text": "Die Katze schläft. 你好"}],
    "distilbert/distilgpt2": [{"text": SENTENCE}, {"text": "你好 🙂"}],
    "sentence-transformers/all-mpnet-base-v2": [{"text": "Naïve CAFÉ <mask> 你好!"}, PAIR, {"text": PARAGRAPH * 4}],
    "answerdotai/ModernBERT-base": [{"text": "Cafe\u0301  [MASK] 你好!"}, PAIR, {"text": PARAGRAPH * 4}],
    "HuggingFaceTB/SmolLM2-135M-Instruct": [{"text": "In 1984, 你好!"}, {"text": PARAGRAPH * 4}],
}


def record(outputs: Any) -> dict[str, object]:
    """Three rows of every head of every layer; one row, a different one each, where rows are long."""
    attention = torch.cat(outputs.attentions)
    layers, heads, tokens, keys = attention.shape
    each = 3 if keys <= 32 else 1
    rows = (torch.arange(layers * heads * each) * 37 % tokens).reshape(layers, heads, each)
    picked = attention.gather(2, rows[..., None].expand(-1, -1, -1, keys))
    return {"rows": rows.tolist(), "attention": packed(picked), "lastOutput": packed(outputs.last_hidden_state[0, -1])}


def load(repo: str) -> Any:
    return AutoModel.from_pretrained(MODELS / repo, attn_implementation="eager", dtype=torch.float32).eval()


def save(repo: str, cases: list[dict[str, object]]) -> None:
    write_json(FIXTURES / "models" / f"{repo.split('/')[1]}.json", cases)


def text_model(repo: str) -> None:
    model, tokenizer = load(repo), AutoTokenizer.from_pretrained(MODELS / repo)
    cases: list[dict[str, object]] = []
    for case in TEXTS[repo]:
        inputs = tokenizer(case["text"], case.get("pair"), truncation=True, max_length=512, return_tensors="pt")
        cases.append(
            {**case, "ids": inputs["input_ids"][0].tolist(), **record(model(**inputs, output_attentions=True))}
        )
    save(repo, cases)


def picture(width: int, height: int) -> Image.Image:
    """A disc over two gradients, which tests/files/large_models.rs draws too."""
    y, x = np.mgrid[:height, :width]
    disc = (x - 140) ** 2 + (y - 90) ** 2 < 2500
    pixels = np.stack([np.where(disc, 240, x), np.where(disc, 60, y), (x * y) % 97 + 80], axis=-1).astype(np.uint8)
    return Image.fromarray(pixels)


def picture_model(repo: str, processor_class: Any, sizes: list[tuple[int, int]]) -> None:
    model, processor = load(repo), processor_class.from_pretrained(MODELS / repo)
    cases: list[dict[str, object]] = []
    for size in sizes:
        inputs = processor(picture(*size), return_tensors="pt")
        cases.append({"size": size, **record(model(**inputs, output_attentions=True))})
    save(repo, cases)


def whisper(repo: str) -> None:
    """On three seconds of a rising tone over a hum, which tests/files/large_models.rs makes too."""
    time = np.arange(48_000) / 16_000
    samples = 0.4 * np.sin(2 * np.pi * (200 + 300 * time) * time) + 0.1 * np.sin(2 * np.pi * 110 * time)
    extractor = WhisperFeatureExtractor.from_pretrained(MODELS / repo)
    features = extractor(samples.astype(np.float32), sampling_rate=16_000, return_tensors="pt").input_features
    save(repo, [record(load(repo).encoder(features, output_attentions=True))])


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for name in TEXTS:
        text_model(name)
    picture_model("google/vit-base-patch16-224", ViTImageProcessorPil, [(224, 224), (640, 480), (300, 500)])
    picture_model("facebook/dinov2-small", BitImageProcessorPil, [(640, 480)])
    whisper("openai/whisper-tiny")

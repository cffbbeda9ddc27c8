"""Writes tests/fixtures/as_saved/settings.json: what transformers makes of tiny checkpoints once their settings change."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

from recording import FIXTURES, write_json

Case = dict[str, Any]

IDS = [5, 9, 31, 7, 22, 14, 4, 11, 6]
LOW_IDS = [5, 9, 13, 7, 12, 14, 4, 11, 6]
FORCED = [[1, 6], [2, 7]]
GENERATION = "generation_config.json"
WRITERS: list[tuple[str, Case]] = [
    ("as_saved/t5_bad_words", {GENERATION: {"no_repeat_ngram_size": 1}}),
    ("as_saved/t5_bad_words", {GENERATION: {"no_repeat_ngram_size": 2}}),
    ("modern/bart", {GENERATION: {"no_repeat_ngram_size": 3}}),
    ("as_saved/t5_bad_words", {GENERATION: {"bad_words_ids": [[7], [44, 44], [47, 47, 47], [1]]}}),
    ("modern/whisper", {GENERATION: {"task": None}}),
    ("modern/whisper", {GENERATION: {"task": None, "language": "German", "forced_decoder_ids": FORCED}}),
    ("modern/whisper", {GENERATION: {"task": "translate", "language": "fr"}}),
    ("modern/whisper", {GENERATION: {"forced_decoder_ids": FORCED}}),
    ("modern/whisper", {GENERATION: {"task": None, "forced_decoder_ids": [[1, None], [2, 7]]}}),
    ("modern/whisper", {GENERATION: {"task": None}, "config.json": {"forced_decoder_ids": FORCED}}),
]
ANSWERERS: list[tuple[str, Case]] = [
    (
        "answers/qwen2_next",
        {"config.json": {"rope_parameters": {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 1e4}}},
    ),
]


def changed(name: str, changes: Case, folder: str) -> Any:
    shutil.copytree(FIXTURES / name, folder, dirs_exist_ok=True)
    for file, settings in changes.items():
        path = Path(folder, file)
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    model_class = getattr(tf, json.loads(Path(folder, "config.json").read_text())["architectures"][0])
    return model_class.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32).eval()


def written(name: str, changes: Case) -> Case:
    given = torch.tensor([IDS])
    if "whisper" in name:
        samples = np.sin(0.3 * np.arange(8000)).astype(np.float32)
        given = tf.WhisperFeatureExtractor(feature_size=8)(
            samples, sampling_rate=16_000, return_tensors="pt"
        ).input_features
    with tempfile.TemporaryDirectory() as folder:
        model = changed(name, changes, folder)
        ids = model.generate(given, max_length=12, return_dict_in_generate=True).sequences[0, :11].tolist()
    ends = [place for place in range(1, len(ids)) if ids[place] == model.generation_config.eos_token_id]
    return {"file": name, "changes": changes, "input": {"ids": IDS}, "written": ids[: min(ends, default=None)]}


def best(name: str, changes: Case) -> Case:
    with tempfile.TemporaryDirectory() as folder:
        top = changed(name, changes, folder)(torch.tensor([LOW_IDS])).logits[0, -1].softmax(-1).topk(2)
    pairs = list(zip(top.indices.tolist(), top.values.tolist(), strict=True))
    return {"file": name, "changes": changes, "input": {"ids": LOW_IDS}, "top": pairs}


def keep_only_head(name: str, table: str, head: str) -> None:
    """The same checkpoint, with its tied table under the name of the head."""
    folder = FIXTURES / "as_saved" / f"{name}_under_head"
    shutil.copytree(FIXTURES / "answers" / name, folder, dirs_exist_ok=True)
    tensors = load_file(folder / "model.safetensors")
    save_file({head if key == table else key: value for key, value in tensors.items()}, folder / "model.safetensors")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    keep_only_head("bart_next", "model.shared.weight", "lm_head.weight")
    keep_only_head("roberta_masked", "roberta.embeddings.word_embeddings.weight", "lm_head.decoder.weight")
    cases = [written(*case) for case in WRITERS] + [best(*case) for case in ANSWERERS]
    write_json(FIXTURES / "as_saved" / "settings.json", cases)

"""Changes the JSON and text files of small checkpoints, and records what transformers then computes.

The results go to tests/fixtures/checkpoints/variants.json. Each variant holds only the files that differ from its base.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from recording import FIXTURES, packed, write_json

Json = dict[str, Any]

BERT = "checkpoints/bert_do_lower_case_overrides_json"
BERT_VOCAB_TXT = "checkpoints/bert_added_tokens"
ROBERTA = "checkpoints/roberta_pair_default_types"
GPT2 = "checkpoints/gpt2_is_causal_false"
VIT = "checkpoints/vit_center_crop"

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
PREPROCESSOR = "preprocessor_config.json"

WITH_TYPES = ["input_ids", "token_type_ids", "attention_mask"]
WITHOUT_TYPES = ["input_ids", "attention_mask"]
PAIR = {"text": "a cat", "pair": "sat"}
IDS = {"ids": [2, 7, 5, 3]}
LANDSCAPE = {"picture": [120, 80]}


def read(base: str, name: str) -> Json:
    path = FIXTURES / base / name
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def changed(base: str, name: str, **keys: object) -> Json:
    """One of the base's files, with some keys set."""
    return {name: read(base, name) | keys}


def picture(width: int, height: int) -> Image.Image:
    """The first pixels of picture.rgba, in rows of this width."""
    pixels = np.fromfile(FIXTURES / "checkpoints/picture.rgba", np.uint8)[: width * height * 4]
    return Image.fromarray(pixels.reshape(height, width, 4)[..., :3])


def prepare(folder: Path, given: Json) -> Any:
    if "picture" in given:
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
        return processor(picture(*given["picture"]), return_tensors="pt")
    if "ids" in given:
        return {"input_ids": torch.tensor([given["ids"]])}
    tokenizer = AutoTokenizer.from_pretrained(folder)
    padding = {"padding": "max_length", "max_length": given["padTo"]} if "padTo" in given else {}
    return tokenizer(given["text"], given.get("pair"), return_tensors="pt", **padding)


def variant(name: str, base: str, files: Json, *inputs: Json) -> Json:
    """`files` has a dictionary or a text for each file to write, and None for each to remove."""
    texts = {file: json.dumps(value) if isinstance(value, dict) else value for file, value in files.items()}
    runs = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(FIXTURES / base, Path(temporary) / "model")
        for file, text in texts.items():
            if text is None:
                (folder / file).unlink()
            else:
                (folder / file).write_text(text, encoding="utf-8")
        model = AutoModel.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32).eval()
        for given in inputs:
            prepared = prepare(folder, given)
            ids = prepared["input_ids"][0].tolist() if "input_ids" in prepared else None
            last_layer = model(**prepared, output_attentions=True).attentions[-1]
            runs.append({"input": given, "ids": ids, "attention": packed(last_layer[0, 0])})
    return {"name": name, "base": base, "files": texts, "runs": runs}


def config_variants() -> Iterator[Json]:
    changes: list[tuple[str, Json]] = [
        (BERT, {"is_decoder": True}),
        (BERT, {"is_decoder": True, "is_causal": False}),
        (BERT, {"is_causal": True}),
        (BERT, {"hidden_act": "relu", "layer_norm_eps": 0.1}),
        (BERT, {"hidden_act": "gelu_pytorch_tanh"}),
        (ROBERTA, {"is_decoder": True}),
        (GPT2, {"is_causal": True}),
        (GPT2, {"is_causal": None}),
        (GPT2, {"is_causal": True, "is_decoder": False}),
        (GPT2, {"n_embd": 64, "hidden_size": 16, "n_positions": 8, "max_position_embeddings": 32}),
        (GPT2, {"n_layer": 1, "num_hidden_layers": 2, "num_attention_heads": 8}),
        (GPT2, {"reorder_and_upcast_attn": True, "layer_norm_epsilon": 0.1}),
        ("families/distilbert_bf16", {"num_attention_heads": 4}),
        ("families/distilbert_bf16", {"is_decoder": True, "is_causal": True}),
        ("families/distilbert_bf16", {"layer_norm_eps": 0.1, "hidden_act": "relu"}),
        ("families/distilbert_bf16", {"sinusoidal_pos_embds": True}),
    ]
    for base, keys in changes:
        yield variant(f"config: {keys}", base, changed(base, CONFIG, **keys), IDS)
    keys = {"is_decoder": True, "is_causal": True}
    yield variant(f"config: {keys}", VIT, changed(VIT, CONFIG, **keys), LANDSCAPE)


def position_variants() -> Iterator[Json]:
    inputs: list[Json] = [{"ids": [1, 1, 0, 9, 2]}, {"text": "a<pad>b"}, {"text": "cat", "padTo": 8}]
    yield variant("padding among the tokens", ROBERTA, {}, *inputs)
    for padding in (0, 3):
        files = changed(ROBERTA, CONFIG, pad_token_id=padding)
        yield variant(f"pad_token_id {padding}", ROBERTA, files, {"ids": [0, 9, 1, 3, 20, 2]})


def type_variants() -> Iterator[Json]:
    yield variant("BERT's types", BERT, {}, {"text": "the cat", "pair": "it sat", "padTo": 9})
    yield variant("a separator in the text", BERT, {}, {"text": "the [SEP] cat"}, {"text": "a [SEP] b", "pair": "it"})
    yield variant("GPT-2's pair", GPT2, {}, PAIR)
    changes: list[tuple[str, Json]] = [
        (BERT, {"model_input_names": WITHOUT_TYPES}),
        (BERT, {"tokenizer_class": "DistilBertTokenizerFast"}),
        (BERT, {"tokenizer_class": "ElectraTokenizer"}),
        (BERT, {"tokenizer_class": "PreTrainedTokenizerFast"}),
        (BERT, {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": WITH_TYPES}),
        (ROBERTA, {"model_input_names": WITH_TYPES}),
        (GPT2, {"model_input_names": WITH_TYPES}),
    ]
    for base, keys in changes:
        yield variant(f"types: {keys}", base, changed(base, TOKENIZER_CONFIG, **keys), PAIR, IDS)
    for base in (ROBERTA, GPT2):
        files = {TOKENIZER: read(BERT, TOKENIZER), TOKENIZER_CONFIG: read(BERT, TOKENIZER_CONFIG)}
        yield variant("BERT's tokenizer on another family", base, files, PAIR, {"text": "the cat"})
    files = changed(BERT_VOCAB_TXT, CONFIG, tokenizer_class="DistilBertTokenizer")
    yield variant("the class in config.json", BERT_VOCAB_TXT, files, PAIR)


def word_piece_variants() -> Iterator[Json]:
    text = {"text": "The cát 東京 [E1] COVID [e1] <x>"}
    listed = {"35": {"content": "cát", "normalized": False}, "36": {"content": "<x>", "special": True}}
    changes: list[Json] = [
        {"do_lower_case": True},
        {"do_lower_case": True, "strip_accents": False},
        {"do_lower_case": False, "strip_accents": True},
        {"tokenize_chinese_chars": False},
        {"cls_token": "[MASK]", "unk_token": "mat"},
        {"additional_special_tokens": ["<x>", "[E1]"]},
        {"extra_special_tokens": {"entity_token": "<x>"}},
        {"added_tokens_decoder": listed},
    ]
    for base in (BERT, BERT_VOCAB_TXT):
        for keys in changes:
            yield variant(f"word pieces: {keys}", base, changed(base, TOKENIZER_CONFIG, **keys), text)
        files: Json = {"special_tokens_map.json": {"sep_token": {"content": "<x>"}, "mask_token": "[e1]"}}
        yield variant("special_tokens_map.json", base, files, text)
    yield variant("added_tokens.json beside tokenizer.json", BERT, {"added_tokens.json": {"COVID": 35}}, text)


def byte_level_variants() -> Iterator[Json]:
    text = {"text": "cat <mask> at é<|endoftext|>"}
    for base in (ROBERTA, GPT2):
        for keys in ({"add_prefix_space": True}, {"add_bos_token": True}):
            yield variant(f"bytes: {keys}", base, changed(base, TOKENIZER_CONFIG, **keys), PAIR)
        vocabulary = read(base, TOKENIZER)["model"]["vocab"]
        for token in ("at", "cat", "Ġat"):
            vocabulary[token] = len(vocabulary)
        files = {TOKENIZER: None, "vocab.json": vocabulary, "merges.txt": "#version: 0.2\na t\nc at\nĠ at\n"}
        yield variant("vocab.json alone", base, files | {TOKENIZER_CONFIG: None}, text, PAIR)
        mask = {"__type": "AddedToken", "content": "<mask>", "lstrip": True}
        settings = changed(base, TOKENIZER_CONFIG, add_bos_token=True, add_prefix_space=True, mask_token=mask)
        yield variant("vocab.json with settings", base, files | settings, text, PAIR)


def unigram_variants() -> Iterator[Json]:
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "▁", "▁cat", "cat", "a", "s", "at"]
    model = {"type": "Unigram", "unk_id": 3, "vocab": [[piece, -1.0] for piece in pieces]}
    tokenizer = read(ROBERTA, TOKENIZER) | {"model": model}
    for model_type in ("xlm-roberta", "camembert"):
        for settings in ({}, {"add_prefix_space": False}):
            files = changed(ROBERTA, CONFIG, model_type=model_type) | {TOKENIZER: tokenizer, TOKENIZER_CONFIG: settings}
            yield variant(f"{model_type}: {settings}", ROBERTA, files, PAIR, {"text": " cat  <mask> z "})


def picture_variants() -> Iterator[Json]:
    shapes = [LANDSCAPE, {"picture": [60, 155]}, {"picture": [21, 26]}]
    for number in range(6):
        yield variant(f"filter {number}", VIT, changed(VIT, PREPROCESSOR, resample=number), *shapes)
    shortest_edge = changed(VIT, PREPROCESSOR, size={"shortest_edge": 35})
    yield variant("the shortest edge", VIT, shortest_edge, *shapes)
    yield variant("a crop alone", VIT, changed(VIT, PREPROCESSOR, do_resize=False), *shapes)
    settings: list[Json] = [
        {"size": 32},
        {"size": 32, "feature_extractor_type": "ViTFeatureExtractor", "image_mean": 0.3, "image_std": 0.2},
        {"size": 32, "do_normalize": False},
        {"size": 32, "rescale_factor": 0.01},
        {"size": 32, "do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 70, 80]},
        {"size": 40, "do_center_crop": True, "crop_size": 32, "image_processor_type": "ViTImageProcessorFast"},
        {"size": {"height": 29, "width": 45}, "do_center_crop": True, "crop_size": 32},
        {"size": 36, "crop_size": 32, "image_processor_type": "CLIPImageProcessor"},
        {"size": 36, "crop_size": 32, "image_processor_type": "BitImageProcessor"},
        {"size": 32, "image_processor_type": "BeitImageProcessor"},
        {"crop_size": 32, "image_processor_type": "DeiTImageProcessor"},
    ]
    for keys in settings:
        yield variant(f"pictures: {keys}", VIT, {PREPROCESSOR: keys}, LANDSCAPE)
    nested = {"image_processor": {"size": 32, "image_processor_type": "ViTImageProcessor"}}
    yield variant("processor_config.json wins", VIT, {"processor_config.json": nested}, LANDSCAPE)
    silent = {"processor_class": "AnyProcessor"}
    yield variant("processor_config.json is silent", VIT, {"processor_config.json": silent}, LANDSCAPE)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    groups = {
        "config": config_variants(),
        "positions": position_variants(),
        "types": type_variants(),
        "wordPieces": word_piece_variants(),
        "byteLevel": byte_level_variants(),
        "unigram": unigram_variants(),
        "pictures": picture_variants(),
    }
    write_json(FIXTURES / "checkpoints/variants.json", {name: list(group) for name, group in groups.items()})

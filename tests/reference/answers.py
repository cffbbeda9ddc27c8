"""Makes tiny checkpoints with task heads, and records their answers and what silencing each head does to them.

The results go to tests/fixtures/answers. With --real, those of the checkpoints in tests/models.txt go there too.
"""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from recording import FIXTURES, packed, write_json

Json = dict[str, Any]

FOLDER = FIXTURES / "answers"
MODELS = Path(os.environ.get("ATTNSCOPE_MODELS", Path.home() / ".cache/attnscope/models"))

WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] the cat dog sat ran on a mat park in . big small red old ##s he she it"
VOCABULARY = WORDS.split()
SIZES = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 8}
TEXT = SIZES | {"vocab_size": len(VOCABULARY), "max_position_embeddings": 40}
DISTILBERT = {"dim": 12, "n_layers": 2, "n_heads": 3, "hidden_dim": 8, "vocab_size": 24, "max_position_embeddings": 16}
GPT2 = {"n_embd": 12, "n_layer": 2, "n_head": 3, "n_inner": 8, "vocab_size": 24, "n_positions": 16}
GPT2 |= {"bos_token_id": 2, "eos_token_id": 3}
PICTURE = SIZES | {"image_size": 8, "patch_size": 4}
CLASSES = {"id2label": {0: "none", 1: "animal", 2: "place"}}

NARROW = {"embedding_size": 6}
MODERN = TEXT | {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3}
LANGUAGE = TEXT | {"num_key_value_heads": 1, "head_dim": 4, "pad_token_id": 0}
WRITER = {"vocab_size": 24, "d_model": 12, "pad_token_id": 0, "decoder_start_token_id": 1, "eos_token_id": 3}
T5 = WRITER | {"d_kv": 4, "d_ff": 8, "num_layers": 2, "num_decoder_layers": 3, "num_heads": 3}
# These suit the tokenizer that it borrows.
T5 |= {"vocab_size": 320, "decoder_start_token_id": 0, "eos_token_id": 1}
BART = WRITER | {"encoder_layers": 2, "encoder_attention_heads": 3, "encoder_ffn_dim": 8, "max_position_embeddings": 16}
BART |= {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 8}

# The name of each fixture, its class, and its config.
TINY: list[tuple[str, str, Json]] = [
    ("bert_masked", "BertForMaskedLM", TEXT | {"hidden_act": "relu"}),
    ("bert_untied", "BertForMaskedLM", TEXT | {"tie_word_embeddings": False}),
    ("bert_sequence", "BertForSequenceClassification", TEXT | CLASSES),
    ("bert_one_logit", "BertForSequenceClassification", TEXT | {"num_labels": 1}),
    ("bert_labels", "BertForSequenceClassification", TEXT | CLASSES | {"problem_type": "multi_label_classification"}),
    ("bert_tokens", "BertForTokenClassification", TEXT | CLASSES),
    ("roberta_masked", "RobertaForMaskedLM", TEXT | {"hidden_act": "relu"}),
    ("roberta_sequence", "RobertaForSequenceClassification", TEXT | CLASSES),
    ("distilbert_masked", "DistilBertForMaskedLM", DISTILBERT),
    ("distilbert_sequence", "DistilBertForSequenceClassification", DISTILBERT | CLASSES),
    ("gpt2_next", "GPT2LMHeadModel", GPT2),
    ("gpt2_sequence", "GPT2ForSequenceClassification", GPT2 | CLASSES | {"pad_token_id": 0}),
    ("vit_sequence", "ViTForImageClassification", PICTURE | CLASSES),
    ("dinov2_sequence", "Dinov2ForImageClassification", PICTURE | CLASSES | {"mlp_ratio": 1}),
    ("mpnet_masked", "MPNetForMaskedLM", TEXT),
    ("electra_masked", "ElectraForMaskedLM", TEXT | NARROW | {"hidden_act": "relu"}),
    ("electra_sequence", "ElectraForSequenceClassification", TEXT | NARROW | CLASSES),
    ("electra_replaced", "ElectraForPreTraining", TEXT | NARROW | {"hidden_act": "relu"}),
    ("modernbert_masked", "ModernBertForMaskedLM", MODERN | {"classifier_activation": "silu"}),
    ("modernbert_sequence", "ModernBertForSequenceClassification", MODERN | CLASSES | {"classifier_pooling": "mean"}),
    ("modernbert_tokens", "ModernBertForTokenClassification", MODERN | CLASSES | {"classifier_bias": True}),
    ("llama_next", "LlamaForCausalLM", LANGUAGE),
    ("qwen2_next", "Qwen2ForCausalLM", LANGUAGE | {"tie_word_embeddings": True}),
    ("qwen3_sequence", "Qwen3ForSequenceClassification", LANGUAGE | CLASSES),
    ("mistral_tokens", "MistralForTokenClassification", LANGUAGE | CLASSES),
    ("t5_next", "T5ForConditionalGeneration", T5),
    ("bart_next", "BartForConditionalGeneration", BART),
]

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# Each repository, its class, a text and the token to read.
REAL: list[tuple[str, str, str, int | None]] = [
    ("google/bert_uncased_L-2_H-128_A-2", "AutoModelForMaskedLM", "The capital of France is [MASK].", 6),
    ("distilbert/distilbert-base-uncased", "AutoModelForMaskedLM", "The capital of France is [MASK].", 6),
    ("FacebookAI/roberta-base", "AutoModelForMaskedLM", "The capital of France is <mask>.", 6),
    ("distilbert/distilgpt2", "AutoModelForCausalLM", "One, two, three,", 5),
    (SENTIMENT, "AutoModelForSequenceClassification", "It was long, but not bad.", None),
    ("dslim/bert-base-NER", "AutoModelForTokenClassification", "Jordan left Washington.", 1),
    ("answerdotai/ModernBERT-base", "AutoModelForMaskedLM", "Paris is in [MASK].", 4),
]

BATCH = [[2, 5, 6, 4, 10, 11, 12, 15, 3], [2, 7, 9, 4, 3]]
TARGETS = [[1, 8, 9, 10, 5], [1, 6, 6, 7, 12]]
READ_TOKEN = 3
# The projection that follows the heads, in each family.
PROJECTION = re.compile(
    r"(attention\.output\.dense|out_lin|attn\.c_proj|o_proj|attn\.Wo|attention\.attn\.o|Attention\.o|attn\.out_proj)$"
)


def sharpened(class_name: str, config: Json) -> Any:
    model_class = getattr(transformers, class_name)
    model = model_class(model_class.config_class(**config)).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_gain = parameter.dim() == 1 and not name.endswith("bias")
            parameter.normal_(1.0 if is_gain else 0.0, 0.4)
    return model


def probabilities(model: Any, inputs: Json, token: int | None) -> torch.Tensor:
    """[items, answers]"""
    with torch.no_grad():
        logits = model(**inputs).logits
    if type(model).__name__ == "ElectraForPreTraining":
        logits = logits[..., None]
    if token is not None:
        logits = logits[:, token]
    is_independent = logits.shape[-1] == 1 or getattr(model.config, "problem_type", "") == "multi_label_classification"
    result: torch.Tensor = logits.sigmoid() if is_independent else logits.softmax(-1)
    return result


def silence(projection: torch.nn.Module, head: int, heads: int) -> torch.utils.hooks.RemovableHandle:
    def without_head(_: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        merged = arguments[0].clone()
        width = merged.shape[-1] // heads
        merged[..., head * width : (head + 1) * width] = 0
        return (merged, *arguments[1:])

    return projection.register_forward_pre_hook(without_head)


def site_of(name: str) -> str:
    if "EncDecAttention" in name or "encoder_attn" in name:
        return "cross"
    return "decoder" if "decoder." in name else "self"


def record(model: Any, inputs: Json, token: int | None, site: str = "self") -> list[Json]:
    """For each item: the best answers, and the fall of the first when each head is silenced."""
    best = probabilities(model, inputs, token)
    best = best.topk(min(5, best.shape[-1]))
    heads = model.config.num_attention_heads
    if site != "self":
        heads = getattr(model.config, "decoder_attention_heads", heads)
    falls = []
    for name, module in model.named_modules():
        for head in range(heads if PROJECTION.search(name) and site_of(name) == site else 0):
            with silence(module, head, heads):
                silenced = probabilities(model, inputs, token).gather(1, best.indices[:, :1])
            falls.append(best.values[:, 0] - silenced[:, 0])
    effects = torch.stack(falls, dim=1)
    items = zip(best.indices.tolist(), best.values, effects, strict=True)
    return [{"best": ids, "probabilities": packed(values), "effects": packed(fall)} for ids, values, fall in items]


def tiny_case(name: str, class_name: str, config: Json) -> Json:
    torch.manual_seed(sum(name.encode()))
    model = sharpened(class_name, config)
    model.save_pretrained(FOLDER / name)
    (FOLDER / name / "generation_config.json").unlink(missing_ok=True)
    if name in ("bert_masked", "bert_tokens"):
        (FOLDER / name / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    if name == "t5_next":
        for file in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(FIXTURES / "modern/t5_text" / file, FOLDER / name)

    if "Image" in class_name:
        write_json(
            FOLDER / name / "preprocessor_config.json",
            {"size": 8, "do_resize": False, "do_center_crop": False, "do_normalize": False},
        )
        pixels = torch.randint(256, (8, 8, 4))
        pixels[..., 3] = 255
        inputs = {"pixel_values": pixels[..., :3].permute(2, 0, 1)[None] / 255}
        return {"name": name, "pixels": pixels.flatten().tolist(), "items": record(model, inputs, None)}

    padding = model.config.pad_token_id or 0
    ids = torch.tensor([item + [padding] * (len(BATCH[0]) - len(item)) for item in BATCH])
    token = None if "Sequence" in class_name else READ_TOKEN
    inputs = {"input_ids": ids, "attention_mask": (ids != padding).long()}
    case: Json = {"name": name, "ids": BATCH, "token": token}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.tensor(TARGETS)
        case |= {"decoderIds": TARGETS} | {site: record(model, inputs, token, site) for site in ("decoder", "cross")}
    return case | {"items": record(model, inputs, token)}


def real_case(repo: str, class_name: str, text: str, token: int | None) -> Json:
    model = getattr(transformers, class_name).from_pretrained(MODELS / repo, dtype=torch.float32).eval()
    inputs = transformers.AutoTokenizer.from_pretrained(MODELS / repo)(text, return_tensors="pt")
    return {"name": repo, "text": text, "token": token, "items": record(model, dict(inputs), token)}


if __name__ == "__main__":
    write_json(FOLDER / "cases.json", [tiny_case(*case) for case in TINY])
    if "--real" in sys.argv:
        write_json(FOLDER / "real.json", [real_case(*case) for case in REAL])

"""Records what the encoder-decoders in tests/models.txt write, and their attention on it, into tests/fixtures/models."""

import wave
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from real_models import MODELS, PARAGRAPH, record
from recording import FIXTURES, write_json

TEXTS = ["translate English to German: The house is small, and the cat sleeps.", "summarize: " + PARAGRAPH * 4]
SPEECH = Path(__file__).parents[2] / "www" / "samples" / "speech.wav"


def recorded(model: Any, source: torch.Tensor, written: torch.Tensor) -> dict[str, object]:
    """`written` has the end token, which a decoder is not given."""
    ids = written[:, :-1]
    outputs = model(source, decoder_input_ids=ids, output_attentions=True, output_hidden_states=True)
    states = outputs.decoder_hidden_states[-1]
    parts = {
        "self": (outputs.encoder_attentions, outputs.encoder_last_hidden_state),
        "decoder": (outputs.decoder_attentions, states),
        "cross": (outputs.cross_attentions, states),
    }
    case = {kind: record(SimpleNamespace(attentions=maps, last_hidden_state=x)) for kind, (maps, x) in parts.items()}
    return {"written": ids[0].tolist(), **case}


def save(repo: str, cases: list[dict[str, object]]) -> None:
    write_json(FIXTURES / "models" / f"{repo.split('/')[1]}-written.json", cases)


def text_model(repo: str) -> None:
    model = AutoModelForSeq2SeqLM.from_pretrained(MODELS / repo, attn_implementation="eager").eval()
    tokenizer = AutoTokenizer.from_pretrained(MODELS / repo)
    cases: list[dict[str, object]] = []
    for text in TEXTS:
        ids = tokenizer(text, return_tensors="pt").input_ids
        greedy = {"num_beams": 1, "min_length": 0, "no_repeat_ngram_size": 0, "max_length": 225}
        cases.append({"text": text, "ids": ids[0].tolist(), **recorded(model, ids, model.generate(ids, **greedy))})
    save(repo, cases)


def whisper(repo: str) -> None:
    model = WhisperForConditionalGeneration.from_pretrained(MODELS / repo, attn_implementation="eager").eval()
    with wave.open(str(SPEECH)) as speech:
        assert (speech.getframerate(), speech.getnchannels(), speech.getsampwidth()) == (16_000, 1, 2)
        samples = np.frombuffer(speech.readframes(speech.getnframes()), "<i2") / 32_768
    extractor = WhisperFeatureExtractor.from_pretrained(MODELS / repo)
    features = extractor(samples.astype(np.float32), sampling_rate=16_000, return_tensors="pt").input_features
    written = model.generate(features, return_dict_in_generate=True).sequences
    case = recorded(model, features, written)
    del case["self"]
    save(repo, [{"samples": len(samples), **case}])


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    text_model("google-t5/t5-small")
    text_model("google/flan-t5-small")
    whisper("openai/whisper-tiny")

"""Saves random bf16 weights in the shape of Llama 3.2 1B, and the middle row of each map that PyTorch computes in f32."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

CONFIG = LlamaConfig(
    vocab_size=128_256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
    # Larger than usual, so that attention is far from uniform.
    initializer_range=0.03,
)


def save(folder: Path, ids: list[int]) -> None:
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    del model
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        maps = model.model(torch.tensor([ids]), output_attentions=True).attentions
    rows = torch.cat(maps)[:, :, len(ids) // 2]
    reference = {"parameters": model.num_parameters(), "rows": rows.flatten().tolist()}
    (folder / "reference.json").write_text(json.dumps(reference))


if __name__ == "__main__":
    save(Path(sys.argv[1]), json.loads(sys.argv[2]))

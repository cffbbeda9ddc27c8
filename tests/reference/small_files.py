"""Writes tiny checkpoints of each text family, and attention in the forms that people save, into tests/fixtures."""

from typing import Any

import numpy as np
import torch
import transformers

from recording import FIXTURES, packed, write_json

IDS = [2, 7, 5, 7, 3]
SIZES: dict[str, Any] = {"vocab_size": 12, "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
SIZES |= {"max_position_embeddings": 10, "attn_implementation": "eager"}


def family(name: str, model: Any, dtype: torch.dtype = torch.float32, shard: str = "1GB") -> dict[str, object]:
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(FIXTURES / "families" / name, max_shard_size=shard)
    outputs = model.float().eval().base_model(torch.tensor([IDS]), output_attentions=True)
    results = {"output": packed(outputs.last_hidden_state), "attention": packed(torch.cat(outputs.attentions))}
    return {"file": name, "options": {}, "ids": IDS, "lengths": [len(IDS)], **results}


def families() -> None:
    bert = transformers.BertConfig(intermediate_size=12, **SIZES)
    roberta = transformers.RobertaConfig(intermediate_size=12, **SIZES)
    distilbert = transformers.DistilBertConfig(hidden_dim=12, **SIZES)
    gpt2 = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **SIZES)
    cases = [
        family("bert", transformers.BertForSequenceClassification(bert)),
        family("bert_shards", transformers.BertForMaskedLM(bert), shard="2KB"),
        family("roberta_f16", transformers.RobertaModel(roberta), torch.float16),
        family("distilbert_bf16", transformers.DistilBertForQuestionAnswering(distilbert), torch.bfloat16),
        family("gpt2", transformers.GPT2Model(gpt2)),
    ]
    write_json(FIXTURES / "families" / "cases.json", cases)


def maps() -> None:
    """The same [layers, batch, heads, queries, keys] in each file, with the second item's last key as padding."""
    folder = FIXTURES / "maps"
    mask = torch.tensor([[1, 1, 1, 1], [1, 1, 1, 0]])
    attention = torch.randn(3, 2, 2, 4, 4).masked_fill(mask[:, None, None] == 0, -torch.inf).softmax(-1)
    tokens = [["a", "café", "猫", "."], ["b", "c", ".", "[PAD]"]]
    write_json(folder / "expected.json", {"attention": packed(attention)})
    saved = {"attentions": tuple(attention), "tokens": tokens, "attention_mask": mask}
    torch.save(saved | {"last_hidden_state": torch.randn(2, 4, 6), "past_key_values": None}, folder / "dictionary.pt")
    torch.save(saved, folder / "protocol_5.pt", pickle_protocol=5)
    torch.save(saved | {"attentions": attention.mT.contiguous().mT}, folder / "strided.pt")
    torch.save(saved | {"attentions": attention.tolist(), "attention_mask": mask.tolist()}, folder / "lists.pt")
    torch.save(saved, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    arrays = {"attentions": [np.asfortranarray(layer) for layer in attention.numpy()], "tokens": np.array(tokens)}
    arrays |= {"attention_mask": mask.numpy(), "losses": np.zeros(0), "step": np.array(3), "best": np.float32(1)}
    for protocol in (2, 4, 5):
        torch.save(arrays, folder / f"numpy_{protocol}.pt", pickle_protocol=protocol)
    big_endian = attention.numpy().astype(">f8")
    np.savez_compressed(folder / "deflated.npz", attention=big_endian, tokens=tokens, attention_mask=mask.bool())
    np.save(folder / "batch_first.npy", attention.transpose(0, 1).numpy())
    for layer, number in enumerate([2, 9, 10]):
        np.save(folder / f"layer{number}.npy", attention[layer].numpy())
    np.save(folder / "objects.npy", np.array([{}, []], dtype=object))
    torch.save(torch.zeros(1).expand(12, 12, 16_000, 16_000), folder / "expanded.pt")


if __name__ == "__main__":
    torch.manual_seed(1)
    families()
    maps()

import torch
from transformers import AutoModel, AutoTokenizer

name = "sentence-transformers/all-MiniLM-L6-v2"  # yours
model = AutoModel.from_pretrained(name, attn_implementation="eager").eval()
encoder = model.get_encoder() if model.config.is_encoder_decoder else model

if model.main_input_name == "input_ids":
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.save_pretrained("run")
    texts = ["The cat sat on the mat.", "It slept."]  # yours
    inputs = tokenizer(texts, padding=True, padding_side="right", return_tensors="pt")
    saved = {**inputs, "tokens": [tokenizer.convert_ids_to_tokens(ids) for ids in inputs["input_ids"]]}
else:
    inputs = {"pixel_values": torch.rand(1, 3, 224, 224)}  # yours, from the model's processor
    saved = {}

with torch.no_grad():
    outputs = encoder(**inputs, output_attentions=True, output_hidden_states=True)
if "input_ids" not in saved:
    saved["input"] = outputs.hidden_states[0]  # the vectors that enter the first layer
    saved["tokens"] = [f"t{place}" for place in range(saved["input"].shape[1])]

# Drop the folder "run". It has the weights, and attention.pt has the rest.
model.save_pretrained("run")
torch.save({**saved, "attentions": outputs.attentions, "output": outputs.last_hidden_state}, "run/attention.pt")

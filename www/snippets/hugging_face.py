import torch
from transformers import AutoModel, AutoTokenizer

name = "sentence-transformers/all-MiniLM-L6-v2"
inputs = AutoTokenizer.from_pretrained(name)("The cat sat on the mat.", return_tensors="pt")
outputs = AutoModel.from_pretrained(name, attn_implementation="eager")(**inputs, output_attentions=True)
torch.save({"attentions": outputs.attentions, "tokens": inputs.tokens()}, "attention.pt")

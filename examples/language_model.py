"""Tokenizes text once, packs it, and trains a tiny `transformers` model. Letters stand in for a real tokenizer.

python examples/language_model.py
"""

import json
import random
import tempfile
from pathlib import Path
from typing import Any

import forebay as fb
import numpy as np
import torch
from forebay.torch import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM


def make_text(path: Path) -> None:
    rng, words = random.Random(0), ["water", "runs", "down", "to", "the", "forebay"]
    lines = ({"text": " ".join(words[rng.randrange(5) :] * rng.randint(1, 2))} for _ in range(2000))
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def tokenize(sample: dict[str, Any]) -> dict[str, Any]:
    """With a real one: `{"input_ids": tokenizer(sample["text"])["input_ids"]}`."""
    return {"input_ids": np.frombuffer(sample["text"].encode(), np.uint8)}


def train(tokens: Path) -> None:
    torch.manual_seed(0)
    ds = fb.open(tokens).pack(128).select("input_ids", "position_ids", "labels")
    sizes: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=256, num_attention_heads=2, **sizes))
    optimiser, loader = torch.optim.Adam(model.parameters(), 0.01), DataLoader(ds, 16, shuffle=True)
    for epoch in range(3):
        for batch in loader:
            # With no mask and no cache, the model keeps documents apart by their positions.
            loss = model(**batch, use_cache=False).loss
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch}: loss {loss.item():.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_text(text := Path(scratch, "text.jsonl"))
        fb.convert(fb.open(text).map(tokenize), tokens := Path(scratch, "tokens.parquet"))
        train(tokens)

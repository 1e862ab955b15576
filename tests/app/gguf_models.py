"""A random model of each family that llama.cpp can run, with that family's kind of tokenizer."""

import json

from families import LONG_ROPE, YARN, save_weights
from family_tokenizers import FAMILIES as TOKENIZERS
from family_tokenizers import save_tokenizer
from published import LLAMA3_ROPE, make_tokenizer

# q8_0 takes rows in blocks of 32, which the MLP's last matrix does not have here.
SHAPE = {"hidden_size": 96, "head_dim": 16, "intermediate_size": 80, "max_position_embeddings": 512}
OWN_HEADS = {"head_dim": 32}
WIDE_WINDOW = {"sliding_window": 300}
PHI4_ROPE = LONG_ROPE | {key: LONG_ROPE[key][:6] for key in ("short_factor", "long_factor")}

# By name: the row of families.FAMILIES, the tokenizer, and what differs from that row.
MODELS = {
    "gpt2": ("gpt2", "gpt2", {}),
    "smollm2": ("llama-biases", "smollm2", OWN_HEADS | {"tie_word_embeddings": True}),
    "llama2": ("llama-biases", "llama2", {}),
    "llama3": ("llama-biases", "smollm3", {"rope_parameters": LLAMA3_ROPE}),
    "mistral": ("mistral", "mistral", WIDE_WINDOW),
    "mistral-nemo": ("mistral", "mistral-nemo", OWN_HEADS | {"sliding_window": None}),
    "qwen2": ("qwen2", "qwen2", WIDE_WINDOW),
    "qwen3": ("qwen3", "qwen3", OWN_HEADS | {"rope_parameters": YARN | {"attention_factor": 1.3}}),
    "gemma3": ("gemma3", "gemma3", {"head_dim": 256, "num_hidden_layers": 3}),
    "phi3": ("phi3", "phi3", WIDE_WINDOW),
    "phi4-mini": ("phi4-mini", "phi4-mini", {"rope_parameters": PHI4_ROPE}),
    "olmo2": ("olmo2", "olmo2", {"tie_word_embeddings": True}),
    "smollm3": (
        "smollm3",
        "smollm3",
        WIDE_WINDOW
        | {
            "num_hidden_layers": 5,
            "no_rope_layers": None,
            "attention_bias": False,
            "mlp_bias": False,
        },
    ),
}


def save_gguf_model(name, folder, **changes):
    family, tokenizer, options = MODELS[name]
    if tokenizer in TOKENIZERS:
        save_tokenizer(tokenizer, folder)
    else:
        make_tokenizer(tokenizer).save_pretrained(folder)
    file = json.loads((folder / "tokenizer.json").read_text())
    size = 1 + max(*file["model"]["vocab"].values(), *(t["id"] for t in file["added_tokens"]))
    stops = {"bos_token_id": None, "eos_token_id": None}
    save_weights(family, folder, **SHAPE | options | stops | {"vocab_size": size} | changes)
    (folder / "generation_config.json").unlink()
    return folder

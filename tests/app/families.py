"""A small random model of each family, as transformers writes it."""

import copy
import shutil

import torch
from transformers import AutoConfig, AutoModelForCausalLM

# Nothing is a power of two, and the tests' sequences of 24 to 30 tokens are longer than a window.
SHAPE = {
    "vocab_size": 503,
    "hidden_size": 42,
    "intermediate_size": 77,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "max_position_embeddings": 96,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": None,
}
WINDOW = {"sliding_window": 7}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 24}
LONG_ROPE = {
    "rope_type": "longrope",
    "short_factor": [1 + pair / 10 for pair in range(9)],
    "long_factor": [2.0 + pair for pair in range(9)],
    "partial_rotary_factor": 0.75,
}
LOCAL_AND_GLOBAL = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 900.0},
}

# By name: the model type, and what its config has beside SHAPE. Every model type needs a row.
FAMILIES = {
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "qwen2": ("qwen2", WINDOW | {"use_sliding_window": True, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"rope_parameters": YARN, "tie_word_embeddings": True}),
    "mistral": ("mistral", WINDOW),
    "gemma3": (
        "gemma3_text",
        WINDOW
        | {
            "head_dim": 256,
            "query_pre_attn_scalar": 300,
            "sliding_window_pattern": 2,
            "rope_parameters": LOCAL_AND_GLOBAL,
        },
    ),
    "phi3": ("phi3", WINDOW),
    "phi4-mini": (
        "phi3",
        {"hidden_size": 144, "original_max_position_embeddings": 16, "rope_parameters": LONG_ROPE},
    ),
    "olmo2": ("olmo2", {}),
    "smollm3": (
        "smollm3",
        WINDOW
        | {
            "no_rope_layers": [0, 1],
            "use_sliding_window": True,
            "rope_parameters": YARN | {"rope_theta": 900.0},
            "attention_bias": True,
            "mlp_bias": True,
        },
    ),
}
# The model types that take model.sliding_window.
WITH_WINDOW = {"mistral", "phi3", "gemma3_text"}


def save_weights(name, folder, **changes):
    model_type, options = (FAMILIES | {"gpt2": ("gpt2", {"n_inner": 77})})[name]
    torch.manual_seed(1)
    config = AutoConfig.for_model(model_type, **copy.deepcopy(SHAPE | options | changes))
    model = AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # so that norms and biases count
        deviation = 0.2 if parameter.dim() == 1 else 0.6 / parameter.shape[1] ** 0.5
        parameter.data += torch.randn_like(parameter) * deviation
    model.save_pretrained(folder)


def save_family(name, sentencepiece_model, folder):
    save_weights(name, folder)
    shutil.copy(sentencepiece_model, folder / "tokenizer.model")
    return folder

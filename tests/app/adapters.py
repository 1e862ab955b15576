"""Adapters and quantized models as peft and bitsandbytes make them."""

import shutil
from functools import partial
from unittest import mock

import torch
from peft import LoraConfig, get_peft_model
from published import load
from transformers import AutoModelForCausalLM, BitsAndBytesConfig


def save_adapter(base, folder, **options):
    """B is not zero, so that every tensor counts and has a gradient."""
    model = load(base)
    torch.manual_seed(2)
    options = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear"} | options
    options["fan_in_fan_out"] = model.config.model_type == "gpt2"
    model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **options))
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and "lora_A" not in name:
            parameter.data += torch.randn_like(parameter) * 0.1
    model.save_pretrained(folder)
    return folder


def load_in_nf4(folder, device="cpu", **options):
    """Their CPU kernel for the absmaxes goes through a table, which misses the nearest level for
    one in 500. So a CPU takes their PyTorch implementation, which rounds as their CUDA kernel does.
    """
    import bitsandbytes  # noqa: F401

    options = {"bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": torch.float32} | options
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", **options)
    op = torch.ops.bitsandbytes.quantize_blockwise
    portable = partial(op.default._op_dk, torch._C.DispatchKey.CompositeExplicitAutograd)
    with mock.patch.object(op, "default", portable if device == "cpu" else op.default):
        return AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, quantization_config=config, device_map=device
        )


def save_in_nf4(source, folder, **options):
    model = load_in_nf4(source, **options)
    model.save_pretrained(folder)
    for file in source.glob("tokenizer*"):
        shutil.copy(file, folder)
    return model


def dequantized(model):
    """The matrices that bitsandbytes has quantized, by name."""
    from bitsandbytes.functional import dequantize_4bit

    return {
        name: dequantize_4bit(parameter.data, parameter.quant_state).cpu()
        for name, parameter in model.named_parameters()
        if hasattr(parameter, "quant_state")
    }


def with_values_of(quantized, source):
    """A plain fp32 model. On some CPUs, bitsandbytes' own layers compute in bf16."""
    model = load(source)
    for name, values in dequantized(quantized).items():
        model.get_parameter(name).data = values.T if model.config.model_type == "gpt2" else values
    return model

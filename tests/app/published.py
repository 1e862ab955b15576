"""Small models and tokenizers of the published kinds, made by transformers and tokenizers."""

import json
import subprocess
import warnings
from pathlib import Path

import torch
from support import PROSE, TRAINYARD
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

# The judges' models are tiny, and several workers share the cores.
torch.set_num_threads(1)

CONTEXT = 96
BEGIN, END, END_OF_TURN = "<s>", "</s>", "<|eot|>"
WORDS = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+"
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
# By kind: the model type, its options, and how it is saved.
KINDS = {
    "gpt2": ("gpt2", {}, {}),
    "smollm2": ("llama", {"num_key_value_heads": 2, "tie_word_embeddings": True}, {}),
    "llama2": ("llama", {"head_dim": 12}, {"dtype": torch.float16}),
    "llama2-metaspace": ("llama", {}, {}),
    "llama3": (
        "llama",
        {"num_key_value_heads": 1, "rope_parameters": LLAMA3_ROPE},
        {"dtype": torch.bfloat16, "max_shard_size": "40KB"},
    ),
}


def byte_level_tokenizer(kind):
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind == "llama3"))
    first = {
        "gpt2": [],
        "smollm2": [pre_tokenizers.Digits(individual_digits=True)],
        "llama3": [pre_tokenizers.Split(Regex(WORDS), "isolated")],
    }[kind]
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind != "llama3")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*first, spell])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=spell.alphabet())
    tokenizer.train_from_iterator([PROSE[:100_000]], trainer)
    return tokenizer


def sentencepiece_style_tokenizer(kind):
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    reserved = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=reserved)
    learner.train_from_iterator([PROSE[:100_000]], trainer)
    merges = [tuple(merge) for merge in json.loads(learner.to_str())["model"]["merges"]]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = Tokenizer(models.BPE(learner.get_vocab(), merges, **options))
    if kind == "llama2":
        steps = [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    back = [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*back, decoders.Strip(" ", left=1)])
    return tokenizer


def make_tokenizer(kind):
    make = sentencepiece_style_tokenizer if kind.startswith("llama2") else byte_level_tokenizer
    tokenizer = make(kind)
    tokenizer.add_special_tokens([BEGIN, END, END_OF_TURN])
    if kind.startswith("llama"):
        begin = [(BEGIN, tokenizer.token_to_id(BEGIN))]
        tokenizer.post_processor = processors.TemplateProcessing(f"{BEGIN} $A", None, begin)
    begin = END if kind == "gpt2" else BEGIN
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=begin, eos_token=END)


def save_model(kind, folder):
    model_type, options, saving = KINDS[kind]
    tokenizer = make_tokenizer(kind)
    config = AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer) + 5,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=CONTEXT,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.convert_tokens_to_ids([END, END_OF_TURN]),
        **(options | ({"intermediate_size": 72} if model_type == "llama" else {})),
    )
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # so that norms and biases count, and attention is sharp
        parameter.data += torch.randn_like(parameter) * 0.2
    model.get_output_embeddings().weight.data[len(tokenizer) :] = 0
    if kind.startswith("llama2"):  # decoders differ on bytes that form no character
        model.get_output_embeddings().weight.data[1 + 0x80 : 1 + 0x100] = 0
    model.to(saving.get("dtype", torch.float32))
    model.save_pretrained(folder, max_shard_size=saving.get("max_shard_size", "1GB"))
    tokenizer.save_pretrained(folder)
    return folder


def load(folder):
    if (folder / "adapter_config.json").exists():
        return load_adapter(folder)
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def base_of(adapter):
    return Path(
        json.loads((adapter / "adapter_config.json").read_text())["base_model_name_or_path"]
    )


def load_adapter(folder, base=None):
    """Trainable, but without dropout. peft only warns of tensors or keys that do not fit."""
    from peft import PeftModel

    base = base or load(base_of(folder))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Found missing adapter keys|Unexpected keyword")
        return PeftModel.from_pretrained(base, folder, is_trainable=True, torch_device="cpu").eval()


def folders_beneath(folder):
    is_adapter = (folder / "adapter_config.json").exists()
    return [*folders_beneath(base_of(folder)), folder] if is_adapter else [folder]


def assert_same_logits(folder, model=None):
    tokens = [(37 * index + 11) % 400 for index in range(30)]
    printer = [Path(TRAINYARD).with_name("print_logits"), *folders_beneath(folder)]
    printed = json.loads(subprocess.check_output(printer, input=json.dumps(tokens).encode()))
    model = model or load(folder)
    # Prefix by prefix, since LongRoPE's angles depend on the length.
    prefixes = [torch.tensor([tokens[: length + 1]]) for length in range(len(tokens))]
    expected = torch.stack([model(prefix).logits[0, -1] for prefix in prefixes])
    found = torch.tensor([printed["whole"], printed["cached"]])
    error = (found - expected).abs().max() / expected.abs().max()
    print(f"logits within {error:.1e}")
    assert error < 1e-4


def edit_json(file, change):
    fields = json.loads(file.read_text())
    change(fields)
    fields.pop("self_checksum", None)
    file.write_text(json.dumps(fields))

"""A damaged or unsupported model is bad input. The limit on memory shows a huge allocation."""

import json
import shutil
import struct

import pytest
import torch
from published import edit_json
from safetensors.torch import load_file, save_file

LIMITED = ("prlimit", f"--data={2 * 2**30}")
DEEP = b"[" * 100_000 + b"]" * 100_000
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


def rewrite(change):
    return lambda file: file.write_bytes(change(file.read_bytes()))


def update(part=None, **fields):
    return lambda file: edit_json(file, lambda top: (top[part] if part else top).update(fields))


def tensors(change):
    return lambda file: save_file(change({k: v.clone() for k, v in load_file(file).items()}), file)


def first_entry(**fields):
    def change(content):
        end = 8 + struct.unpack("<Q", content[:8])[0]
        header = json.loads(content[8:end])
        header["model.norm.weight"].update(fields)
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + content[end:]

    return rewrite(change)


def without_norm(stored):
    return {name: value for name, value in stored.items() if name != "model.norm.weight"}


FAULTS = [
    (WEIGHTS, rewrite(lambda content: content[:5]), "cut short"),
    (WEIGHTS, rewrite(lambda content: content[:-9]), "cut short"),
    (WEIGHTS, rewrite(lambda content: content + b"more"), "after its last tensor"),
    (WEIGHTS, rewrite(lambda content: struct.pack("<Q", 2**60) + content[8:]), "no safetensors"),
    (WEIGHTS, rewrite(lambda _: struct.pack("<Q", len(DEEP)) + DEEP), "damaged"),
    (WEIGHTS, first_entry(data_offsets=[0, 128]), "does not start where"),
    (WEIGHTS, first_entry(data_offsets=[-4, 0]), "cut short"),
    (WEIGHTS, first_entry(shape=[2**40]), "config.json implies"),
    (WEIGHTS, first_entry(dtype="I32"), "is I32"),
    (WEIGHTS, first_entry(dtype="F16"), "do not fit its shape"),
    (WEIGHTS, tensors(without_norm), "no tensor model.norm.weight"),
    (WEIGHTS, tensors(lambda stored: stored | {"score.weight": torch.ones(2)}), "score.weight"),
    (
        WEIGHTS,
        tensors(
            lambda stored: stored | {"lm_head.weight": stored["model.embed_tokens.weight"] + 1}
        ),
        "tie_word_embeddings",
    ),
    (WEIGHTS, lambda file: file.rename(file.with_name("pytorch_model.bin")), "never loaded"),
    ("config.json", rewrite(lambda content: content[:50]), "not valid JSON"),
    ("config.json", rewrite(lambda _: b'{"model_type": ' + DEEP + b"}"), "nested over 100 deep"),
    ("config.json", update(model_type="mixtral"), '"mixtral"'),
    ("config.json", update(vocab_size=16_000_000), "config.json implies"),
    ("config.json", update(vocab_size=500), "do not belong together"),
    ("config.json", update(num_hidden_layers=1), "model.layers.1"),
    ("config.json", update(num_hidden_layers=4000), "no tensor model.layers.2"),
    ("config.json", update(num_attention_heads=0), "num_attention_heads"),
    ("config.json", update(hidden_act="gelu"), "hidden_act"),
    ("config.json", update(attention_bias=True), "no tensor model.layers.0.self_attn.q_proj.bias"),
    ("config.json", update(quantization_config={"bits": 4}), "quantization_config"),
    ("config.json", update("rope_parameters", rope_type="dynamic"), '"dynamic"'),
    ("config.json", update(rope_scaling={"type": "dynamic", "factor": 2}), '"dynamic"'),
    ("config.json", update(rope_scaling={"rope_type": "llama3"}), "factor"),
    ("tokenizer.json", rewrite(lambda content: content[:-500]), "not valid JSON"),
    ("tokenizer.json", rewrite(lambda _: DEEP), "nested"),
    ("tokenizer.json", rewrite(lambda _: b"{}"), "no whole tokenizer"),
    ("tokenizer.json", update("model", type="WordPiece"), "WordPiece"),
    ("tokenizer.json", update("model", dropout=0.1), "dropout"),
    ("tokenizer.json", update("model", vocab={"a": 2**40}), "ids from 0 up"),
    ("tokenizer.json", update("model", merges=[["a", "no such"]]), "vocab lacks"),
    ("tokenizer.json", update(normalizer={"type": "NFKC"}), "NFKC"),
    ("tokenizer.json", update(pre_tokenizer={"type": "Split", "behavior": "Contiguous"}), "Contig"),
    ("tokenizer.json", update("model", merges=[["a"]]), "pairs of tokens"),
    ("tokenizer.json", update(pre_tokenizer={"type": "Whitespace"}), "Whitespace"),
    ("tokenizer.json", update(post_processor={"type": "RobertaProcessing"}), "Roberta"),
    ("tokenizer.json", update(added_tokens=[{"id": 2**31 - 1, "content": "<x>"}]), "must have"),
    ("tokenizer.json", lambda file: file.unlink(), "neither tokenizer.json"),
    ("tokenizer_config.json", rewrite(lambda content: content[:20]), "not valid JSON"),
    ("tokenizer_config.json", update(eos_token="<nowhere>"), "<nowhere>"),
    ("tokenizer_config.json", update(add_eos_token=True), "add_eos_token"),
    ("tokenizer_config.json", update(added_tokens_decoder={"905": {"content": "<x>"}}), "<x>"),
    ("added_tokens.json", lambda file: file.write_text('{"<x>": 903}'), "<x>"),
    ("generation_config.json", update(eos_token_id="2"), "eos_token_id"),
]


@pytest.mark.parametrize(("file", "damage", "message"), FAULTS)
def test_exit_2_and_the_cause(project, published, file, damage, message):
    damage(shutil.copytree(published("smollm2"), project.path / "model") / file)
    assert message in project.refused("generate", "model", "--device=cpu", under=LIMITED)


@pytest.mark.parametrize("name", ["../other.safetensors", "ABSOLUTE", "weights.bin"])
def test_an_index_stays_in_its_folder(project, published, name):
    folder = shutil.copytree(published("smollm2"), project.path / "model")
    name = name.replace("ABSOLUTE", str(project.path / "other.safetensors"))
    (folder / WEIGHTS).rename(folder / name)
    (folder / INDEX).write_text(json.dumps({"weight_map": {"model.norm.weight": name}}))
    assert "in its own folder" in project.refused("run", "a.toml", "--set=model.pretrained=model")


def test_a_missing_shard(project, published):
    shard = next(shutil.copytree(published("llama3"), project.path / "model").glob("model-*2-*"))
    shard.unlink()
    assert shard.name in project.refused("generate", "model")


def test_a_huge_context_costs_nothing(project, published):
    folder = shutil.copytree(published("smollm2"), project.path / "model")
    update(max_position_embeddings=2**24)(folder / "config.json")
    options = ["--max-tokens=3", "--temperature=0", "--device=cpu"]
    found = project.json("generate", "model", *options, under=LIMITED)
    assert found == project.json("generate", published("smollm2"), *options)

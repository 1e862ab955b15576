"""GGUF files, as llama.cpp's Python package reads them. tests/integrations runs them."""

import json

import numpy as np
import pytest
from adapters import save_adapter
from chats import CHATML
from gguf_models import MODELS, save_gguf_model
from published import edit_json, load
from support import sets, train_sentencepiece


def read(file):
    import gguf

    reader = gguf.GGUFReader(file)
    fields = {name: field.contents() for name, field in reader.fields.items()}
    return fields, {tensor.name: tensor for tensor in reader.tensors}


def export(project, model, *flags):
    log = project.run("export", model, "--out=m.gguf", *flags).stderr
    return *read(project.path / "m.gguf"), log


@pytest.mark.parametrize("name", MODELS)
def test_each_tensor_has_the_name_that_llama_cpp_gives_it(project, name):
    import gguf

    folder = save_gguf_model(name, project.path / "model")
    fields, tensors, _ = export(project, folder)
    architecture = fields["general.architecture"]
    known = {text: value for value, text in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], fields[f"{architecture}.block_count"])
    for ours, parameter in load(folder).named_parameters():
        theirs = names.get_name(ours, try_suffixes=(".weight", ".bias"))
        assert tensors[theirs].n_elements == parameter.numel()
    assert len(fields["tokenizer.ggml.tokens"]) == tensors["token_embd.weight"].shape[1]


@pytest.mark.parametrize(
    ("dtype", "expected"), [("fp16", "F16"), ("bf16", "BF16"), ("q8_0", "Q8_0")]
)
def test_smaller_types_have_the_bytes_of_the_reference(project, dtype, expected):
    import gguf

    folder = save_gguf_model("qwen2", project.path / "model")
    exact = {name: np.array(tensor.data) for name, tensor in export(project, folder)[1].items()}
    for name, tensor in export(project, folder, f"--dtype={dtype}")[1].items():
        odd_rows = dtype == "q8_0" and "ffn_down" in name
        kind = "F32" if exact[name].ndim == 1 else "F16" if odd_rows else expected
        assert tensor.tensor_type.name == kind, name
        assert tensor.data.tobytes() == gguf.quantize(exact[name], tensor.tensor_type).tobytes(), (
            name
        )


def test_an_adapter_is_merged_and_the_template_and_stop_tokens_go_along(project, chat_model):
    save_adapter(chat_model, project.path / "adapter")
    fields, tensors, _ = export(project, "adapter")
    merged = load(project.path / "adapter").merge_and_unload().model.layers[1].mlp.up_proj.weight
    assert tensors["blk.1.ffn_up.weight"].data == pytest.approx(merged.detach().numpy(), abs=1e-6)
    assert fields["tokenizer.chat_template"] == CHATML
    stops = [fields[f"tokenizer.ggml.{role}_token_id"] for role in ("eos", "eot")]
    assert [fields["tokenizer.ggml.tokens"][token] for token in stops] == ["</s>", "<|eot|>"]


def test_our_own_tokenizer_gets_no_leading_space(project, finished):
    fields = export(project, finished.run_dir)[0]
    assert fields["tokenizer.ggml.add_space_prefix"] is False
    assert fields["tokenizer.ggml.add_bos_token"] is False
    settings = json.loads((finished.run_dir / "model/tokenizer_config.json").read_text())
    assert settings["add_prefix_space"] is False  # which llama.cpp's converter reads


def test_only_an_intact_export_is_skipped_or_replaced(copy):
    command = ["export", "runs/a", "--out=new/m.gguf"]
    file = copy.path / "new/m.gguf"
    assert copy.json(*command, "--dry-run")["format"] == "gguf"
    assert not file.parent.exists()
    assert [copy.json(*command)["up_to_date"] for _ in range(2)] == [False, True]
    assert "replacing" in copy.run(*command, "--dtype=bf16").stderr
    assert [path.name for path in file.parent.iterdir()] == ["m.gguf"]
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    assert "new/m.gguf: is no export of ours, or has been changed" in copy.refused(*command)
    assert "is a folder" in copy.refused("export", "runs/a", "--format=gguf", "--out=corpus")
    assert "add --format gguf" in copy.refused("export", "runs/a", "--out=m", "--dtype=q8_0")


@pytest.mark.parametrize(
    ("name", "changes", "problem"),
    [
        ("qwen2", {"head_dim": 24}, "a head_dim other than"),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("smollm3", {"mlp_bias": True}, "mlp_bias"),
        ("smollm3", {"no_rope_layers": [0, 1, 1, 1, 1]}, "other no_rope_layers"),
        ("gemma3", {"layer_types": ["full_attention", *["sliding_attention"] * 2]}, "layer_types"),
        (
            "qwen3",
            {"rope_parameters": {"rope_type": "yarn", "factor": 2.0, "beta_fast": 9.0}},
            "its",
        ),
    ],
)
def test_what_llama_cpp_would_compute_differently_is_refused(project, name, changes, problem):
    save_gguf_model(name, project.path / "model", **changes)
    assert f"model with {problem}" in project.refused("export", "model", "--out=m.gguf")


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        ("unigram", {}, "it is not BPE"),
        ("bpe", {"byte_fallback": True}, "llama.cpp lacks its step Precompiled"),
        (
            "bpe",
            {"normalization_rule_name": "identity", "remove_extra_whitespaces": False},
            "it has no byte fallback",
        ),
    ],
)
def test_a_sentencepiece_model_that_it_would_read_differently(project, kind, options, reason):
    train_sentencepiece(project.path / "t.model", 500, kind, **options)
    project.run("train", "a.toml", "--steps=1", *sets({"tokenizer.path": "t.model"}))
    assert reason in project.refused("export", "runs/a", "--out=m.gguf")


def test_an_unknown_split_pattern_or_a_token_without_its_merge_is_refused(project, published):
    error = project.refused("export", published("llama3"), "--out=m.gguf")
    assert "its pre-tokenizer is none of those built into llama.cpp" in error
    folder = save_gguf_model("llama2", project.path / "model")
    edit_json(folder / "tokenizer.json", lambda fields: fields["model"]["merges"].pop(0))
    assert "no merge makes its token" in project.refused("export", folder, "--out=m.gguf")


@pytest.mark.parametrize(
    ("name", "caveat"),
    [
        ("mistral", "the file's context is that window: 300 tokens"),
        ("qwen3", "does not normalize text to NFC"),
        ("phi4-mini", "run it with --ctx-size 16"),
        ("mistral-nemo", "only approximates"),
    ],
)
def test_what_llama_cpp_does_differently_in_rare_cases_is_told(project, name, caveat):
    assert caveat in export(project, save_gguf_model(name, project.path / "model"))[2]

"""Each model family against transformers."""

import functools
import json
import re
import shutil

import pytest
import torch
from families import FAMILIES, WITH_WINDOW
from published import assert_same_logits, edit_json, load
from replica import Setup, assert_same_first_gradients, assert_same_twenty_steps
from support import assert_same_run, logged, losses, rewind, sets

MODEL_TYPES = list(dict.fromkeys(model_type for model_type, _ in FAMILIES.values()))
GPU = pytest.mark.gpu
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]


def changed_copy(project, folder, remove=(), **fields):
    def change(config):
        config.update(fields)
        for key in remove:
            del config[key]

    copy = shutil.copytree(folder, project.path / "model")
    edit_json(copy / "config.json", change)
    return copy


def test_every_model_type_has_a_row(project):
    choices = project.json("settings")["model.architecture"]["takes"]
    assert set(re.findall(r'"(\w+)"', choices)) == {"gpt2", *MODEL_TYPES}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("device", DEVICES)
def test_fp32_logits_gradients_and_twenty_steps(project, folder_of, name, device):
    setup = Setup(project, {"model.pretrained": str(folder_of(name))}, device, "fp32")
    # What we have saved unchanged is the source to them, and they are us, with and without a cache.
    assert_same_logits(folder_of(name))
    assert_same_logits(folder_of(name), load(setup.start / "model"))
    assert_same_first_gradients(setup, 1e-4)
    assert_same_twenty_steps(setup, least_gain=0.5)  # a vocabulary of 500 leaves less to gain
    assert_same_logits(project.path / "runs/twenty/model")


@GPU
@pytest.mark.parametrize("name", FAMILIES)
def test_fused_bf16_gradients(project, folder_of, name):
    setup = Setup(project, {"model.pretrained": str(folder_of(name))}, "cuda", "bf16")
    assert_same_first_gradients(setup, 3e-2)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("device", DEVICES)
def test_greedy_text_and_scores(project, folder_of, name, device):
    folder, model = folder_of(name), load(folder_of(name))
    ids = functools.partial(project.json, "tokenize", folder)
    options = ["--prompt=The value", "--temperature=0", "--max-tokens=25", f"--device={device}"]
    ours = project.json("generate", folder, *options)["tokens"]
    tokens = ids(stdin=b"The value")
    for token in ours:
        assert token == model(torch.tensor([tokens])).logits[0, -1, :500].argmax()
        tokens.append(token)
    assert len(ours) == 25

    # In one batch, on both sides of LongRoPE's original context.
    texts = ["A name is bound.", "The value of an expression is computed from left to right." * 2]
    project.write("items.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    project.write("t.toml", '[evaluate.tasks.t]\nkind = "perplexity"\npath = "items.jsonl"')
    scores = project.json("evaluate", "t.toml", "--model", folder, f"--device={device}")
    nats = 0
    for text in texts:
        tokens = torch.tensor([1, *ids(stdin=text.encode())])
        logits = model(tokens[None, :-1]).logits[0]
        nats += torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="sum").item()
    bits_per_byte = nats / torch.tensor(2.0).log().item() / len("".join(texts))
    assert scores["metrics"]["t.bits_per_byte"] == pytest.approx(bits_per_byte, rel=1e-5)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_from_scratch(project, model_type):
    settings = {"model.architecture": model_type, "model.head_width": 10, "model.layers": 6}
    if model_type in WITH_WINDOW:
        settings["model.sliding_window"] = 5
    command = ["run", "a.toml", "--steps=20", *sets(settings)]
    warned = "PreTrainedTokenizerFast" in project.run(*command).stderr
    assert warned == (model_type == "qwen2")
    lines = logged(project.run_dir)
    assert lines[-1]["train.loss"] < lines[0]["train.loss"] - 0.5
    assert_same_logits(project.run_dir / "model")
    saved = load(project.run_dir / "model")
    assert (saved.config.model_type, saved.config.head_dim) == (model_type, 10)
    assert getattr(saved.config, "sliding_window", None) == settings.get("model.sliding_window")
    planned = project.json("bench", "a.toml", "--dry-run", *sets(settings))
    assert planned["parameters"] == saved.num_parameters()

    resumed = project.copied_to(project.path / "copy")
    rewind(resumed.run_dir, 10)
    resumed.run(*command)
    assert_same_run(resumed.run_dir, project.run_dir)


@pytest.mark.parametrize("layers", [1, 3, 4, 9])
def test_a_new_smollm3_has_no_rope_in_every_fourth_layer(project, layers):
    settings = {"model.architecture": "smollm3", "model.layers": layers}
    project.run("train", "a.toml", "--steps=2", *sets(settings))
    assert_same_logits(project.run_dir / "model")
    assert load(project.run_dir / "model").config.no_rope_layers == ([1, 1, 1, 0] * 3)[:layers]


@GPU
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_fp8_follows_bf16(project, model_type):
    if not project.has_fp8():
        pytest.skip("needs a GPU with fp8")
    settings = {"model.architecture": model_type, "model.width": 64, "model.ffn_width": 192}
    if model_type in WITH_WINDOW:
        settings["model.sliding_window"] = 9
    settings["optimizer.lr"] = 1e-3  # at the usual rate the loss spikes, where rounding decides
    for precision in ("bf16", "fp8"):
        options = ["--device=cuda", f"--mixed-precision={precision}", f"--name={precision}"]
        project.run("train", "a.toml", *options, *sets(settings))
    runs = project.path / "runs"
    assert losses(runs / "fp8") == pytest.approx(losses(runs / "bf16"), rel=0.02)


OLDER_SPELLINGS = [
    (
        "gemma3",
        ["rope_parameters", "layer_types"],
        {
            "rope_theta": 900.0,
            "rope_local_base_freq": 50.0,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            "sliding_window_pattern": 2,
        },
    ),
    ("gemma3", ["rope_parameters", "query_pre_attn_scalar", "head_dim"], {}),
    ("qwen2", ["layer_types"], {"max_window_layers": 0}),
    ("qwen2", ["layer_types"], {"use_sliding_window": False, "max_window_layers": 0}),
    (
        "qwen2",
        ["rope_parameters"],
        {"rope_scaling": {"type": "yarn", "factor": 3.0, "beta_fast": 2, "truncate": False}},
    ),
    (
        "qwen3",
        ["rope_parameters"],
        {"rope_scaling": {"type": "yarn", "factor": 8.0, "mscale": 2.0, "mscale_all_dim": 0.5}},
    ),
    ("mistral", [], {"sliding_window": None}),
    (
        "phi4-mini",
        ["rope_parameters"],
        {
            "partial_rotary_factor": 0.5,
            "rope_scaling": {"type": "longrope", "short_factor": [1.5] * 6, "long_factor": [7] * 6},
        },
    ),
    ("smollm3", ["no_rope_layers", "layer_types"], {"no_rope_layer_interval": 2}),
    ("smollm3", ["no_rope_layers", "layer_types"], {"no_rope_layer_interval": 1}),
    ("smollm3", ["rope_parameters", "tie_word_embeddings"], {"no_rope_layers": [1, 0, 1]}),
    (
        "smollm3",
        ["rope_parameters", "layer_types"],
        {"rope_theta": 5e6, "rope_scaling": None, "use_sliding_window": False},
    ),
]


@pytest.mark.parametrize(("name", "remove", "fields"), OLDER_SPELLINGS)
def test_configs_as_they_are_published(project, folder_of, name, remove, fields):
    folder = changed_copy(project, folder_of(name), remove, **fields)
    assert_same_logits(folder)
    project.run("train", "a.toml", f"--set=model.pretrained={folder}", "--steps=1", "--lr=0")
    assert_same_logits(folder, load(project.run_dir / "model"))


def test_gemma_is_warned_of_fp16_and_keeps_its_padding_and_pattern(project, folder_of):
    folder = changed_copy(project, folder_of("gemma3"), pad_token_id=3)
    command = ["train", "a.toml", "--steps=1", f"--set=model.pretrained={folder}"]
    assert "overflow fp16" in project.run(*command, "--mixed-precision=fp16", "--name=b").stderr
    assert "overflow fp16" not in project.run(*command).stderr
    saved = json.loads((project.run_dir / "model/config.json").read_text())
    assert (saved["pad_token_id"], saved["sliding_window_pattern"]) == (3, 2)


def test_long_rope_by_its_first_name(project, folder_of):
    folder = shutil.copytree(folder_of("phi4-mini"), project.path / "model")
    edit_json(
        folder / "config.json", lambda config: config["rope_parameters"].update(rope_type="su")
    )
    assert_same_logits(folder, load(folder_of("phi4-mini")))


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("qwen3", {"model_type": "qwen3_moe"}, '"qwen3_moe" is not one of gpt2, llama, qwen2'),
        ("gemma3", {"model_type": "gemma3"}, "gemma3_text"),
        ("gemma3", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"layer_types": ["chunked_attention"] * 2}, "chunked_attention"),
        ("qwen2", {"layer_types": ["full_attention"]}, "each of 2 layers"),
        ("qwen2", {"use_sliding_window": False}, "no sliding_window is in use"),
        ("qwen2", {"rope_scaling": {"type": "dynamic", "factor": 2}}, '"longrope"'),
        ("qwen3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("mistral", {"layer_types": ["full_attention"] * 2}, "layer_types"),
        ("phi3", {"rope_scaling": {"type": "yarn", "factor": 2}}, '"yarn"'),
        ("phi3", {"rope_scaling": {"type": "longrope", "short_factor": [1]}}, "list of 12"),
        ("phi3", {"rope_parameters": {"partial_rotary_factor": 0.3}}, "would turn 7"),
        ("smollm3", {"no_rope_layers": [1]}, "each of 2 layers"),
        ("smollm3", {"no_rope_layers": [1, 2]}, "must be 1 or 0"),
        ("smollm3", {"use_sliding_window": False}, "no sliding_window is in use"),
    ],
)
def test_other_options_are_refused_by_name(project, folder_of, name, fields, message):
    assert message in project.refused("generate", changed_copy(project, folder_of(name), **fields))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.sliding_window": 8}, "model.sliding_window: a new llama model has no sliding"),
        ({"model.head_width": 7}, "model.head_width: RoPE turns pairs"),
        (
            {"model.architecture": "gpt2", "model.kv_heads": 2, "model.head_width": 8},
            "model.head_width: the heads of gpt2",
        ),
    ],
)
def test_settings_that_a_family_lacks(project, settings, message):
    assert message in project.refused("run", "a.toml", *sets(settings))

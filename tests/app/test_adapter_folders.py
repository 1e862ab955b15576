"""Reading peft's folders, finding their bases, and exporting."""

import json
import shutil

import pytest
import torch
from adapters import save_adapter
from peft import LoraConfig, get_peft_model
from published import assert_same_logits, edit_json, load
from safetensors.torch import load_file, save_file
from support import assert_same_run, rewind, sets, snapshot, summary
from transformers import AutoTokenizer, GenerationConfig

GREEDY = ["--prompt=The value", "--temperature=0", "--max-tokens=8", "--device=cpu"]
TRAIN = ["a.toml", *sets({"model.pretrained": "base", "lora.rank": 2, "train.steps": 20})]


@pytest.fixture
def base(project, published):
    return shutil.copytree(published("smollm2"), project.path / "base")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama3", {"use_rslora": True, "target_modules": r".*\.1\..*_proj"}),
        ("llama3", {"target_modules": ["k_proj"], "layers_to_transform": [0]}),
        ("gpt2", {"bias": "all"}),
        ("gpt2", {"bias": "lora_only", "target_modules": ["c_fc"]}),
        ("smollm2", {"modules_to_save": ["lm_head"]}),
        ("smollm2", {"modules_to_save": ["embed_tokens"]}),
        ("smollm2", {"modules_to_save": ["embed_tokens", "lm_head", "norm"]}),
        ("smollm2", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
        ("llama3", {"modules_to_save": ["o_proj"], "target_modules": ["q_proj"]}),
    ],
)
def test_pefts_options_are_honoured(project, published, kind, options):
    adapter = save_adapter(published(kind), project.path / "adapter", **options)
    assert_same_logits(adapter)
    project.run("export", adapter, "--out=merged", "--dtype=fp32")
    assert_same_logits(adapter, load(project.path / "merged"))
    assert project.json("generate", adapter, *GREEDY) == project.json("generate", "merged", *GREEDY)


def test_an_adapter_with_a_larger_vocabulary(project, base):
    model = load(base)
    model.resize_token_embeddings(model.config.vocab_size + 9)
    model = get_peft_model(model, LoraConfig(init_lora_weights=False))
    model.save_pretrained(project.path / "adapter", save_embedding_layers=True)
    assert_same_logits(project.path / "adapter", model.eval())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"use_dora": True}, "use_dora must be one of [false], but is true. Merge this adapter"),
        ({"rank_pattern": {"q_proj": 2}}, "rank_pattern"),
        ({"alpha_pattern": {"q_proj": 2}}, "alpha_pattern"),
        ({"target_parameters": ["mlp.experts"]}, "target_parameters"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights"),
        ({"peft_type": "IA3"}, "peft_type"),
        ({"r": 5}, "its base and rank imply"),
        ({"base_model_name_or_path": None}, "names none"),
        ({"base_model_name_or_path": "/nowhere"}, "/nowhere: does not exist"),
        ({"base_model_name_or_path": "."}, "names itself"),
    ],
)
def test_others_are_refused_by_name(project, base, fields, message):
    adapter = save_adapter(base, project.path / "adapter")
    edit_json(adapter / "adapter_config.json", lambda config: config.update(fields))
    assert message in project.refused("generate", adapter)


def test_tensors_that_are_missing_or_have_no_place(project, base):
    adapter = save_adapter(base, project.path / "adapter", target_modules=["q_proj", "lm_head"])
    assert "not on embeddings or the head" in project.refused("generate", adapter)
    file = save_adapter(base, project.path / "other") / "adapter_model.safetensors"
    save_file({k: v.clone() for k, v in list(load_file(file).items())[1:]}, file)
    assert "has no tensor" in project.refused("generate", "other")
    file.rename(file.with_suffix(".bin"))
    assert "never loaded" in project.refused("generate", "other")


def test_a_base_is_found_after_a_move(project, base, tmp_path_factory):
    project.run("run", *TRAIN)
    expected = project.json("generate", "runs/a", *GREEDY)
    together = project.copied_to(tmp_path_factory.mktemp("moved") / "project")
    base.rename(project.path / "elsewhere")
    assert together.json("generate", "runs/a", *GREEDY) == expected

    assert "base_model_name_or_path" in project.refused("generate", "runs/a")
    assert project.json("tokenize", "runs/a", stdin=b"a")  # needs no base
    rewind(project.run_dir, 10)
    project.run("run", *TRAIN, "--set=model.pretrained=elsewhere")
    assert_same_run(project.run_dir, together.run_dir)


def test_a_relative_base_beside_pefts_adapter(project, base):
    (project.path / "models").mkdir()
    adapter = save_adapter(base, project.path / "models/adapter")
    expected = project.json("generate", adapter, *GREEDY)
    base.rename(project.path / "models/base")
    edit_json(adapter / "adapter_config.json", lambda c: c.update(base_model_name_or_path="base"))
    assert project.json("generate", adapter, *GREEDY) == expected
    log = project.run("generate", adapter, *GREEDY).stderr
    assert log.count("taking models/base as the base of models/adapter") == 1


def test_an_adapter_beside_whole_weights_is_not_ignored_silently(project, base):
    for file in save_adapter(base, project.path / "adapter").glob("adapter_*"):
        shutil.copy(file, base)
    assert "adapter beside it is not applied" in project.run("generate", "base", *GREEDY).stderr


def test_a_changed_base_is_noticed(project, base):
    project.run("run", *TRAIN)
    edit_json(base / "config.json", lambda config: config.update(rms_norm_eps=0.1))
    assert "config.json has changed" in project.run("generate", "runs/a", *GREEDY).stderr
    stored = {name: one.clone() for name, one in load_file(base / "model.safetensors").items()}
    stored["model.norm.weight"][0] += 1
    save_file(stored, base / "model.safetensors")
    changed = "weights of base have changed"
    assert changed in project.refused("generate", "runs/a")
    assert changed in project.refused("export", "runs/a", "--out=merged")
    rewind(project.run_dir, 10)
    assert changed in project.refused("run", *TRAIN)


@pytest.mark.parametrize(
    ("flag", "dtype"),
    [([], torch.bfloat16), (["--dtype=fp16"], torch.float16), (["--dtype=fp32"], torch.float32)],
)
def test_an_export_is_pefts_merge_rounded_once(project, published, flag, dtype):
    adapter = save_adapter(published("llama3"), project.path / "adapter")
    project.run("export", adapter, "--out=deep/merged", *flag)
    found = load_file(project.path / "deep/merged/model.safetensors")
    expected = load(adapter).merge_and_unload().state_dict()
    torch.testing.assert_close(found, {name: one.to(dtype) for name, one in expected.items()})
    config = json.loads((project.path / "deep/merged/config.json").read_text())
    assert getattr(torch, config["dtype"]) == dtype


def test_other_fields_of_the_tokenizer_and_generation_are_kept(project, base):
    fields = {"model_max_length": 77, "unk_token": "<s>", "padding_side": "left"}
    edit_json(base / "tokenizer_config.json", lambda config: config.update(fields))
    sampling = {"do_sample": True, "temperature": 0.6, "repetition_penalty": 1.1}
    edit_json(base / "generation_config.json", lambda config: config.update(sampling))
    project.run("run", *TRAIN)
    project.run("export", "runs/a", "--out=merged")
    for folder in (project.run_dir / "model", project.path / "merged"):
        tokenizer = AutoTokenizer.from_pretrained(folder)
        assert {key: getattr(tokenizer, key) for key in fields} == fields
        assert tokenizer("A <s> b") == AutoTokenizer.from_pretrained(base)("A <s> b")
        assert sampling.items() <= GenerationConfig.from_pretrained(folder).to_dict().items()


def test_an_export_replaces_only_its_own(project, base):
    command = ["export", "base", "--out=out"]
    project.run(*command, "--dry-run")
    assert not (project.path / "out").exists()
    assert not project.json(*command)["up_to_date"]
    assert not project.json(*command, "--dtype=bf16")["up_to_date"]
    project.write("out/README.md", "mine")
    before = snapshot(project.path)
    assert project.json(*command, "--dtype=bf16")["up_to_date"]
    assert snapshot(project.path) == before
    assert "README.md, which a new export would delete" in project.refused(*command)
    assert "something other than an export" in project.refused("export", "base", "--out=corpus")
    assert "what this export reads" in project.refused("export", "base", "--out=base")


def test_an_export_keeps_edits(project, base):
    command = ["export", "base", "--out=out"]
    project.run(*command)
    assert "replacing the earlier export of base" in project.run(*command, "--dtype=bf16").stderr
    edit_json(project.path / "out/config.json", lambda c: c.update(max_position_embeddings=999))
    before = snapshot(project.path)
    assert project.json(*command, "--dtype=bf16")["up_to_date"]
    assert "config.json was edited" in project.refused(*command, "--dtype=fp16")
    assert snapshot(project.path) == before


@pytest.mark.parametrize(
    ("out", "message"),
    [(".", "working directory"), ("a.toml/deep/out", "a.toml is a file"), ("link", "nowhere")],
)
def test_places_where_no_export_can_go(project, base, out, message):
    (project.path / "link").symlink_to("gone")
    assert message in project.refused("export", "base", f"--out={out}")


def test_fp16_that_would_overflow(project, base):
    stored = {name: one.clone() for name, one in load_file(base / "model.safetensors").items()}
    stored["model.norm.weight"][0] = 1e5
    save_file(stored, base / "model.safetensors")
    project.run("export", "base", "--out=out", "--dtype=bf16")
    assert "too large for fp16" in project.refused("export", "base", "--out=out", "--dtype=fp16")


def test_the_models_type_can_be_chosen_and_changed(copy):
    exact = load_file(copy.run_dir / "model/model.safetensors")
    exact, before = {name: one.clone() for name, one in exact.items()}, summary(copy.run_dir)
    copy.run("run", "a.toml", "--set=checkpoint.model_dtype=bf16")
    found = load_file(copy.run_dir / "model/model.safetensors")
    assert all(found[name].equal(one.bfloat16()) for name, one in exact.items())
    scores = [one["metrics"]["validation.loss"] for one in (summary(copy.run_dir), before)]
    assert 0 < abs(scores[0] - scores[1]) < 0.01
    assert_same_logits(copy.run_dir / "model")

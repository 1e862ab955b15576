"""Models of transformers in Trainyard, and the other way round."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from published import KINDS, LLAMA3_ROPE, assert_same_logits, edit_json, load
from safetensors.torch import load_file, save_file
from support import assert_same_run, checkpoint, logged, read_shards, rewind, summary
from transformers import AutoTokenizer

LOAD_ALL = """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer, logging
logging.disable_progress_bar()
for folder in sys.argv[1:]:
    prompt = AutoTokenizer.from_pretrained(folder)("The value", return_tensors="pt")
    AutoModelForCausalLM.from_pretrained(folder).generate(**prompt, max_new_tokens=2)
"""


def tune(project, source, *arguments, **options):
    return project.run("run", "a.toml", f"--set=model.pretrained={source}", *arguments, **options)


def assert_same_greedy_text(project, folder, device="cpu"):
    options = ["--prompt=The value of", "--temperature=0", "--max-tokens=25", f"--device={device}"]
    ours = project.json("generate", folder, *options)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("The value of", return_tensors="pt").input_ids
    theirs = load(folder).generate(prompt, max_new_tokens=25)[0].tolist()
    if ours["stop"] == "end_of_text":
        theirs.pop()
    assert ours["tokens"] == theirs[prompt.shape[1] :]
    assert tokenizer.decode(theirs).endswith("The value of" + ours["text"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_their_model_gives_their_text(project, published, kind, device):
    assert_same_greedy_text(project, published(kind), device)


@pytest.mark.parametrize("kind", KINDS)
def test_in_and_out_again(project, published, kind):
    assert_same_logits(published(kind))
    tune(project, published(kind), "--steps=1", "--lr=0", "--set=model.context=16", "--name=same")
    assert_same_logits(published(kind), load(project.path / "runs/same/model"))

    tune(project, published(kind), "--steps=20")
    assert logged(project.run_dir)[-1]["train.loss"] < logged(project.run_dir)[0]["train.loss"]
    assert_same_logits(project.run_dir / "model")
    assert_same_greedy_text(project, project.run_dir / "model")
    source, saved = (load(folder) for folder in (published(kind), project.run_dir / "model"))
    assert saved.generation_config.eos_token_id == source.generation_config.eos_token_id
    assert saved.config.max_position_embeddings == source.config.max_position_embeddings


def test_all_that_we_write_loads_without_a_warning(finished, project, published):
    folders = [finished.run_dir / "model", checkpoint(finished.run_dir, 10)]
    for kind in ("gpt2", "llama2", "llama3"):
        tune(project, published(kind), "--steps=1", f"--name={kind}")
        folders.append(project.path / "runs" / kind / "model")
    result = subprocess.run([sys.executable, "-c", LOAD_ALL, *folders], capture_output=True)
    assert (result.returncode, result.stderr.decode()) == (0, "")
    assert_same_logits(folders[0])
    assert_same_greedy_text(project, folders[0])


@pytest.mark.parametrize(
    "names", [["wte.weight"], ["lm_head.weight"], ["wte.weight", "lm_head.weight"]]
)
def test_tied_weights_under_either_name_and_old_names(project, published, names):
    folder = shutil.copytree(published("gpt2"), project.path / "model")
    stored = load_file(folder / "model.safetensors")
    tensors = {name.removeprefix("transformer."): value for name, value in stored.items()}
    embedding = tensors.pop("wte.weight")
    tensors |= {name: embedding.clone() for name in names} | {"h.0.attn.bias": torch.ones(4).bool()}
    save_file(tensors, folder / "model.safetensors")
    assert_same_logits(folder, load(published("gpt2")))


def test_rope_is_read_and_written_in_both_spellings(project, published):
    folder = shutil.copytree(published("llama3"), project.path / "model")
    scaling = {key: value for key, value in LLAMA3_ROPE.items() if key != "rope_theta"}
    old = {"rope_parameters": None, "rope_theta": 500.0, "rope_scaling": scaling}
    edit_json(folder / "config.json", lambda config: config.update(old))
    assert_same_logits(folder, load(published("llama3")))

    tune(project, folder, "--steps=1")
    written = json.loads((project.run_dir / "model/config.json").read_text())
    assert {key: written[key] for key in old} == old | {"rope_parameters": LLAMA3_ROPE}


def test_an_added_token_past_the_embedding_matters_only_in_the_data(project, published):
    folder = shutil.copytree(published("smollm2"), project.path / "model")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([*(f"<spare{index}>" for index in range(5)), "<image>"])
    tokenizer.save_pretrained(folder)
    assert tokenizer.convert_tokens_to_ids("<image>") == load(folder).config.vocab_size
    tune(project, folder, "--steps=2")
    assert_same_greedy_text(project, project.run_dir / "model")
    assert "the prompt holds the added token <image>" in project.refused(
        "generate", folder, "--prompt=An <image>"
    )

    project.write("items.jsonl", '{"text": "An <image>"}')
    project.write("t.toml", '[evaluate.tasks.t]\nkind = "perplexity"\npath = "items.jsonl"')
    for command, holder in [
        (["evaluate", "t.toml", "--model=model"], "the task t"),
        (
            ["evaluate", "a.toml", "--model=model", "--set=data.validation=items.jsonl"],
            "the validation data",
        ),
        (
            [
                "run",
                "a.toml",
                "--name=b",
                "--set=model.pretrained=model",
                "--set=data.train=items.jsonl",
                "--set=data.validation=corpus",
            ],
            "the training data",
        ),
    ]:
        assert f"{holder} holds the added token <image>" in project.run(*command, code=2).stderr
    assert not (project.path / "runs/b").exists()


def test_a_run_without_joins_pieces_keeps_its_cuts_at_16_kib(project, published):
    text = "." * 2 + "the" * 8000
    project.write("long.txt", text)
    settings = [
        f"--set=model.pretrained={published('gpt2')}",
        "--set=data.train=long.txt",
        "--set=data.validation=corpus",
    ]
    project.run("train", "a.toml", "--steps=1", *settings)
    tokenizer = AutoTokenizer.from_pretrained(published("gpt2"))

    def prepared():
        return read_shards(project.json("prepare", "runs/a")["train"]["folder"])[0][:-1]

    whole = tokenizer(text).input_ids
    assert prepared() == whole
    edit_json(project.run_dir / "manifest.json", lambda manifest: manifest.pop("joins_pieces"))
    assert (
        prepared() == tokenizer(text[:16384]).input_ids + tokenizer(text[16384:]).input_ids != whole
    )


def test_the_defaults_are_one_gentle_epoch(project, published):
    project.write("b.toml", f'data.train = "corpus"\nmodel.pretrained = "{published("gpt2")}"')
    tokens = project.json("prepare", "b.toml")["train"]["tokens"]
    project.run("run", "b.toml", "--device=cpu", "--set=optimizer.schedule=constant")
    assert summary(project.path / "runs/b")["metrics"]["train.tokens"] == tokens
    assert logged(project.path / "runs/b")[-1]["train.lr"] == 5e-5
    assert "skipped" in project.run("run", "runs/b").stderr


def test_a_run_resumes_without_its_source(project, published):
    source = shutil.copytree(published("llama3"), project.path / "source")
    tune(project, source, "--name=unbroken", "--set=model.dropout=0.1")
    tune(project, source, "--set=model.dropout=0.1")
    rewind(project.run_dir, 20)
    shutil.rmtree(source)
    shutil.rmtree(project.path / "runs/.data")
    project.run("run", "runs/a")
    assert_same_run(project.run_dir, project.path / "runs/unbroken")

    other = f"--set=model.pretrained={published('llama2')}"
    assert "model.pretrained names other content" in project.refused("run", "a.toml", other)


def test_a_run_serves_as_pretrained_and_a_sweep_varies_it(finished, project, published):
    sources = json.dumps([str(finished.run_dir), str(published("gpt2"))])
    project.write("s.toml", f'extends = "a.toml"\nsweep.matrix."model.pretrained" = {sources}')
    trials = project.json("sweep", "s.toml", "--steps=2")["trials"]
    assert {trial["settings"]["model.pretrained"] for trial in trials} == set(json.loads(sources))
    assert [trial["status"] for trial in trials] == ["finished"] * 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.layers=3", "comes from model.pretrained"),
        ("tokenizer.vocab_size=300", "comes from model.pretrained"),
        ("model.size=small", "cannot be set together"),
        ("model.context=97", "only 96 positions"),
    ],
)
def test_settings_that_contradict_the_model(project, published, setting, message):
    source = f"--set=model.pretrained={published('gpt2')}"
    assert message in project.refused("run", "a.toml", source, f"--set={setting}")

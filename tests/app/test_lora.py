"""Training adapters, against peft."""

import json
import shutil

import pytest
from adapters import save_adapter
from families import FAMILIES
from jobs import processes
from published import assert_same_logits, load, load_adapter
from replica import Setup, assert_same_first_gradients, assert_same_twenty_steps
from safetensors.torch import load_file
from support import (
    assert_same_but_for_rounding,
    assert_same_run,
    checkpoint,
    losses,
    rewind,
    sets,
    summary,
)

GPU = pytest.mark.gpu
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]
SHAPE = {"lora.rank": 4, "lora.alpha": 6}


def lora(base, **more):
    settings = {f"lora.{key}": value for key, value in ({"rank": 4} | more).items()}
    return sets({"model.pretrained": str(base), "train.steps": 20} | settings)


@pytest.mark.parametrize("name", ["gpt2", *FAMILIES])
@pytest.mark.parametrize("device", DEVICES)
def test_logits_gradients_and_twenty_steps(project, folder_of, name, device):
    theirs = save_adapter(folder_of(name), project.path / "theirs")
    setup = Setup(project, SHAPE | {"model.pretrained": str(theirs)}, device, "fp32")
    assert_same_logits(theirs)
    assert_same_logits(theirs, load(setup.start / "model"))
    assert_same_first_gradients(setup, 1e-4)
    assert_same_twenty_steps(setup, least_gain=None)
    ours = project.path / "runs/twenty/model"
    before, after = (
        summary(run)["metrics"]["validation.loss"] for run in (setup.start, ours.parent)
    )
    assert after < before - 0.02
    assert_same_logits(ours)
    project.run("export", ours, "--out=merged")
    assert_same_logits(ours, load(project.path / "merged"))


@GPU
@pytest.mark.parametrize("name", ["qwen3", "phi4-mini", "gemma3"])
def test_fused_bf16_gradients(project, folder_of, name):
    theirs = save_adapter(folder_of(name), project.path / "theirs")
    setup = Setup(project, SHAPE | {"model.pretrained": str(theirs)}, "cuda", "bf16")
    assert_same_first_gradients(setup, 3e-2)


@pytest.mark.parametrize("kind", ["smollm2", "llama3"])  # tied, and not
def test_some_targets_beside_modules_that_are_trained_in_full(project, published, kind):
    settings = {
        "model.pretrained": str(published(kind)),
        "lora.rank": 3,
        "lora.targets": ["q_proj", "layers.1.mlp.up_proj"],
        "lora.also_train": ["embed_tokens", "lm_head", "norm"],
    }
    setup = Setup(project, settings, "cpu", "fp32")
    assert_same_logits(published(kind), load(setup.start / "model"))  # B starts at zero
    ours = setup.run("trained", "--steps=10", "--lr=1e-2") / "model"
    assert_same_logits(ours)
    project.run("export", ours, "--out=merged", "--dtype=fp32")
    assert_same_logits(ours, load(project.path / "merged"))
    stored = load_file(ours / "adapter_model.safetensors")
    assert len(stored) == 2 * 3 + 3
    head = load(published(kind)).lm_head.weight
    assert (stored["base_model.model.lm_head.weight"] - head).abs().max() > 0.01


def test_a_run_holds_the_adapter_alone(project, published):
    plan = project.json("run", "a.toml", *lora(published("llama3")), "--dry-run")
    assert plan["settings"]["optimizer.lr"] == 5e-3
    assert plan["memory"]["scoring_gib"] > 0
    project.run("run", "a.toml", *lora(published("llama3")))
    model = project.run_dir / "model"
    assert {file.name for file in model.iterdir()} == {
        "adapter_base.json",
        "adapter_config.json",
        "adapter_model.safetensors",
        "checksums.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    }
    theirs = load(model)
    assert theirs.peft_config["default"].lora_alpha == 8
    trainable, total = theirs.get_nb_trainable_parameters()
    assert (plan["trainable_parameters"], plan["parameters"]) == (trainable, total - trainable)
    state = load_file(checkpoint(project.run_dir, 20) / "optimizer.safetensors")
    assert sum(one.numel() for one in state.values()) == 2 * trainable + 3
    a = load_file(checkpoint(project.run_dir, 10) / "adapter_model.safetensors")
    a = a["base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"]
    assert a.std() == pytest.approx((3 * 32) ** -0.5, rel=0.2)
    assert losses(project.run_dir)[-1] < losses(project.run_dir)[0]


@pytest.mark.parametrize(
    "more",
    [{}, {"lora.dropout": 0.2, "optimizer.name": "muon"}, {"model.quantize": "nf4"}],
    ids=["plain", "dropout-muon", "nf4"],
)
@pytest.mark.parametrize("device", DEVICES)
def test_exact_resume_and_several_ranks(project, published, more, device):
    more = more | {"run.device": device, "run.deterministic": True, "train.precision": "fp32"}
    command = ["train", "a.toml", *lora(published("smollm2")), *sets(more)]
    project.run(*command, processes(1))
    resumed = project.copied_to(project.path / "copy")
    rewind(resumed.run_dir, 10)
    resumed.run(*command, processes(1))
    assert_same_run(resumed.run_dir, project.run_dir)
    placement = {"train.shard": "optimizer", "train.recompute": "blocks"}
    project.run(*command, processes(2), *sets(placement), "--name=two")
    assert_same_but_for_rounding(project.path / "runs/two", project.run_dir, 2e-3)


def test_dropout_changes_training_alone(project, published):
    theirs = save_adapter(published("smollm2"), project.path / "theirs")
    for rate in (0, 0.5):
        project.run("train", "a.toml", *lora(theirs, dropout=rate), "--lr=0", f"--name=p{rate}")
    without, dropped = project.path / "runs/p0", project.path / "runs/p0.5"
    assert losses(without)[0] != pytest.approx(losses(dropped)[0], abs=1e-3)
    scores = [summary(run)["metrics"]["validation.loss"] for run in (without, dropped)]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"alpha": 20}, "continuing the adapter"),
        ({"rank": 5}, "first merging the adapter"),
        ({"targets": ["q_proj"]}, "first merging the adapter"),
        ({"targets": ["all-linear"]}, "continuing the adapter"),
        ({"rank": 0}, "first merging the adapter"),
    ],
)
def test_a_pretrained_adapter_keeps_its_function(project, published, settings, said):
    theirs = save_adapter(published("llama3"), project.path / "theirs")
    assert said in project.run("run", "a.toml", *lora(theirs, **settings), "--lr=0").stderr
    project.run("export", project.run_dir, "--out=merged", "--dtype=fp32")
    assert_same_logits(project.path / "merged", load(theirs))


def test_an_adapter_on_a_merged_one(project, published):
    theirs = save_adapter(published("llama3"), project.path / "theirs")
    project.run("run", "a.toml", *lora(theirs, rank=2))
    ours = project.run_dir / "model"
    assert_same_logits(ours, load_adapter(ours, load(theirs).merge_and_unload()))


def test_a_longer_run_goes_on_from_an_adapter(project, published):
    command = ["train", "a.toml", *lora(published("smollm2")), "--set=optimizer.schedule=constant"]
    project.run(*command)
    project.run(*command, "--set=train.steps=30", "--name=whole")
    project.run(*command, "--set=train.steps=30", "--name=more", "--set=train.from=runs/a")
    assert losses(project.path / "runs/more") == losses(project.path / "runs/whole")[20:]


def test_a_sweep_over_rank_and_alpha_and_a_nightly_of_its_best(project, published):
    project.write(
        "s.toml",
        f"""extends = "a.toml"
model.pretrained = {json.dumps(str(published("smollm2")))}
train.steps = 10
[sweep.matrix]
lora.rank = [2, 8]
lora.alpha = [4, 32]
""",
    )
    project.run("sweep", "s.toml")
    configs = project.path.glob("runs/s-sweep/trials/*/model/adapter_config.json")
    found = {(c["r"], c["lora_alpha"]) for c in (json.loads(file.read_text()) for file in configs)}
    assert found == {(2, 4), (2, 32), (8, 4), (8, 32)}
    best = min(
        summary(trial.parent)["metrics"]["validation.loss"]
        for trial in project.path.glob("runs/s-sweep/trials/*/model")
    )
    project.run("nightly", "s.toml")
    (scored,) = project.path.glob("runs/s-nightly/**/summary.json")
    assert summary(scored.parent)["metrics"]["validation.loss"] == pytest.approx(best)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"lora.targets": ["q_prj"]},
            "none of this model's matrices in the blocks, which are down",
        ),
        ({"lora.targets": ["lm_head"]}, "lora.targets"),
        ({"lora.targets": []}, "not empty"),
        ({"lora.also_train": ["o_proj"]}, "embeddings, head and norms"),
        ({"lora.rank": 0, "model.quantize": "nf4"}, "set lora.rank"),
    ],
)
def test_bad_settings(project, published, settings, message):
    assert message in project.refused("run", "a.toml", *lora(published("smollm2")), *sets(settings))


def test_settings_that_would_do_nothing(project, published):
    assert "set model.pretrained" in project.refused("run", "a.toml", "--set=lora.rank=4")
    settings = sets({"model.pretrained": str(published("smollm2")), "lora.alpha": 8})
    assert "set lora.rank" in project.refused("run", "a.toml", *settings)


def test_init_writes_a_config_that_works_as_it_is(project, published):
    shutil.copytree(published("smollm2"), project.path / 'my "model" {1}')
    project.run("init", "tuned", "--finetune", 'my "model" {1}')
    result = project.json("run", "tuned/experiment.toml", "--device=cpu")
    assert result["status"] == "finished"
    assert_same_logits(project.path / "runs/experiment/model")
    assert "does not exist" in project.refused("init", "other", "--finetune=./missing")

    project.write("on-hub/chats.jsonl", "mine")
    project.run("init", "on-hub", "--finetune=org/name")
    assert 'pretrained = "org/name"' in (project.path / "on-hub/experiment.toml").read_text()
    assert (project.path / "on-hub/chats.jsonl").read_text() == "mine"


def test_the_default_rate(project, published):
    project.write("d.toml", 'data.train = "corpus"')
    plan = project.json("run", "d.toml", *lora(published("smollm2")), "--dry-run")
    assert plan["settings"]["optimizer.lr"] == 2e-4

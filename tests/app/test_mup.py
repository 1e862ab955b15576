"""model.base_width: a wider model moves as its base does, and is an ordinary model on disk."""

import pytest
import torch
from support import assert_same_run, checkpoint, read_shards, rewind, sets, summary
from transformers import AutoModelForCausalLM

BASE, WIDE = 32, 512


def train(project, name, settings):
    """Four steps at a rate that suits the base width."""
    steps = {"train.steps": 4, "optimizer.warmup_steps": 0, "optimizer.schedule": "constant"}
    shape = {
        "model.kv_heads": 2,
        "train.batch_size": 4,
        "checkpoint.every": 1,
        "optimizer.lr": 2e-3,
    }
    project.run("train", "a.toml", f"--name={name}", *sets(steps | shape | settings))
    return project.path / "runs" / name


def activations(folder, tokens):
    """The outputs of the embedding and of each branch, and the logits."""
    model, found = AutoModelForCausalLM.from_pretrained(folder), {}
    for name, module in model.named_modules():
        if name.endswith(("embed_tokens", "wte", "o_proj", "down_proj", "c_proj", "lm_head")):
            module.register_forward_hook(lambda _, __, out, name=name: found.update({name: out}))
    with torch.no_grad():
        model(tokens)
    return found


def growth(project, settings):
    """The largest factor between the two widths, in how far three steps move each activation."""
    tokens = torch.tensor(
        read_shards(project.json("prepare", "a.toml")["train"]["folder"])[0][:256]
    )
    moves = []
    for width in (BASE, WIDE):
        run = train(project, f"{width}-{len(settings)}", settings | {"model.width": width})
        first, last = (activations(checkpoint(run, step), tokens.view(8, 32)) for step in (1, 4))
        moves.append({name: (last[name] - first[name]).square().mean().sqrt() for name in first})
    ratios = {name: float(moves[1][name] / moves[0][name]) for name in moves[0]}
    return max(max(ratio, 1 / ratio) for ratio in ratios.values())


@pytest.mark.parametrize(
    ("family", "optimizer"),
    [("llama", "adamw"), ("llama", "muon"), ("gpt2", "adamw"), ("gemma3_text", "adamw")],
)
def test_activations_keep_their_size_across_widths(project, family, optimizer):
    settings = {"model.architecture": family, "optimizer.name": optimizer}
    assert growth(project, settings | {"model.base_width": BASE}) < 2
    assert growth(project, settings) > 6


def test_at_the_base_width_nothing_changes(project, finished):
    log = project.run("run", "a.toml", "--set=model.base_width=24").stderr
    assert "muP from a width of 24" in log
    assert_same_run(project.run_dir, finished.run_dir)


@pytest.mark.parametrize("family", ["gpt2", "qwen3"])
def test_it_resumes_and_transformers_needs_no_multipliers(project, family):
    shape = {"model.architecture": family, "model.width": 96, "model.heads": 4, "model.kv_heads": 4}
    command = ["run", "a.toml", *sets(shape | {"model.base_width": 24, "model.base_heads": 2})]
    project.run(*command)
    again = project.copied_to(project.path / "again")
    rewind(again.run_dir, 30)
    again.run(*command)
    assert_same_run(again.run_dir, project.run_dir)

    tokens = read_shards(project.json("prepare", "a.toml")["validation"]["folder"])[0]
    stream = torch.tensor([tokens[-1], *tokens])  # EOS stands before the first token too
    model, total = AutoModelForCausalLM.from_pretrained(project.run_dir / "model"), 0
    for start in range(0, len(tokens), 32):
        count = min(32, len(tokens) - start)
        window = stream[: start + count + 1][-33:]  # the last one reaches back
        logits = model(window[None, :-1]).logits[0, -count:].detach()
        total += float(torch.nn.functional.cross_entropy(logits, window[-count:], reduction="sum"))
    ours = summary(project.run_dir)["metrics"]["validation.loss"]
    assert total / len(tokens) == pytest.approx(ours, abs=1e-5)


def test_what_cannot_take_effect_is_refused(project, finished):
    assert "without model.base_width" in project.refused(
        "run", "a.toml", "--set=model.base_heads=2"
    )
    tuned = {"model.pretrained": str(finished.run_dir), "model.base_width": 8}
    assert "muP is for a new model" in project.refused("run", "a.toml", *sets(tuned))


def test_a_size_that_does_not_grow_along_gives_a_warning(project, finished):
    wider = ["train", finished.run_dir, "--name=wide", "--steps=1", "--set=model.base_width=24"]
    assert "fixes model.ffn_width" in project.run(*wider, "--set=model.width=48").stderr

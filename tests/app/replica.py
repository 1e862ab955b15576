"""Repeats a run of ours in transformers and torch.optim, batch for batch."""

import math
import re

import pytest
import torch
from published import load
from safetensors.torch import load_file
from support import PROSE, checkpoint, logged, read_shards, sets, summary

CONTEXT, BATCH, STEPS, LR, BETA1 = 24, 5, 20, 2e-3, 0.9
EOS = 2


def mix(state):
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def window_of_sample(seed, windows, sample):
    """A second copy of the order, which also keeps it from ever changing."""
    key = mix(mix(seed) + sample // windows)
    half = 2 ** ((windows.bit_length() + 1) // 2)
    index = sample % windows
    while True:
        left, right = divmod(index, half)
        for number in range(6):
            left, right = right, left ^ mix(mix(key + number) + right) % half
        index = left * half + right
        if index < windows:
            return index


def summed_loss(model, tokens, windows):
    stream = torch.tensor([EOS, *tokens])
    inputs, targets = [], []
    for window in windows:
        end = min((window + 1) * CONTEXT, len(tokens))
        positions = torch.arange(end - CONTEXT, end)
        inputs.append(stream[positions])
        targets.append(stream[positions + 1].masked_fill(positions < window * CONTEXT, -100))
    logits, targets = model(torch.stack(inputs)).logits, torch.cat(targets)
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets, reduction="sum")
    return loss, (targets != -100).sum()


def backward(model, tokens, step):
    count = math.ceil(len(tokens) / CONTEXT)
    samples = range(step * BATCH, (step + 1) * BATCH)
    loss, targets = summed_loss(model, tokens, [window_of_sample(1, count, k) for k in samples])
    model.zero_grad()
    (loss / targets).backward()
    return (loss / targets).item()


def trained_parameters(model):
    """By our names, which lack what peft adds."""
    added = r"^base_model\.model\.|(modules_to_save\.)?default\."
    return {re.sub(added, "", name): p for name, p in model.named_parameters() if p.requires_grad}


def relative_error(found, expected):
    return ((found - expected).double().norm() / expected.double().norm()).item()


class Setup:
    def __init__(self, project, settings, device, precision):
        # Under two epochs' worth, so that the short last window and a second shuffle take part.
        project.write("corpus/prose.txt", PROSE[:6000])
        self.project = project
        self.settings = settings | {
            "run.device": device,
            "run.threads": 2,
            "model.context": CONTEXT,
            "train.batch_size": BATCH,
            "train.micro_batch_size": 2,
            "train.precision": precision,
            "train.validate_every": 0,
            "optimizer.schedule": "constant",
            "optimizer.warmup_steps": 0,
            "checkpoint.every": 1000,
        }
        data = project.json("prepare", "a.toml", *sets(self.settings))
        self.train, _ = read_shards(data["train"]["folder"])
        self.validation, _ = read_shards(data["validation"]["folder"])
        self.validation_bytes = data["validation"]["bytes"]
        # A step at rate 0 leaves the initial weights, and the gradient in Adam's first moment.
        self.start = self.run("start", "--steps=1", "--lr=0", "--set=optimizer.clip_norm=0")

    def run(self, name, *arguments):
        self.project.run("train", "a.toml", *sets(self.settings), "--name", name, *arguments)
        return self.project.path / "runs" / name


def assert_same_first_gradients(setup, tolerance):
    theirs = load(setup.start / "model")
    backward(theirs, setup.train, 0)

    moments = load_file(checkpoint(setup.start, 1) / "optimizer.safetensors")
    trained = trained_parameters(theirs)
    assert sum(name.endswith(".exp_avg") for name in moments) == len(trained)
    norm = torch.cat([one.grad.flatten() for one in trained.values()]).double().norm()
    errors = {}
    for name, parameter in trained.items():
        found = moments[f"{name}.exp_avg"] / (1 - BETA1)
        # A key bias without RoPE changes no score, so its gradient is 0 but for rounding.
        is_zero = parameter.grad.norm() < 1e-7 * norm
        errors[name] = (
            (found.norm() / norm).item() if is_zero else relative_error(found, parameter.grad)
        )
    norm_error = abs(logged(setup.start)[0]["train.grad_norm"] / norm.item() - 1)
    print(f"worst gradient {max(errors.values()):.1e}, norm {norm_error:.1e}")
    assert {name: error for name, error in errors.items() if not error < tolerance} == {}
    assert norm_error < tolerance


def assert_same_twenty_steps(setup, least_gain=1):
    ours = setup.run("twenty", f"--steps={STEPS}", f"--lr={LR}")

    theirs = load(setup.start / "model")
    groups = [
        {"params": [p for p in theirs.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in theirs.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=LR, betas=(BETA1, 0.95))
    losses = []
    for step in range(STEPS):
        losses.append(backward(theirs, setup.train, step))
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        optimizer.step()
    found = [line["train.loss"] for line in logged(ours)]
    print(f"worst loss {max(abs(a - b) for a, b in zip(found, losses, strict=True)):.1e}")
    assert found == pytest.approx(losses, abs=1e-4)
    assert least_gain is None or losses[-1] < losses[0] - least_gain

    windows = range(math.ceil(len(setup.validation) / CONTEXT))
    nats = summed_loss(theirs, setup.validation, windows)[0].item()
    scores = summary(ours)["metrics"]
    assert scores["validation.tokens"] == len(setup.validation)
    assert scores["validation.loss"] == pytest.approx(nats / len(setup.validation), abs=1e-4)
    assert scores["validation.perplexity"] == pytest.approx(math.exp(scores["validation.loss"]))
    bits_per_byte = nats / math.log(2) / setup.validation_bytes
    assert scores["validation.bits_per_byte"] == pytest.approx(bits_per_byte, rel=1e-4)

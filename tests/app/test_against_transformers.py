"""The models, their gradients and the optimizer against transformers and torch.optim."""

import math

import pytest
import torch
from published import load
from safetensors.torch import load_file
from support import PROSE, checkpoint, logged, read_shards, sets, summary, train_sentencepiece

CONTEXT, BATCH, STEPS, LR, BETA1 = 24, 5, 20, 2e-3, 0.9
END_OF_TEXT = 2
MODELS = {
    "gpt2-tied": {"model.architecture": "gpt2", "model.kv_heads": 4},
    "llama-tied": {"model.kv_heads": 2, "model.tie_embeddings": True},
    "llama-untied": {"model.kv_heads": 1, "model.rope_theta": 500},
}
GPU = pytest.mark.gpu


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
    stream = torch.tensor([END_OF_TEXT, *tokens])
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


def relative_error(found, expected):
    return ((found - expected).double().norm() / expected.double().norm()).item()


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    file = tmp_path_factory.mktemp("tokenizer") / "50257.model"
    train_sentencepiece(file, 50257)
    return file


class Setup:
    def __init__(self, project, tokenizer, model, device, precision):
        # Under two epochs' worth, so that the short last window and a second shuffle take part.
        project.write("corpus/prose.txt", PROSE[:6000])
        self.project = project
        self.settings = MODELS[model] | {
            "run.device": device,
            "run.threads": 2,
            "tokenizer.path": str(tokenizer),
            "model.width": 40,
            "model.heads": 4,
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


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "fp32", 1e-4),
        pytest.param("cuda", "fp32", 1e-4, marks=GPU),
        pytest.param("cuda", "bf16", 3e-2, marks=GPU),
    ],
)
def test_first_gradients(project, tokenizer, model, device, precision, tolerance):
    setup = Setup(project, tokenizer, model, device, precision)
    theirs = load(setup.start / "model")
    backward(theirs, setup.train, 0)

    moments = load_file(checkpoint(setup.start, 1) / "optimizer.safetensors")
    errors = {
        name: relative_error(moments[f"{name}.exp_avg"] / (1 - BETA1), parameter.grad)
        for name, parameter in theirs.named_parameters()
    }
    norm = (
        torch.cat([parameter.grad.flatten() for parameter in theirs.parameters()]).double().norm()
    )
    norm_error = abs(logged(setup.start)[0]["train.grad_norm"] / norm.item() - 1)
    print(f"worst gradient {max(errors.values()):.1e}, norm {norm_error:.1e}")
    assert {name: error for name, error in errors.items() if not error < tolerance} == {}
    assert norm_error < tolerance


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_twenty_steps_and_their_scores(project, tokenizer, model, device):
    setup = Setup(project, tokenizer, model, device, "fp32")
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
    assert losses[-1] < losses[0] - 1

    windows = range(math.ceil(len(setup.validation) / CONTEXT))
    nats = summed_loss(theirs, setup.validation, windows)[0].item()
    scores = summary(ours)["metrics"]
    assert scores["validation.tokens"] == len(setup.validation)
    assert scores["validation.loss"] == pytest.approx(nats / len(setup.validation), abs=1e-4)
    assert scores["validation.perplexity"] == pytest.approx(math.exp(scores["validation.loss"]))
    bits_per_byte = nats / math.log(2) / setup.validation_bytes
    assert scores["validation.bits_per_byte"] == pytest.approx(bits_per_byte, rel=1e-4)


def muon_and_adamw(model):
    def is_block_matrix(name, parameter):
        return parameter.dim() == 2 and (".layers." in name or ".h." in name)

    named = list(model.named_parameters())
    rest = [p for name, p in named if not is_block_matrix(name, p)]
    groups = [
        {"params": [p for p in rest if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in rest if p.dim() == 1], "weight_decay": 0.0},
    ]
    matrices = [p for name, p in named if is_block_matrix(name, p)]
    return [
        torch.optim.Muon(matrices, lr=2 * LR, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(groups, lr=LR, betas=(BETA1, 0.95)),
    ]


MUON = {"optimizer.name": "muon", "optimizer.muon_lr_ratio": 2, "optimizer.muon_momentum": 0.9}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_twenty_steps_of_muon(project, tokenizer, model, device, monkeypatch):
    setup = Setup(project, tokenizer, model, device, "fp32")
    ours = setup.run("muon", f"--steps={STEPS}", f"--lr={LR}", *sets(MUON))

    # Theirs always iterates in bf16, whose rounding would hide a small fault.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    theirs = load(setup.start / "model")
    optimizers = muon_and_adamw(theirs)
    losses = []
    for step in range(STEPS):
        losses.append(backward(theirs, setup.train, step))
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.step()
    assert [line["train.loss"] for line in logged(ours)] == pytest.approx(losses, abs=1e-4)

    start, found = (load(run / "model").state_dict() for run in (setup.start, ours))
    worst = max(
        relative_error(found[name] - start[name], parameter.detach() - start[name])
        for name, parameter in theirs.named_parameters()
        if parameter.dim() == 2
    )
    print(f"worst change of a matrix {worst:.1e}")
    assert worst < 1e-3


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_a_step_of_muon_in_bf16_from_our_gradient(project, tokenizer, device):
    setup = Setup(project, tokenizer, "llama-untied", device, "bf16")
    ours = setup.run("muon", "--steps=1", f"--lr={LR}", *sets(MUON))
    momenta = load_file(checkpoint(ours, 1) / "optimizer.safetensors")

    theirs = load(setup.start / "model")
    for name, parameter in theirs.named_parameters():
        parameter.grad = momenta[f"{name}.exp_avg"] / (1 - 0.9)
    muon_and_adamw(theirs)[0].step()
    start, found = (load(run / "model").state_dict() for run in (setup.start, ours))
    errors = [
        relative_error(found[name] - start[name], parameter.detach() - start[name])
        for name, parameter in theirs.named_parameters()
        if name.endswith("proj.weight")
    ]
    print(f"worst change of a matrix {max(errors):.1e}")
    assert len(errors) == 14
    assert max(errors) < 3e-2

"""The models, their gradients and the optimizer against transformers and torch.optim."""

from types import SimpleNamespace

import pytest
import torch
from published import load
from replica import (
    BETA1,
    CONTEXT,
    EOS,
    LR,
    STEPS,
    Setup,
    assert_same_first_gradients,
    assert_same_twenty_steps,
    backward,
    relative_error,
)
from safetensors.torch import load_file
from support import checkpoint, logged, sets, train_sentencepiece

MODELS = {
    "gpt2-tied": {"model.architecture": "gpt2", "model.kv_heads": 4},
    "llama-tied": {"model.kv_heads": 2, "model.tie_embeddings": True},
    "llama-untied": {"model.kv_heads": 1, "model.rope_theta": 500},
}
GPU = pytest.mark.gpu


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    file = tmp_path_factory.mktemp("tokenizer") / "50257.model"
    train_sentencepiece(file, 50257)
    return file


def new_model(project, tokenizer, model, device, precision):
    shape = {"tokenizer.path": str(tokenizer), "model.width": 40, "model.heads": 4}
    return Setup(project, MODELS[model] | shape, device, precision)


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
    setup = new_model(project, tokenizer, model, device, precision)
    assert_same_first_gradients(setup, tolerance)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_twenty_steps_and_their_scores(project, tokenizer, model, device):
    setup = new_model(project, tokenizer, model, device, "fp32")
    assert_same_twenty_steps(setup)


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
    setup = new_model(project, tokenizer, model, device, "fp32")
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
    setup = new_model(project, tokenizer, "llama-untied", device, "bf16")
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


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_with_a_document_mask_each_document_is_a_sequence_of_its_own(project, folder_of, device):
    settings = {"model.pretrained": str(folder_of("mistral")), "data.document": "line"}
    setup = Setup(project, settings | {"train.document_mask": True}, device, "fp32")
    model = load(setup.start / "model")

    def each_document_alone(inputs):
        parts = [
            row.tensor_split(((row[:-1] == EOS).nonzero()[:, 0] + 1).tolist()) for row in inputs
        ]
        logits = [torch.cat([model(part[None]).logits[0] for part in row]) for row in parts]
        return SimpleNamespace(logits=torch.stack(logits))

    each_document_alone.zero_grad = model.zero_grad
    assert setup.train.count(EOS) > len(setup.train) / CONTEXT / 2
    first = logged(setup.start)[0]
    assert first["train.loss"] == pytest.approx(
        backward(each_document_alone, setup.train, 0), abs=1e-5
    )
    norm = torch.cat([one.grad.flatten() for one in model.parameters()]).norm()
    assert first["train.grad_norm"] == pytest.approx(norm.item(), rel=1e-4)
    assert first["train.loss"] != pytest.approx(backward(model, setup.train, 0), abs=1e-3)

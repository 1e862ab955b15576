"""A recipe's settings: the initialization, and learning rates by role."""

import pytest
from replica import LR, Setup
from safetensors.torch import load_file
from support import sets

MODEL = {"model.architecture": "qwen3", "model.width": 64, "model.ffn_width": 96}
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
UP, DOWN = (f"model.layers.0.mlp.{name}_proj.weight" for name in ("up", "down"))


def weights(run):
    return load_file(run / "model/model.safetensors")


def first_update(setup, name, settings):
    """In units of the learning rate."""
    flags = sets(settings | {"optimizer.weight_decay": 0})
    after = weights(setup.run(name, "--steps=1", f"--lr={LR}", *flags))
    return {key: (before - after[key]) / LR for key, before in weights(setup.start).items()}


def test_the_initial_deviations(project):
    chosen = {"model.init_std": 0.05, "model.embedding_init_std": 0.7}
    initial = weights(Setup(project, MODEL | chosen, "cpu", "fp32").start)
    found = [initial[name].std().item() for name in (EMBEDDING, HEAD, UP, DOWN)]
    assert found == pytest.approx([0.7, 0.05, 0.05, 0.05 / 2], rel=0.05)  # with two layers


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_role_has_its_learning_rate(project, device):
    ratios = {"embedding": 30, "head": 0.5, "norm": 3}
    settings = {f"optimizer.{role}_lr_ratio": ratio for role, ratio in ratios.items()}
    update = first_update(Setup(project, MODEL, device, "fp32"), "ratios", settings)
    # Adam's first update is the gradient's sign.
    found = [update[name].abs().max().item() for name in (EMBEDDING, HEAD, "model.norm.weight", UP)]
    assert found == pytest.approx([*ratios.values(), 1], rel=1e-3)

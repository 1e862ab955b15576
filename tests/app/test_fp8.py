"""Whole runs in fp8."""

import pytest
from jobs import processes
from safetensors.numpy import load_file
from support import assert_same_run, checkpoint, losses, rewind, sets, summary

SHAPE = {"model.width": 64, "model.ffn_width": 192, "model.kv_heads": 2}
FP8 = ["train", "a.toml", "--mixed-precision=fp8", *sets(SHAPE)]


@pytest.fixture
def on_gpu(project):
    if not project.has_fp8():
        pytest.skip("needs a GPU with fp8")
    return [*FP8, "--device=cuda"]


def final_loss(run_dir):
    return summary(run_dir)["metrics"]["validation.loss"]


def test_a_cpu_refuses_it(project):
    message = project.refused(*FP8)
    assert "train.precision" in message
    assert "the CPU has no fp8" in message


@pytest.mark.gpu
def test_what_cannot_run_in_it_is_refused(project, on_gpu):
    assert "only the fused kernels" in project.refused(*on_gpu, "--set=train.kernels=reference")
    narrow = ["train", "a.toml", "--device=cuda", "--mixed-precision=fp8", "--dry-run"]
    assert "multiples of 16, and this model has one of 24" in project.refused(*narrow)
    heads = sets({"model.width": 96, "model.heads": 4, "model.kv_heads": 4})
    assert "has one of 24" in project.refused(*narrow, *heads)


@pytest.mark.gpu
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_its_scales_are_in_the_checkpoint(project, on_gpu, architecture):
    command = [*on_gpu, *sets({"run.deterministic": True, "model.architecture": architecture})]
    project.run(*command)
    peaks = load_file(checkpoint(project.run_dir, 20) / "optimizer.safetensors")["fp8_peaks"]
    assert (peaks > 0).sum() == 3 * 2 * 4  # two blocks of four GEMMs
    resumed = project.copied_to(project.path / "copy")
    rewind(resumed.run_dir, 20)
    resumed.run(*command)
    assert_same_run(resumed.run_dir, project.run_dir)


@pytest.mark.gpu
@pytest.mark.parametrize("shard", ["optimizer", "weights"])
def test_ranks_recomputation_and_a_cpu_go_on_with_it(project, on_gpu, shard):
    project.run(*on_gpu, processes(1))
    alone, loss = losses(project.run_dir), final_loss(project.run_dir)
    rewind(project.run_dir, 20)
    project.run(*on_gpu, processes(2), *sets({"train.shard": shard, "train.recompute": "blocks"}))
    assert losses(project.run_dir) == pytest.approx(alone, rel=0.01)
    rewind(project.run_dir, 40)
    assert "going on in fp32" in project.run(*FP8, "--device=cpu").stderr
    assert final_loss(project.run_dir) == pytest.approx(loss, rel=0.01)

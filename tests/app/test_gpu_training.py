"""Whole runs on the fused path."""

import sysconfig

import pytest
from support import ROOT, assert_same_run, checkpoint_steps, finish, logged, rewind, sets, summary

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_low_precision_ends_within_a_percent_of_the_fp32_reference(project, architecture):
    settings = {
        "run.device": "cuda",
        "run.threads": "auto",
        "data.train": sysconfig.get_path("stdlib") + "/*.py",
        "tokenizer.vocab_size": 2000,
        "tokenizer.sample_bytes": 1_000_000,
        "model.architecture": architecture,
        "model.layers": 4,
        "model.width": 256,
        "model.heads": 4,
        "model.kv_heads": 2 if architecture == "llama" else 4,
        "model.context": 128,
        "train.steps": 300,
        "train.batch_size": 32,
        "train.validate_every": 0,
        "optimizer.lr": 6e-4,
        "optimizer.warmup_steps": 50,
        "checkpoint.every": 1000,
    }

    def validation_loss(precision, kernels):
        placement = {"train.precision": precision, "train.kernels": kernels}
        result = project.json("run", "a.toml", *sets(settings | placement), "--name", precision)
        return result["metrics"]["validation.loss"]

    reference = validation_loss("fp32", "reference")
    found = {precision: validation_loss(precision, "fused") for precision in ("bf16", "fp16")}
    print(f"fp32 reference {reference:.4f}, fused {found}")
    assert reference < 5
    assert found == pytest.approx({"bf16": reference, "fp16": reference}, rel=0.01)


@pytest.mark.whole_gpu
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_thousand_steps_end_close_to_the_unfused_bf16_reference(
    project, tmp_path_factory, architecture
):
    settings = {
        "run.device": "cuda",
        "run.threads": "auto",
        "data.train": sysconfig.get_path("purelib") + "/torch/**/*.py",
        "data.cache_dir": str(tmp_path_factory.getbasetemp() / "torch-sources"),
        "tokenizer.sample_bytes": 2_000_000,
        "model.architecture": architecture,
        "model.ffn_width": 1536 if architecture == "gpt2" else 1024,
        "train.steps": 1000,
        "train.validate_every": 0,
    }

    def validation_loss(precision, kernels):
        chosen = sets(settings | {"train.precision": precision, "train.kernels": kernels})
        command = ["train", ROOT / "configs/bench/gpt2-14m.toml", "--name", precision + kernels]
        return project.json(*command, *chosen)["metrics"]["validation.loss"]

    reference = validation_loss("bf16", "reference")
    bf16 = validation_loss("bf16", "fused")
    print(f"reference {reference:.4f}, bf16 {bf16:.4f}")
    if project.has_fp8():
        fp8 = validation_loss("fp8", "fused")
        print(f"fp8 {fp8:.4f}")
        assert fp8 == pytest.approx(reference, rel=0.01)
    assert bf16 == pytest.approx(reference, rel=0.005)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_run_resumes_on_the_gpu(project, precision):
    command = ["run", "a.toml", "--device=cuda", "--mixed-precision", precision]
    project.run(*command)
    unbroken = [line["train.loss"] for line in logged(project.run_dir)]
    rewind(project.run_dir, 20)
    project.run(*command, "--set=train.micro_batch_size=5")
    assert [line["train.loss"] for line in logged(project.run_dir)] == pytest.approx(
        unbroken, rel=5e-3
    )


def test_a_gpu_run_resumes_on_the_cpu_and_says_that_its_precision_changes(project):
    project.run("train", "a.toml", "--device=auto")
    loss = summary(project.run_dir)["metrics"]["validation.loss"]
    rewind(project.run_dir, 30)
    assert "going on in fp32" in project.run("train", "a.toml", "--device=cpu").stderr
    assert summary(project.run_dir)["metrics"]["validation.loss"] == pytest.approx(loss, rel=0.01)
    rewind(project.run_dir, 50)
    assert "in fp32" not in project.run("train", "a.toml", "--device=auto").stderr


@pytest.mark.parametrize(("layers", "steps"), [(5, 1500), (15, 400)])
def test_runs_that_share_the_gpu_survive_its_context_switches(project, layers, steps):
    """On a Hopper GPU, the kernel that cuBLAS likes best for these shapes of Muon does not.

    With 15 layers, it suggests only kernels of that kind.
    """
    shape = {"layers": layers, "width": 512, "heads": 8, "kv_heads": 8, "ffn_width": 1216}
    shape |= {"architecture": "qwen3", "context": 1024}
    settings = {f"model.{key}": value for key, value in shape.items()} | {"checkpoint.keep": 0}
    command = ["train", "a.toml", "--device=cuda", f"--steps={steps}", "--batch-size=4"]
    command += sets(settings | {"optimizer.name": "muon", "optimizer.lr": 1e-4})
    command += sets({"train.validate_every": 0})
    for run in [project.start(*command, f"--name={name}") for name in "uvwxyz"]:
        assert f"finished at step {steps}" in finish(run).stdout


def test_divergence_is_seen_while_the_host_runs_ahead(project):
    result = project.json("train", "a.toml", "--device=cuda", "--lr=1e20", "--steps=500", code=1)
    assert result["status"] == "diverged"
    assert result["step"] < 60
    assert checkpoint_steps(project.run_dir) == []


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_deterministic_run_repeats_bit_for_bit_also_when_resumed(project, architecture):
    settings = {
        "run.deterministic": True,
        "model.architecture": architecture,
        "model.width": 256,
        "model.heads": 4,
        "model.kv_heads": 2 if architecture == "llama" else 4,
        "model.context": 1024,
        "train.steps": 30,
    }
    command = ["train", "a.toml", "--device=cuda", *sets(settings)]
    project.run(*command)
    project.run(*command, "--name=b")
    assert_same_run(project.path / "runs/b", project.run_dir)
    rewind(project.path / "runs/b", 10)
    project.run(*command, "--name=b")
    assert_same_run(project.path / "runs/b", project.run_dir)

"""doctor and stress."""

import subprocess

import pytest
from support import logged, sets, summary, train_sentencepiece

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def checks_of(diagnosis):
    return {check["check"]: check for check in diagnosis["checks"]}


def test_doctor_without_a_gpu(project):
    diagnosis = project.json("doctor", env=NO_GPU)
    assert diagnosis["status"] == "warning"
    assert "Gloo sums correctly over 2 processes" in checks_of(diagnosis)["all-reduce"]["found"]

    huge = sets({"model.width": 65536, "model.layers": 999})
    text = project.run("doctor", "a.toml", "--device=cuda", *huge, env=NO_GPU, code=1).stdout
    assert text.count("failed ") == 2
    assert "Kubernetes: enlarge the volume" in text


def test_stress_without_a_gpu(project):
    result = project.json("stress", "a.toml", "--burn-in=0.2s")
    (load,) = result["loads"]
    assert [row["batch"] for row in load["batches"]] == [1, 2, 4, 8]
    assert all(row["tokens_per_s"] > 0 and 5 < row["loss"] < 6.3 for row in load["batches"])
    assert result["burn_in"]["steps"] > 1
    assert (result["status"], load["largest_batch"]) == ("passed", None)
    assert "--burn-in" in project.refused("stress", "--burn-in=long")


@pytest.mark.gpu
def test_doctor_with_a_gpu(project):
    checks = checks_of(project.json("doctor"))
    query = ["nvidia-smi", "--id=0", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    driver, name = subprocess.check_output(query, text=True).strip().split(", ")
    assert checks["driver"]["found"].startswith(driver)
    assert checks["gpu 0"]["found"].startswith(name)
    assert "our kernels run on it" in checks["gpu 0"]["found"]
    assert "NCCL sums correctly" in checks["all-reduce"]["found"]


@pytest.mark.gpu
@pytest.mark.whole_gpu
def test_the_batch_that_stress_finds_trains_and_the_next_does_not_fit(project):
    cap = sets({"run.max_gpu_memory": "11GiB", "run.processes": 1})
    result = project.json("stress", "--burn-in=3s", *cap)
    print(result)
    largest = result["loads"][-1]["largest_batch"]
    assert max(row.get("peak_gib", 0) for row in result["loads"][-1]["batches"]) < 11
    (card,) = result["burn_in"]["devices"]
    assert 0 < card["mean_watts"] <= card["max_watts"]
    assert 10 < card["max_celsius"] < 100

    train_sentencepiece(project.path / "t.model", 50257)
    model = sets({"tokenizer.path": "t.model", "model.architecture": "gpt2", "model.size": "small"})
    for batch in (largest, largest + 1):
        flags = [
            f"--batch-size={batch}",
            f"--set=train.micro_batch_size={batch}",
            f"--name={batch}",
        ]
        log = project.run(
            "train", "a.toml", "--device=cuda", "--steps=9", "--lr=1e-4", *cap, *model, *flags
        ).stderr
        assert ("does not fit" in log, "out of memory" in log) == (batch > largest, False)

    run_dir = project.path / f"runs/{largest}"
    assert all(
        10 < line["train.power_watts"] < 1.5 * card["limit_watts"] for line in logged(run_dir)
    )
    assert (
        summary(run_dir)["metrics"]["train.energy_kwh"]
        >= logged(run_dir)[-1]["train.energy_kwh"]
        > 0
    )

"""The number of processes, sharding and recomputation change a result by rounding alone."""

import json
import os
import signal

import pytest
from jobs import ENDLESS, processes, ranks_of, training
from safetensors.numpy import load_file
from support import (
    PROSE,
    Project,
    assert_same_but_for_rounding,
    checkpoint,
    checkpoint_steps,
    finish,
    logged,
    rewind,
    sets,
    summary,
    wait_for,
)

# 11 sequences divide by no number of ranks or micro-batches.
UNEVEN = ["train", "a.toml", "--steps=30", "--batch-size=11", "--set=train.micro_batch_size=3"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("alone"))
    project.run(*UNEVEN)
    return project


def placement(run_dir):
    return json.loads((run_dir / "manifest.json").read_text())["launch"]["placement"]


@pytest.mark.parametrize("recompute", ["none", "blocks"])
@pytest.mark.parametrize("shard", ["none", "optimizer"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_every_placement_gives_the_same_run(alone, project, count, shard, recompute):
    project.run(
        *UNEVEN, processes(count), *sets({"train.shard": shard, "train.recompute": recompute})
    )
    used = placement(project.run_dir)
    assert (used["processes"], used["recompute"]) == (count, recompute)
    assert used["shard"] == (shard if count > 1 else "none")
    assert_same_but_for_rounding(project.run_dir, alone.run_dir)
    found, expected = (
        load_file(checkpoint(run.run_dir, 30) / "optimizer.safetensors") for run in (project, alone)
    )
    for name, tensor in expected.items():
        assert abs(found[name] - tensor).max() <= 1e-3 * abs(tensor).max()


def test_tied_weights_in_bf16_with_a_last_batch_of_fewer_rows_than_ranks(project):
    settings = {"model.architecture": "gpt2", "model.kv_heads": 2, "train.tokens": 32 * 121}
    command = ["train", "a.toml", "--mixed-precision=bf16", *sets(settings)]
    project.run(*command)
    project.run(*command, "--name=b", processes(3), "--set=train.shard=optimizer")
    assert_same_but_for_rounding(project.path / "runs/b", project.run_dir, 5e-3)


def test_saved_on_four_sharded_ranks_and_resumed_on_two_then_one(finished, project):
    project.run("train", "a.toml", processes(4), "--set=train.shard=optimizer")
    for step, flags in [(20, [processes(2), "--set=train.micro_batch_size=5"]), (40, [])]:
        rewind(project.run_dir, step)
        assert "resuming from" in project.run("train", "runs/a", *flags).stderr
        assert_same_but_for_rounding(project.run_dir, finished.run_dir)


@pytest.mark.parametrize("size", [20, 30_000], ids=["fewer windows than ranks", "many"])
def test_scores_do_not_depend_on_the_ranks(copy, size):
    copy.write("held.txt", PROSE[-size:])
    command = ["evaluate", "a.toml", "--model=runs/a", "--set=data.validation=held.txt"]
    one, two, three = (copy.json(*command, processes(count))["metrics"] for count in (1, 2, 3))
    assert two == pytest.approx(one, rel=1e-9)
    assert three == pytest.approx(one, rel=1e-9)


def assert_stopped_together(project, launcher):
    assert "stopped by SIGTERM" in finish(launcher, code=75).stderr
    stopped = summary(project.run_dir)
    assert stopped["status"] == "interrupted"
    assert checkpoint_steps(project.run_dir) == [stopped["step"]]
    assert logged(project.run_dir)[-1]["step"] == stopped["step"]


@pytest.mark.parametrize("whom", ["launcher", 0, 2])
def test_a_signal_to_any_one_process_stops_all_at_one_step(project, whom):
    with training(project, "run", "a.toml", *ENDLESS, processes(3), past_step=20) as launcher:
        os.kill(launcher.pid if whom == "launcher" else ranks_of(launcher)[whom], signal.SIGTERM)
        assert_stopped_together(project, launcher)


@pytest.mark.parametrize(
    "slow",
    [{"train.batch_size": 4000}, {"train.validate_every": 1, "data.validation": "held.txt"}],
    ids=["in the first step", "in a validation"],
)
def test_a_signal_before_anything_is_logged(project, slow):
    project.write("held.txt", PROSE)
    with training(
        project, "run", "a.toml", *ENDLESS, processes(2), *sets(slow), past_step=-1
    ) as launcher:
        wait_for((project.run_dir / "metrics.jsonl").exists, launcher)
        os.kill(ranks_of(launcher)[1], signal.SIGTERM)
        assert_stopped_together(project, launcher)


def test_a_batch_for_each_gpu_is_fixed_at_the_first_start(project):
    command = [
        "train",
        "a.toml",
        "--steps=2",
        "--batch-size-per-gpu=5",
        "--gradient-accumulation=2",
    ]
    project.run(*command, processes(3))
    assert placement(project.run_dir)["micro_batch_size"] == 5
    assert project.json(*command, processes(2), "--dry-run")["settings"]["train.batch_size"] == 30


def test_local_ranks_divide_the_cores(project):
    def threads(count):
        flags = ["--steps=1", f"--name={count}", "--set=run.threads=auto", processes(count)]
        project.run("train", "a.toml", *flags, env={"OMP_NUM_THREADS": ""})
        return placement(project.path / f"runs/{count}")["threads"]

    assert threads(2) == max(1, threads(1) // 2)


def test_bad_input_is_told_once(copy):
    assert "optimizer.lr was" in copy.refused("run", "a.toml", "--lr=1", processes(3))
    assert "--name" in copy.json("run", "a.toml", "--lr=1", processes(2), code=2)["error"]


def test_divergence_ends_all_ranks(project):
    result = project.json("run", "a.toml", "--lr=1e20", processes(2), code=1)
    assert result["status"] == "diverged"

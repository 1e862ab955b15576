"""Real NCCL ranks, which share the GPU where there is only one."""

import json
import os
import signal
import subprocess

import pytest
from jobs import ENDLESS, assert_all_end, processes, ranks_of, training
from support import assert_same_but_for_rounding, finish, rewind, sets, summary

pytestmark = pytest.mark.gpu

TRAIN = ["train", "a.toml", "--device=cuda"]


@pytest.mark.parametrize("recompute", ["none", "blocks"])
@pytest.mark.parametrize("shard", ["none", "optimizer", "weights"])
def test_two_ranks_with_graphs_give_the_run_of_one(project, shard, recompute):
    command = [*TRAIN, "--steps=30", "--batch-size=11", "--set=train.micro_batch_size=3"]
    project.run(*command, processes(1), "--name=alone")
    alone = project.path / "runs/alone"
    project.run(*command, processes(2), *sets({"train.shard": shard, "train.recompute": recompute}))
    launch = json.loads((project.run_dir / "manifest.json").read_text())["launch"]
    expected = {"processes": 2, "cuda_graphs": True, "shard": shard, "recompute": recompute}
    assert expected.items() <= launch["placement"].items()
    print([summary(run)["metrics"]["validation.loss"] for run in (project.run_dir, alone)])
    assert_same_but_for_rounding(project.run_dir, alone, 8e-3)
    rewind(project.run_dir, 10)
    project.run(*command, processes(1))
    assert_same_but_for_rounding(project.run_dir, alone, 8e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer.name": "muon", "model.layers": 3},
        {"optimizer.name": "muon", "train.offload": "optimizer", "train.document_mask": True},
        {"lora.rank": 16, "model.quantize": "nf4"},
    ],
    ids=["muon", "offloaded-ragged", "lora"],
)
def test_sharded_weights_from_training_to_the_scores(project, published, settings):
    if "lora.rank" in settings:
        settings = settings | {"model.pretrained": str(published("llama3"))}
    command = ["run", *TRAIN[1:], "--steps=20", "--batch-size=11", *sets(settings)]
    command += ["--set=train.micro_batch_size=5"]
    project.run(*command, processes(1), "--name=alone")
    project.run(*command, processes(2), "--set=train.shard=weights")
    assert_same_but_for_rounding(project.run_dir, project.path / "runs/alone", 8e-3)


def test_a_suspended_rank_ends_the_other(project):
    settings = sets({"run.timeout": "20s", "run.restarts": 0})
    with training(project, *TRAIN, *ENDLESS, processes(2), *settings, past_step=10) as launcher:
        ranks = ranks_of(launcher)
        os.kill(ranks[1], signal.SIGSTOP)
        assert "no sign of life from rank 1" in finish(launcher, code=1).stderr
    assert_all_end(ranks)


def test_a_gpu_can_be_named_by_its_uuid(project):
    query = ["nvidia-smi", "--query-gpu=uuid,name", "--format=csv,noheader"]
    uuid, name = subprocess.check_output(query, text=True).splitlines()[-1].split(", ")
    plan = project.json(*TRAIN, "--dry-run", env={"CUDA_VISIBLE_DEVICES": uuid})
    assert (plan["device"], plan["memory"]["processes"]) == (name, 1)

"""Muon in whole runs. test_against_transformers.py holds its update against PyTorch's."""

import pytest
from jobs import processes
from support import (
    Project,
    assert_same_but_for_rounding,
    assert_same_run,
    rewind,
    sets,
)

MUON = ["train", "a.toml", "--steps=30", "--batch-size=11", "--set=optimizer.name=muon"]
SHARDED = "--set=train.shard=optimizer"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("muon"))
    project.run(*MUON)
    return project


def test_it_resumes_bit_for_bit(unbroken, tmp_path):
    project = unbroken.copied_to(tmp_path / "copy")
    rewind(project.run_dir, 10)
    project.run(*MUON)
    assert_same_run(project.run_dir, unbroken.run_dir)


@pytest.mark.parametrize(("count", "shard"), [(2, "none"), (2, "optimizer"), (3, "optimizer")])
def test_ranks_give_the_same_run_and_one_rank_resumes_it(unbroken, project, count, shard):
    project.run(*MUON, processes(count), *sets({"train.shard": shard}))
    assert_same_but_for_rounding(project.run_dir, unbroken.run_dir)
    rewind(project.run_dir, 10)
    project.run(*MUON, processes(1))
    assert_same_but_for_rounding(project.run_dir, unbroken.run_dir)


def test_another_optimizer_cannot_go_on_from_its_state(unbroken, tmp_path):
    project = unbroken.copied_to(tmp_path / "copy")
    message = project.refused("train", "a.toml", "--name=b", "--set=train.from=runs/a")
    assert "optimizer.name" in message
    assert "model.pretrained" in message
    assert "train.from" not in project.refused(*MUON[:-1])


@pytest.mark.gpu
def test_two_sharded_gpu_ranks_with_graphs_give_the_run_of_one(project):
    project.run(*MUON, "--device=cuda", processes(1), "--name=alone")
    project.run(*MUON, "--device=cuda", processes(2), SHARDED)
    assert_same_but_for_rounding(project.run_dir, project.path / "runs/alone", 8e-3)

"""Runs whose source, data or folder change beneath them."""

import shutil

import pytest
from safetensors.torch import load_file
from support import checkpoint, checkpoint_steps, finish, steps_logged, wait_for


def test_a_finished_run_notices_a_mistyped_or_replaced_source(project, published):
    shutil.copytree(published("gpt2"), project.path / "base")
    command = ["run", "a.toml", "--steps=2", "--set=model.pretrained=./base"]
    assert "warning" not in project.run(*command).stderr + project.run(*command).stderr
    assert "bsae: does not exist" in project.refused(*command, "--set=model.pretrained=./bsae")
    shutil.rmtree(project.path / "base")
    assert "base: does not exist" in project.run(*command).stderr
    shutil.copytree(published("smollm2"), project.path / "base")
    assert "no longer the model that this run started from" in project.run(*command).stderr


def test_a_repeat_of_a_run_says_when_the_data_differ(project):
    project.run("train", "a.toml", "--steps=1")
    assert "have changed" not in project.run("run", "runs/a", "--name=b", "--dry-run").stderr
    project.write("corpus/more.txt", "One more line.")
    log = project.run("run", "runs/a", "--name=b", "--dry-run").stderr
    assert "data.train have changed since runs/a was trained" in log


def test_fp16_scales_its_loss_again_after_a_spell_in_fp32(project):
    source = []
    for step, precision in enumerate(["fp16", "fp32", "fp16"], start=1):
        name = f"--name={step}"
        project.run(
            "train",
            "a.toml",
            name,
            f"--steps={9 * step}",
            f"--set=train.precision={precision}",
            *source,
        )
        source = [f"--set=train.from=runs/{step}"]
    state = load_file(checkpoint(project.path / "runs/3", 27) / "optimizer.safetensors")
    assert state["loss_scale"] > 1


def test_a_finished_run_without_checkpoints_is_not_told_to_train_first(copy):
    shutil.rmtree(copy.run_dir / "checkpoints")
    error = copy.refused("run", "a.toml", "--name=b", "--set=train.from=runs/a")
    assert "kept no checkpoint" in error
    assert "model.pretrained" in error


@pytest.mark.parametrize("every", [1, 25], ids=["during a save", "between saves"])
def test_a_run_whose_folder_is_renamed_stops_and_goes_on_from_there(project, every):
    process = project.start("run", "a.toml", "--steps=100000", f"--checkpoint-frequency={every}")
    wait_for(lambda: steps_logged(project.run_dir) > 30, process)
    wait_for(lambda: checkpoint_steps(project.run_dir), process)  # it is written in the background
    moved = project.run_dir.rename(project.path / "runs/moved")
    assert "was moved or deleted during the run" in finish(process, code=1).stderr
    assert not project.run_dir.exists()
    assert project.json("run", moved, "--dry-run")["stages"]["train"].startswith("resume from")


def test_a_run_whose_cache_is_deleted_says_to_run_it_again(project):
    process = project.start("run", "a.toml", "--steps=300")
    wait_for(lambda: steps_logged(project.run_dir) > 0, process)
    shutil.rmtree(project.path / "runs/.data")
    assert "run the same command again" in finish(process, code=2).stderr
    assert project.json("run", "a.toml", "--steps=300")["status"] == "finished"


def test_a_limit_on_the_size_of_files_is_an_error_with_the_files_name(project):
    project.run("prepare", "a.toml")
    limited = ["bash", "-c", 'ulimit -f 100; exec "$@"', "bash"]
    error = project.run("run", "a.toml", under=limited, code=1).stderr
    assert ".safetensors: File too large; raise the limit of `ulimit -f`" in error

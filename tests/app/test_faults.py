"""Crashes, hangs and a full disk lose no more than the steps since the last checkpoint."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from jobs import ENDLESS, assert_all_end, places, processes, ranks_of, training
from support import (
    assert_same_run,
    checkpoint,
    checkpoint_steps,
    finish,
    rewind,
    sets,
    steps_logged,
    summary,
    wait_for,
)

KILLS = int(os.environ.get("TRAINYARD_TEST_KILLS", "9"))


def test_kills_at_random_moments_change_no_bit(project):
    settings = {"checkpoint.every": 3, "checkpoint.keep": 2, "checkpoint.best": "validation.loss"}
    command = ["run", "a.toml", f"--steps={100 * KILLS + 200}", *sets(settings)]
    started = time.monotonic()
    project.run(*command, "--dry-run")
    start_up = time.monotonic() - started

    def is_saving():
        return any(project.run_dir.glob("checkpoints/.step-*"))

    chance = random.Random(3)
    in_saves = 0
    for kill in range(KILLS):
        process = project.start(*command)
        if kill % 3 == 0:  # while it starts, prepares or resumes
            time.sleep(chance.uniform(0.5, 1.3) * start_up)
        else:
            step = steps_logged(project.run_dir) + chance.randrange(1, 60)
            wait_for(lambda step=step: steps_logged(project.run_dir) >= step, process)
            time.sleep(chance.uniform(0, 0.01))
        if kill % 3 == 2:
            wait_for(is_saving, process)
        process.kill()
        finish(process, code=-signal.SIGKILL)
        in_saves += is_saving()
    print(f"after {in_saves} of {KILLS} kills a checkpoint was half written or half removed")
    assert in_saves > 0

    assert "resuming from" in project.run(*command).stderr
    assert not is_saving()
    project.run(*command, "--name=unbroken")
    unbroken = project.path / "runs/unbroken"
    assert_same_run(project.run_dir, unbroken)
    best = "best/model.safetensors"
    assert (project.run_dir / best).read_bytes() == (unbroken / best).read_bytes()


@pytest.mark.parametrize(
    ("rank", "fault", "message"),
    [
        (0, signal.SIGKILL, "rank 0 was killed by SIGKILL"),
        (1, signal.SIGKILL, "rank 1 was killed by SIGKILL"),
        (0, signal.SIGSTOP, "no sign of life from rank 0"),
        (1, signal.SIGSTOP, "no sign of life from rank 1"),
    ],
)
def test_our_launcher_restarts_from_the_checkpoint(project, rank, fault, message):
    command = ["train", "a.toml", "--steps=150", processes(2), "--set=run.timeout=3s"]
    with training(project, *command, "--restart", past_step=25) as launcher:
        ranks = ranks_of(launcher)
        os.kill(ranks[rank], fault)
        stderr = finish(launcher).stderr
    assert message in stderr
    assert "restart 1 of 3" in stderr
    assert "resuming from" in stderr
    assert_all_end(ranks)
    project.run(*command, "--name=unbroken")
    assert_same_run(project.run_dir, project.path / "runs/unbroken")


def test_restarts_are_bounded(project):
    command = ["train", "a.toml", *ENDLESS, processes(2), "--set=run.restarts=1"]
    log = project.run_dir / "train.log"
    with training(project, *command) as launcher:
        for launches in (1, 2):
            wait_for(lambda count=launches: log.read_text().count("2 processes") == count, launcher)
            os.kill(ranks_of(launcher)[1], signal.SIGKILL)
        assert "giving up after 1 restart" in finish(launcher, code=1).stderr
    assert summary(project.run_dir)["status"] == "failed"
    assert "rank 1" in summary(project.run_dir)["reason"]


def test_a_killed_launcher_leaves_no_orphan_and_no_lock(project):
    command = ["train", "a.toml", *ENDLESS]
    with training(project, *command, processes(3)) as launcher:
        ranks = ranks_of(launcher)
        os.kill(ranks[2], signal.SIGSTOP)
    assert_all_end(ranks)
    project.run(*command, "--set=run.time_limit=0.001s", code=75)


def test_without_a_launcher_the_others_name_a_dead_rank_long_before_the_timeout(project):
    command = ["train", "a.toml", *ENDLESS, "--set=run.timeout=1h"]
    ranks = [project.start(*command, env=place) for place in places(3)]
    wait_for(lambda: steps_logged(project.run_dir), ranks[0])
    ranks.pop().kill()
    for rank in ranks:
        assert "no sign of life from rank 2" in finish(rank, code=1).stderr


@pytest.mark.parametrize("count", [1, 2])
def test_a_full_disk_is_a_clear_error_and_spoils_nothing(project, count):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("needs the right to mount a small disk")
    (project.path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1500k none disk; "$@"; code=$?; cp -r disk/a runs; exit $code'
    on_small_disk = ["--checkpoint-dir=disk/a", "--set=data.cache_dir=runs/.data"]
    command = ["train", "a.toml", processes(count)]
    under = ["unshare", "-rm", "sh", "-c", script, "sh"]
    stderr = project.run(*command, *on_small_disk, under=under, code=1).stderr
    assert stderr.count("error: ") == 1
    assert "No space left on device" in stderr
    assert "free some space and" in stderr
    assert stderr.index("the run's disk has") < stderr.index("step 20")

    newest = checkpoint(project.run_dir, checkpoint_steps(project.run_dir)[-1]).name
    assert f"resuming from runs/a/checkpoints/{newest}" in project.run(*command).stderr
    project.run(*command, "--name=unbroken")
    assert_same_run(project.run_dir, project.path / "runs/unbroken")


def test_a_damaged_checkpoint_is_set_aside_and_does_not_count(finished, copy):
    rewind(copy.run_dir, 50)
    (checkpoint(copy.run_dir, 50) / "model.safetensors").write_bytes(b"")
    command = ["train", "a.toml", "--set=checkpoint.keep=2"]
    stderr = copy.run(*command, "--set=run.time_limit=0.001s", code=75).stderr
    assert "step-000050.damaged" in stderr
    assert checkpoint_steps(copy.run_dir) == [40, 41]
    copy.run(*command)
    assert checkpoint_steps(copy.run_dir) == [50, 60]
    assert (copy.run_dir / "checkpoints/step-000050.damaged").is_dir()
    assert_same_run(copy.run_dir, finished.run_dir)


def test_a_changed_step_count_is_damage_too(finished, copy):
    rewind(copy.run_dir, 30)
    record = checkpoint(copy.run_dir, 30) / "checkpoint.json"
    record.write_text(record.read_text().replace('"step": 30', '"step": 25'))
    assert "fails its checksum" in copy.run("train", "a.toml").stderr
    assert_same_run(copy.run_dir, finished.run_dir)


def test_readers_get_whole_checkpoints_while_they_rotate(project):
    command = [
        "train",
        "a.toml",
        "--steps=1000000",
        "--checkpoint-frequency=1",
        "--set=checkpoint.keep=1",
    ]
    with training(project, *command, past_step=3):
        steps = [project.json("evaluate", "a.toml", "--model=runs/a")["step"] for _ in range(4)]
        branch = [
            "--name=b",
            "--steps=1000000",
            "--set=train.from=runs/a",
            "--set=run.time_limit=0.001s",
        ]
        steps.append(project.json("train", "a.toml", *branch, code=75)["step"])
    assert steps == sorted(set(steps))


def test_keep_zero_saves_only_the_model(finished, project):
    project.run("train", "a.toml", "--set=checkpoint.keep=0")
    assert checkpoint_steps(project.run_dir) == []
    assert_same_run(project.run_dir, finished.run_dir)
    limited = sets({"checkpoint.keep": 0, "run.time_limit": "1h"})
    assert "would lose all work" in project.refused("train", "a.toml", *limited)


def test_a_newer_checkpoint_format_is_refused_and_left_alone(copy):
    shutil.rmtree(copy.run_dir / "model")
    record = checkpoint(copy.run_dir, 60) / "checkpoint.json"
    record.write_text(record.read_text().replace('"version": 1', '"version": 3'))
    assert "upgrade" in copy.run("train", "a.toml", code=2).stderr
    assert checkpoint_steps(copy.run_dir)[-1] == 60

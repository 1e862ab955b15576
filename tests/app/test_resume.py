"""Running the same command again gives the result of an unbroken run, bit for bit."""

import fcntl
import re
import shlex
import shutil
import signal

import pytest
from safetensors.numpy import load_file
from support import (
    Project,
    assert_same_run,
    checkpoint,
    checkpoint_steps,
    finish,
    logged,
    logged_results,
    rewind,
    sets,
    steps_logged,
    summary,
    train_sentencepiece,
    wait_for,
    weights,
)


@pytest.mark.parametrize("step", [0, 10, 40], ids=["no checkpoint", "warm-up", "decay"])
def test_resume(finished, copy, step):
    rewind(copy.run_dir, step)
    stderr = copy.run("run", "a.toml").stderr
    assert ("resuming from" in stderr) == (step > 0)
    assert_same_run(copy.run_dir, finished.run_dir)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_resume_in_low_precision(project, tmp_path, precision):
    command = ["train", "a.toml", "--steps=20", "--mixed-precision", precision]
    project.run(*command)
    unbroken = shutil.copytree(project.run_dir, tmp_path / "unbroken")
    rewind(project.run_dir, 10)
    project.run(*command)
    assert_same_run(project.run_dir, unbroken)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_in_epoch_two_then_on_through_epoch_three(project, stop):
    command = ["train", "a.toml", "--epochs=3", "--batch-size=2", "--checkpoint-frequency=1h"]
    project.run(*command, "--name=unbroken")
    unbroken = project.path / "runs/unbroken"
    epoch = summary(unbroken)["step"] / 3

    process = project.start(*command)
    wait_for(lambda: steps_logged(project.run_dir) > epoch + 1, process)
    process.send_signal(stop)
    assert stop.name in finish(process, code=75).stderr
    stopped = summary(project.run_dir)
    assert stopped["status"] == "interrupted"
    assert checkpoint_steps(project.run_dir) == [stopped["step"]]
    assert stopped["step"] > epoch

    project.run(*command)
    assert_same_run(project.run_dir, unbroken)
    tokens = project.json("prepare", "a.toml")["train"]["tokens"]
    assert summary(unbroken)["metrics"]["train.tokens"] == 3 * tokens


def test_the_time_limit_stops_with_75(finished, project):
    assert project.json("run", "a.toml", "--set=run.time_limit=0.001s", code=75)["step"] == 1
    project.run("run", "runs/a")
    assert_same_run(project.run_dir, finished.run_dir)


def test_the_advice_to_resume_can_be_pasted_into_a_shell(finished, project):
    stopped = project.run("run", "a.toml", "--name=my run", "--set=run.time_limit=0.001s", code=75)
    project.run(*shlex.split(re.search("`trainyard (.*)`", stopped.stderr)[1]))
    assert_same_run(project.path / "runs/my run", finished.run_dir)


def test_a_run_that_keeps_no_checkpoint_is_not_said_to_resume(project):
    process = project.start("run", "a.toml", "--steps=1000000", "--set=checkpoint.keep=0")
    wait_for(lambda: steps_logged(project.run_dir) > 0, process)
    process.send_signal(signal.SIGINT)
    stderr = finish(process, code=75).stderr
    assert "starts again from the first step" in stderr
    assert "To resume" not in stderr


def test_a_stop_while_evaluating_says_to_leave_out_restart(finished, project):
    process = project.start("run", "a.toml", "--restart", "--set=evaluate.sample_tokens=1000000")
    next(line for line in process.stderr if b"evaluate:" in line)
    process.send_signal(signal.SIGINT)
    assert "leave out --restart" in finish(process, code=75).stderr
    assert "train: starting" not in project.run("run", "a.toml").stderr
    assert_same_run(project.run_dir, finished.run_dir)


def test_a_damaged_checkpoint_and_a_torn_log_line(finished, copy):
    rewind(copy.run_dir, 40)
    file = checkpoint(copy.run_dir, 40) / "optimizer.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\x7f")
    log = copy.run_dir / "metrics.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:30]) + '{"step": 3')
    assert "fails its checksum" in copy.run("run", "a.toml").stderr
    assert_same_run(copy.run_dir, finished.run_dir)
    assert checkpoint_steps(copy.run_dir) == checkpoint_steps(finished.run_dir)


def test_a_moved_run_folder_is_its_own_config(finished, project):
    project.run("run", "a.toml", "--set=run.time_limit=0.001s", code=75)
    moved = project.path / "elsewhere" / "my run"
    moved.parent.mkdir()
    project.run_dir.rename(moved)
    (project.path / "a.toml").unlink()
    project.run("run", moved)
    assert_same_run(moved, finished.run_dir)


def test_a_whole_project_moves_with_its_inputs(project, tmp_path_factory):
    train_sentencepiece(project.path / "t.model", 600)
    project.run("train", "a.toml", "--set=tokenizer.path=t.model", "--steps=10")
    command = ["run", "runs/a", "--name=b", "--steps=20", "--set=train.from=runs/a"]
    project.run(*command, "--set=run.time_limit=0.001s", code=75)

    moved = Project(project.path.rename(tmp_path_factory.mktemp("other") / "place"))
    (moved.path / "t.model").unlink()
    moved.run("run", "runs/a", "--steps=5", "--restart")  # the source has changed, too
    assert moved.json("run", "runs/b")["step"] == 20


def test_flags_for_the_hardware_hold_for_one_launch(project):
    project.run("train", "a.toml", "--steps=1", "--gradient-accumulation=2")
    settings = project.json("run", "runs/a", "--dry-run")["settings"]
    assert (settings["train.batch_size"], settings["train.micro_batch_size"]) == (24, "auto")


def test_a_longer_run_does_not_warm_up_again(project):
    settings = sets({"optimizer.schedule": "wsd", "optimizer.warmup_fraction": 0.1})
    project.run("train", "a.toml", *settings, "--steps=10")
    longer = ["train", "a.toml", *settings, "--steps=200", "--name=b"]
    longer.append("--set=train.from=runs/a/checkpoints/step-000008")
    assert "warmup_steps" in project.refused(*longer, "--set=optimizer.warmup_fraction=0.5")
    project.run(*longer, "--set=run.time_limit=0.001s", code=75)
    assert [line["train.lr"] for line in logged(project.path / "runs/b")] == [5e-3]


@pytest.mark.parametrize("model_is_there", [False, True])
def test_killed_after_the_last_checkpoint(finished, copy, model_is_there):
    rewind(copy.run_dir, 60)
    if model_is_there:
        shutil.copytree(finished.run_dir / "model", copy.run_dir / "model")
    copy.run("run", "a.toml")
    assert_same_run(copy.run_dir, finished.run_dir)
    assert logged(copy.run_dir) == logged(finished.run_dir)  # timings too: no step ran again
    assert summary(copy.run_dir) == summary(finished.run_dir)


def test_a_lost_cache_is_rebuilt_with_the_runs_tokenizer(finished, copy):
    rewind(copy.run_dir, 30)
    shutil.rmtree(copy.path / "runs/.data")
    stderr = copy.run("run", "a.toml").stderr
    assert "tokenizing" in stderr
    assert "tokenizer: training" not in stderr
    assert_same_run(copy.run_dir, finished.run_dir)


def test_other_tokens_are_refused(copy):
    rewind(copy.run_dir, 30)
    copy.run("prepare", "a.toml", "--set=tokenizer.vocab_size=450", "--set=data.cache_dir=other")
    other = next(copy.path.glob("other/tokenizer-*"))
    shutil.copytree(other, copy.run_dir / "tokenizer", dirs_exist_ok=True)
    assert "other tokens" in copy.run("run", "a.toml", code=2).stderr
    assert checkpoint_steps(copy.run_dir) == [10, 20, 30]


def test_from_takes_weights_optimizer_step_and_place(finished, copy):
    copy.run(
        "train", "a.toml", "--name=b", "--resume-from-checkpoint=runs/a/checkpoints/step-000030"
    )
    assert weights(copy.path / "runs/b") == weights(finished.run_dir)
    assert logged_results(copy.path / "runs/b") == logged_results(finished.run_dir)[30:]


def test_a_requeued_job_with_from_goes_on_from_its_own_checkpoint(copy, tmp_path):
    command = ["train", "a.toml", "--name=b", "--steps=90", "--lr=1e-3", "--set=train.from=runs/a"]
    copy.run(*command)
    run_dir = copy.path / "runs/b"
    unbroken = shutil.copytree(run_dir, tmp_path / "unbroken")
    rewind(run_dir, 70)
    shutil.rmtree(copy.run_dir)
    assert "resuming from runs/b/checkpoints/step-000070" in copy.run(*command).stderr
    assert_same_run(run_dir, unbroken)


def test_from_refuses_what_cannot_continue(copy):
    command = ["train", "a.toml", "--name=b", "--set=train.from=runs/a"]
    assert "at step 60 already" in copy.refused(*command)
    cold = ["--epochs=1", "--set=data.cache_dir=cold"]
    assert "at step 60 already" in copy.run(*command, *cold, code=2).stderr
    assert "model.width was 24, is now 32" in copy.refused(*command, "--set=model.width=32")
    assert "own folder" in copy.refused("train", "a.toml", "--set=train.from=runs/a", "--restart")
    copy.write("runs/a/checkpoints/step-000060/model.safetensors", "cut")
    assert "name another checkpoint" in copy.refused(*command, "--steps=90")


def test_rotation_keeps_the_last_the_best_and_the_one_before_decay(project):
    settings = {
        "optimizer.schedule": "wsd",
        "optimizer.decay_fraction": 0.45,
        "checkpoint.keep": 2,
        "checkpoint.best": "validation.loss",
        "optimizer.lr": 0.02,
        "train.steps": 805,  # long enough to overfit
    }
    project.run("train", "a.toml", *sets(settings), "--checkpoint-frequency=100")
    assert checkpoint_steps(project.run_dir) == [443, 800, 805]
    validations = [line for line in logged(project.run_dir) if "validation.loss" in line]
    best = min(validations, key=lambda line: line["validation.loss"])
    assert best["step"] < 805
    scored = project.json("evaluate", "a.toml", "--model=runs/a/best")
    assert scored["step"] == best["step"]
    assert scored["metrics"]["validation.loss"] == pytest.approx(best["validation.loss"])


def test_a_best_that_a_reader_has_blocked_does_not_hide_the_next_best(project):
    settings = {"optimizer.lr": 0.1, "optimizer.schedule": "constant", "train.validate_every": 1}
    command = ["train", "a.toml", *sets({**settings, "checkpoint.best": "validation.loss"})]
    project.run(*command, "--name=unbroken")
    losses = [line["validation.loss"] for line in logged(project.path / "runs/unbroken")]
    # The step after the blocked one is worse than it, but better than all before.
    blocked = next(
        step for step in range(16, 60) if losses[step - 1] < losses[step] < min(losses[: step - 1])
    )
    command.append(f"--steps={blocked + 1}")
    project.run(*command, f"--set=train.pause_at={(blocked - 1.5) / (blocked + 1)}", code=75)
    with (project.run_dir / "best/checkpoint.json").open() as record:
        fcntl.lockf(record, fcntl.LOCK_SH)
        process = project.start(*command)
        log = project.run_dir / "train.log"
        wait_for(lambda: "is still being read" in log.read_text(), process)
    finish(process)
    assert project.json("evaluate", "a.toml", "--model=runs/a/best")["step"] == blocked + 1


@pytest.mark.parametrize("lr", [300, 1e20], ids=["finite", "not finite"])
def test_divergence_leaves_the_last_good_checkpoint(copy, lr):
    command = ["run", "a.toml", "--name=b", "--steps=500", f"--lr={lr}"]
    command += sets({"train.from": "runs/a", "checkpoint.keep": 1, "checkpoint.every": 1})
    result = copy.run(*command, code=1)
    run_dir = copy.path / "runs/b"
    assert "diverged" in result.stderr
    assert summary(run_dir)["status"] == "diverged"
    assert summary(run_dir)["step"] == 60 + 1 + 50
    assert checkpoint_steps(run_dir) == [60]
    kept = load_file(checkpoint(run_dir, 60) / "model.safetensors")
    assert all(abs(tensor).max() < 10 for tensor in kept.values())
    if lr > 1e10:
        assert "skipped: its" in result.stderr
        assert logged(run_dir)[-1]["train.grad_norm"] is None
    assert "skipped, as this run diverged" in copy.run(*command, code=1).stderr


def test_a_second_process_is_refused(project):
    first = project.start("train", "a.toml", "--steps=1000000")
    try:
        wait_for((project.run_dir / "metrics.jsonl").exists, first)
        for extra in ([], ["--restart"]):
            second = project.run("train", "a.toml", "--steps=1000000", *extra, code=2)
            assert "another process" in second.stderr
    finally:
        first.terminate()
    finish(first, code=75)

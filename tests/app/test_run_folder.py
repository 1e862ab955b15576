import json
import os
import pty
import shutil
import subprocess
import tomllib

import pytest
from support import TRAINYARD, logged, rewind, snapshot, summary, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_what_a_run_leaves(finished):
    run_dir = finished.run_dir
    assert {path.name for path in run_dir.iterdir()} == {
        *("config.toml", "manifest.json", "metrics.jsonl", "metrics.txt", "summary.json"),
        *("train.log", "tokenizer", "tensorboard", "checkpoints", "model", ".lock"),
        "report.html",
    }
    assert [line["step"] for line in logged(run_dir)] == list(range(1, 61))
    result = summary(run_dir)
    assert (result["status"], result["step"]) == ("finished", 60)
    assert result["metrics"]["validation.loss"] < logged(run_dir)[0]["train.loss"] - 0.5

    config = tomllib.loads((run_dir / "config.toml").read_text())
    assert config["model"]["ffn_width"] == 64
    assert (config["train"]["precision"], config["train"]["micro_batch_size"]) == ("fp32", "auto")
    manifest = json.loads((run_dir / "manifest.json").read_text())
    assert manifest["launch"]["placement"]["micro_batch_size"] == 12

    *lines, end = (run_dir / "metrics.txt").read_text().splitlines()
    exposed = dict(line.split() for line in lines if not line.startswith("#"))
    assert float(exposed["trainyard_validation_loss"]) == result["metrics"]["validation.loss"]
    assert end == "# EOF"


def test_tensorboard_shows_each_step_once_after_a_resume(copy):
    rewind(copy.run_dir, 20)
    copy.run("train", "a.toml")
    events = EventAccumulator(str(copy.run_dir / "tensorboard")).Reload()
    for name in ("train.loss", "train.lr", "validation.bits_per_byte"):
        lines = [line for line in logged(copy.run_dir) if name in line]
        points = events.Scalars(name.replace(".", "/"))
        assert [point.step for point in points] == [line["step"] for line in lines]
        assert [point.value for point in points] == pytest.approx([line[name] for line in lines])


def test_finished_work_is_skipped_and_evaluate_changes_only_the_scores(finished, copy):
    stderr = copy.run("run", "a.toml").stderr
    assert "train: skipped" in stderr
    assert "evaluate: skipped" in stderr
    result = copy.json(
        "run", "a.toml", "--set=evaluate.sample_prompt=The", "--set=train.log_every=7"
    )
    assert result["samples"][0]["prompt"] == "The"
    assert logged(copy.run_dir) == logged(finished.run_dir)


def test_the_stages_one_by_one_equal_run(finished, project):
    assert "trainyard train" in project.refused("evaluate", "a.toml")
    for stage in ("prepare", "train", "evaluate"):
        project.run(stage, "a.toml")
    assert weights(project.run_dir) == weights(finished.run_dir)
    assert summary(project.run_dir)["samples"] == summary(finished.run_dir)["samples"]


def test_another_result_is_refused_with_both_ways_on(finished, copy):
    message = copy.refused("run", "a.toml", "--lr=0.01", "--set=run.seed=2")
    for part in ("optimizer.lr was 0.005, is now 0.01", "run.seed", "--name", "--restart"):
        assert part in message
    copy.write("corpus/more.txt", "More text")
    assert "data.train names other content" in copy.refused("run", "a.toml", "--dry-run")

    copy.run("run", "a.toml", "--steps=2", "--restart")
    assert summary(copy.run_dir)["step"] == 2
    assert weights(copy.path / "runs/a.old-1") == weights(finished.run_dir)


def test_restart_with_bad_input_leaves_the_run_in_place(copy):
    copy.write("corpus/bad.jsonl", "{")
    assert "corpus/bad.jsonl:1" in copy.refused("run", "a.toml", "--restart")


def test_other_peoples_folders_are_left_alone(copy):
    for extra in ([], ["--restart"]):
        assert "is no run folder" in copy.refused("run", "a.toml", "--checkpoint-dir=runs", *extra)
    assert "--out" in copy.refused("evaluate", "a.toml", "--model=runs/a", "--out=runs/a")
    assert "--out" in copy.refused("evaluate", "a.toml", "--model=runs/a", "--out=corpus")
    copy.run("evaluate", "a.toml", "--model=runs/a")
    shutil.copytree(copy.run_dir, copy.path / "other/a")
    assert "another model" in copy.refused("evaluate", "a.toml", "--model=other/a")


def test_a_model_is_restored_from_its_checkpoint_and_never_trained_over(finished, copy):
    copy.write("runs/a/model/model.safetensors", weights(copy.run_dir)[:1000])
    copy.run("run", "a.toml")
    assert weights(copy.run_dir) == weights(finished.run_dir)
    shutil.rmtree(copy.run_dir / "checkpoints")
    assert "train: skipped" in copy.run("run", "a.toml").stderr
    (copy.run_dir / "summary.json").unlink()
    assert "would replace it" in copy.refused("run", "a.toml")


def test_the_cache_may_lie_inside_the_run_folder(project):
    project.run("train", "a.toml", "--steps=1", "--set=data.cache_dir=runs/a/cache")
    assert summary(project.run_dir)["status"] == "finished"


def test_a_later_format_is_refused(copy):
    manifest = json.loads((copy.run_dir / "manifest.json").read_text())
    copy.write("runs/a/manifest.json", json.dumps(manifest | {"version": 99}))
    assert "upgrade" in copy.refused("run", "a.toml")


def test_dry_run_writes_nothing_and_tells_what_is_stale(project, copy):
    before = snapshot(project.path)
    plan = project.json("run", "a.toml", "--dry-run")
    assert snapshot(project.path) == before
    assert plan["stages"]["train"] == "start from random weights"
    assert (plan["steps"], plan["tokens"]) == (60, 60 * 12 * 32)
    assert set(copy.json("run", "a.toml", "--dry-run")["stages"].values()) == {"up to date"}
    rewind(copy.run_dir, 20)
    assert (
        "train: resume from runs/a/checkpoints/step-000020"
        in copy.run("run", "a.toml", "--dry-run").stdout
    )


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(project):
    plain = project.run("train", "a.toml", "--name=plain").stderr
    assert "tokens/s" in plain
    assert "\r" not in plain
    assert "\x1b" not in plain

    screen, terminal = pty.openpty()
    command = [TRAINYARD, "train", "a.toml"]
    env = {**os.environ, "TERM": "xterm"}
    subprocess.run(command, cwd=project.path, env=env, stderr=terminal, check=True, timeout=300)
    drawn = os.read(screen, 1 << 16).decode(errors="replace")
    os.close(screen)
    os.close(terminal)
    assert "█" in drawn
    assert "\r\x1b[K" in drawn

"""Keeping track of many runs: `list`, `clean`, and what the manifest says of a run's origin."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time

import pytest
from jobs import ENDLESS, training
from support import (
    Project,
    checkpoint,
    checkpoint_steps,
    finish,
    sets,
    snapshot,
    steps_logged,
    wait_for,
    weights,
)
from sweeps import write_sweep

SHORT = ["a.toml", "--steps=4", "--set=checkpoint.every=2"]


def listed(project, *arguments):
    runs = project.json("list", *arguments)["runs"]
    return {os.path.relpath(run["dir"], project.path): run for run in runs}


def cache_entries(project):
    return {entry.name for entry in (project.path / "runs/.data").glob("[tv]*")}


def test_each_run_sweep_and_nightly_has_one_narrow_line(copy):
    write_sweep(copy, "[sweep.matrix]\noptimizer.lr = [1e-3, 1e-2]")
    copy.run("sweep", "s.toml", "--steps=2", "--part=1/2")
    copy.run("nightly", "a.toml")
    copy.run("train", "a.toml", "--epochs=2", "--name=paused", "--set=train.pause_at=0.5", code=75)
    copy.run("evaluate", "a.toml", "--model=runs/a")
    broken = shutil.copytree(copy.run_dir, copy.path / "elsewhere/deep/broken")
    (broken / "manifest.json").write_text("{")
    copy.write("site/manifest.json", "{}")
    copy.write("site/config.toml", "")
    (copy.path / "runs/latest").symlink_to("a")
    for file in copy.run_dir.iterdir():
        os.utime(file, (time.time() - 3.5 * 86400,) * 2)

    with training(copy, "train", "a.toml", *ENDLESS, "--name=live") as process:
        wait_for(lambda: steps_logged(copy.path / "runs/live") > 0, process)
        runs, text = listed(copy), copy.run("list").stdout
    assert {name: (run["kind"], run["status"]) for name, run in runs.items()} == {
        "runs/a": ("run", "finished"),
        "runs/paused": ("run", "interrupted"),
        "runs/live": ("run", "running"),
        "runs/s-sweep": ("sweep", "interrupted"),
        "runs/a-nightly": ("nightly", "passed"),
        "elsewhere/deep/broken": ("run", "damaged"),
    }
    assert runs["runs/live"]["host"] == socket.gethostname()
    assert runs["runs/paused"]["done"] == -(-runs["runs/paused"]["total"] // 2)
    assert runs["runs/a"]["bytes"] == sum(map(len, snapshot(copy.run_dir).values()))
    assert runs["runs/a"]["score"] == runs["runs/a-nightly"]["score"] > 0
    lines = text.splitlines()
    assert len(lines) == 7
    assert max(map(len, lines)) < 80 + len(socket.gethostname())
    assert lines[1].split()[:3] + lines[1].split()[4:6] == [
        "runs/a",
        "finished",
        "60/60",
        "bpb",
        "3d",
    ]
    assert "1/2 trials" in text
    assert listed(copy)["runs/live"]["status"] == "interrupted"
    assert list(listed(copy, "runs/a")) == ["runs/a"]
    assert "is no folder" in copy.refused("list", "nowhere")


def test_cleaning_beside_a_live_run_leaves_all_runs_usable(copy, finished):
    paused = ["run", "a.toml", "--name=paused"]
    copy.run(*paused, "--set=train.pause_at=0.5", code=75)
    copy.run(
        "run",
        *SHORT,
        "--name=best",
        "--set=checkpoint.best=validation.loss",
        "--set=train.validate_every=2",
    )
    write_sweep(copy, "[sweep.matrix]\noptimizer.lr = [1e-3, 1e-2]")
    sweep = ["sweep", "s.toml", "--steps=2"]
    copy.run(*sweep)
    live = ["run", "a.toml", *ENDLESS, "--name=live", "--set=tokenizer.vocab_size=400"]
    with training(copy, *live) as process:
        wait_for(lambda: steps_logged(copy.path / "runs/live") > 0, process)
        used = cache_entries(copy)
        copy.run("prepare", "a.toml", "--set=tokenizer.vocab_size=350")
        before = snapshot(copy.run_dir)
        assert "train.from needs a checkpoint" in copy.run("clean").stdout
        plan = copy.json("clean", "--yes", "--dry-run")
        assert snapshot(copy.run_dir) == before
        assert copy.json("clean", "--yes") == plan | {"deleted": True}
        process.send_signal(signal.SIGTERM)
        finish(process, code=75)
    assert [item["what"] for item in plan["items"]].count("cache entry") == 3
    assert cache_entries(copy) == used
    left = {path.parts[-3] for path in copy.path.glob("runs/**/checkpoints/step-*")}
    assert left == {"live", "paused"}
    assert (copy.path / "runs/best/best/model.safetensors").exists()
    assert copy.json("clean")["items"] == []

    assert "resuming from" in copy.run(*live, "--set=run.time_limit=1s", code=75).stderr
    assert "resuming from" in copy.run(*paused).stderr
    assert weights(copy.path / "runs/paused") == weights(finished.run_dir)
    assert "train: skipped" in copy.run("run", "a.toml").stderr
    assert " starts" not in copy.run(*sweep).stderr
    for name in listed(copy):
        copy.run("generate", name, "--max-tokens=2")
        copy.run("report", name)


def test_what_others_need_and_what_is_not_ours_stays(copy, tmp_path):
    run = copy.run_dir
    adapter = {"model.pretrained": str(checkpoint(run, 10)), "lora.rank": 2}
    copy.run("train", *SHORT, "--name=adapter", *sets(adapter))
    shutil.move(copy.path / "runs/adapter/model", copy.path / "adapter")
    shutil.rmtree(copy.path / "runs/adapter")
    copy.run("train", "a.toml", "--steps=61", "--name=longer", "--set=train.from=runs/a")
    (checkpoint(run, 20) / "notes.txt").write_text("mine")
    checkpoint(run, 30).symlink_to(shutil.move(checkpoint(run, 30), tmp_path / "moved"))
    (copy.path / "runs/linked").symlink_to(shutil.copytree(run, tmp_path / "outside"))
    (copy.path / "runs/longer/model/model.safetensors").unlink()
    outside = snapshot(tmp_path / "outside")
    reasons = [kept["reason"] for kept in copy.json("clean", "--yes")["kept"]]
    assert reasons == [
        "adapter is an adapter on it",
        "it holds notes.txt, which is not Trainyard's",
        "runs/longer starts from it",
        "it is a link; to clean what it leads to, name it as DIR",
        "the run's model is missing",
    ]
    assert checkpoint_steps(run) == [10, 20, 30, 60]
    assert snapshot(tmp_path / "outside") == outside
    copy.run("generate", "adapter", "--max-tokens=2")
    (copy.path / "runs/longer/manifest.json").write_text("{")
    assert "Nothing can be deleted without knowing" in copy.refused("clean", "--yes")


def test_needs_are_found_wherever_they_are_recorded(copy):
    lora = ["train", *SHORT, "--set=lora.rank=2"]
    base = f"--set=model.pretrained={checkpoint(copy.run_dir, 10)}"
    copy.run(*lora, base, "--checkpoint-dir=runs/a/inside")
    copy.run("nightly", "a.toml", "--set=nightly.models.main=runs/a/checkpoints/step-000020")
    (copy.path / "runs/good").symlink_to(checkpoint(copy.run_dir, 30))
    copy.run("clean", "--yes", under=["env", "--chdir=runs"])
    assert checkpoint_steps(copy.run_dir) == [10, 20, 30]

    copy.run("train", *SHORT, "--name=base")
    copy.run(*lora, "--set=model.pretrained=runs/base", "--name=tuned")
    copy.run("train", *SHORT, "--name=base", "--restart", "--lr=0.1")
    assert "runs/tuned is an adapter whose base it may hold" in copy.run("clean", "--old").stdout


def test_a_damaged_model_keeps_its_checkpoints(copy):
    file = copy.run_dir / "model/model.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert "the run's model is damaged" in copy.run("clean", "runs/a", "--yes").stdout
    assert len(checkpoint_steps(copy.run_dir)) == 6


def test_old_folders_go_only_on_request(project):
    project.run("run", *SHORT, "--set=tokenizer.vocab_size=350")
    for _ in range(2):
        project.run("run", *SHORT, "--restart")
    project.write("runs/a.old-2/plot.png", "mine")
    project.write("runs/mine.old-1/notes.txt", "mine")
    project.run("clean", "--yes")
    assert len(listed(project)) == 3
    assert len(cache_entries(project)) == 6
    project.run("clean", "--yes", "--old")
    assert {path.name for path in project.path.glob("runs/[am]*")} == {"a", "a.old-2", "mine.old-1"}
    assert len(cache_entries(project)) == 3


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_shared_cache_is_safe_while_a_run_elsewhere_reads_it(project, bucket, is_remote):
    bucket.put("a.txt", (project.path / "corpus/prose.txt").read_bytes())
    data = {"data.cache_dir": "shared/cache", "data.train": bucket.url if is_remote else "corpus"}
    with training(project, "train", "a.toml", *ENDLESS, *sets(data)):
        kept = project.json("clean", "shared", "--yes")["kept"]
    assert [one["reason"] for one in kept] == ["it is in use"] * (2 + is_remote)
    assert project.json("clean")["items"] == []
    assert len(project.json("clean", "shared", "--yes")["items"]) == 2 + is_remote


def test_the_manifest_says_how_the_run_was_started(tmp_path):
    project = Project(tmp_path / "it's $(a) project")

    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", *identity, *words], cwd=project.path, text=True)

    git("init")
    git("add", "a.toml")
    git("commit", "-m", "a")
    secrets = ["--set", "nightly.webhook=http://127.0.0.1/s3cr3t", "--set=deploy.env.KEY=s3cr3t"]
    project.run("train", *SHORT, *secrets, "--set=train.pause_at=0.5", code=75)
    project.write("a.toml", (project.path / "a.toml").read_text() + "# edited\n")
    project.run("train", *SHORT)
    manifest = json.loads((project.run_dir / "manifest.json").read_text())
    first, latest = manifest["first_start"], manifest["latest_start"]
    assert first["commit"] == latest["commit"] == git("rev-parse", "HEAD").strip()
    assert (first["has_changes"], latest["has_changes"]) == (False, True)
    assert first["host"] == socket.gethostname()
    assert first["time"] <= latest["time"] <= time.strftime("%FT%TZ", time.gmtime())
    assert latest["command"][1:] == ["train", *SHORT]
    assert "nightly.webhook=<hidden>" in first["command"]
    assert not any(b"s3cr3t" in content for content in snapshot(project.run_dir).values())
    write_sweep(project, "[sweep]\nseeds = [1]")
    Project(tmp_path).run("sweep", project.path / "s.toml", "--steps=1")
    (trial,) = tmp_path.glob("runs/s-sweep/trials/*/manifest.json")
    assert json.loads(trial.read_text())["first_start"]["commit"] == first["commit"]

"""run.mirror: a run, a sweep or a nightly goes on from a machine that has nothing."""

import json
import os
import random
import shutil
import signal
import time

import pytest
import yaml
from daemons import eventually
from deployed import EVERY_JOB, NIGHTLY, SWEEP, deploy, manifest, start_container, validate
from gitlab_runner import Runner
from jobs import ENDLESS, processes, training
from stores import assert_holds_no_secret
from support import (
    Project,
    assert_same_run,
    checkpoint_steps,
    finish,
    sets,
    snapshot,
    steps_logged,
    summary,
    wait_for,
    weights,
)
from sweeps import results

PAUSED = "--set=train.pause_at=0.5"


@pytest.fixture
def mirrored(bucket):
    return f"--set=run.mirror={bucket.url}/runs/a"


def lose_the_machine(project):
    shutil.rmtree(project.path / "runs", ignore_errors=True)


def test_an_empty_machine_resumes_and_then_finds_the_run_finished(
    project, bucket, mirrored, finished
):
    command = ["run", "a.toml", mirrored, "--set=checkpoint.keep=2"]
    project.run(*command, PAUSED, code=75)
    assert bucket.whole_steps("runs/a/checkpoints") == [20, 30]
    lose_the_machine(project)
    plan = project.json(*command, "--dry-run")["stages"]["train"]
    assert plan == f"resume from {bucket.url}/runs/a/checkpoints/step-000030"
    assert not (project.path / "runs").exists()
    log = project.run(*command).stderr
    assert "resuming from runs/a/checkpoints/step-000030" in log
    assert_same_run(project.run_dir, finished.run_dir)
    assert {key[:11] for key in bucket.names("runs/a/checkpoints/")} == {
        "step-000050",
        "step-000060",
    }
    for name in ("model/model.safetensors", "summary.json", "report.html", "metrics.jsonl"):
        assert bucket.get("runs/a/" + name) == (project.run_dir / name).read_bytes()
    assert_holds_no_secret(project.path, log)

    lose_the_machine(project)
    assert "train: skipped" in project.run(*command).stderr
    assert_same_run(project.run_dir, finished.run_dir)
    bucket.link.sent.clear()
    project.run(*command)
    assert b"PUT " not in bucket.link.sent


def test_killed_at_random_and_losing_its_folder_each_time(project, bucket, mirrored):
    """The optimizer's file is of two parts, so kills fall into uploads."""
    settings = {
        "model.width": 320,
        "train.batch_size": 2,
        "checkpoint.every": 4,
        "checkpoint.keep": 2,
    }
    command = ["train", "a.toml", *sets(settings | {"checkpoint.best": "validation.loss"})]
    project.run(*command, "--name=unbroken")
    unbroken = shutil.move(project.path / "runs/unbroken", project.path / "unbroken")
    chance, resumed = random.Random(1), 0
    for _ in range(int(os.environ.get("TRAINYARD_TEST_KILLS", 6))):
        bucket.link.sent.clear()
        process = project.start(*command, mirrored)
        parts = chance.randint(1, 5)
        while process.poll() is None and bucket.link.sent.count(b"partNumber=") < parts:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        log = process.communicate()[1].decode()
        assert "error" not in log
        resumed += "resuming from" in log
        lose_the_machine(project)
    project.run(*command, mirrored)
    assert resumed > 0
    assert_same_run(project.run_dir, unbroken)
    best = [run / "best/model.safetensors" for run in (project.run_dir, unbroken)]
    assert best[0].read_bytes() == best[1].read_bytes()
    assert bucket.whole_steps("runs/a/checkpoints") == [56, 60]
    assert not bucket.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads")


@pytest.mark.parametrize("outage", ["down", "silent"])
def test_an_outage_does_not_hold_training_up(project, bucket, mirrored, outage):
    command = ["train", "a.toml", mirrored, "--steps=300", "--set=checkpoint.keep=2"]
    with training(project, *command, "--set=run.timeout=2s") as process:
        bucket.link.state = outage
        result = finish(process, code=1)
    assert "runs/a is incomplete" in result.stderr
    assert summary(project.run_dir)["status"] == "finished"
    bucket.link.state = "up"
    assert "train: skipped" in project.run(*command).stderr
    assert bucket.get("runs/a/model/model.safetensors") == weights(project.run_dir)


def test_the_last_upload_waits_for_the_server_to_come_back(project, bucket, mirrored):
    with training(project, "train", "a.toml", mirrored, "--steps=300", processes(2)) as process:
        bucket.link.state = "down"
        wait_for(
            lambda: "waiting for the last" in (project.run_dir / "train.log").read_text(), process
        )
        bucket.link.state = "up"
        finish(process)
    assert bucket.get("runs/a/model/model.safetensors") == weights(project.run_dir)


def test_out_of_reach_it_goes_on_from_a_checkpoint_but_never_starts_afresh(
    project, bucket, mirrored
):
    project.run("train", "a.toml", mirrored, PAUSED, code=75)
    command = ["train", "a.toml", mirrored, "--set=run.timeout=1s"]
    bucket.link.state = "down"
    assert "resuming from" in project.run(*command, code=1).stderr
    lose_the_machine(project)
    assert "nothing has been started" in project.run(*command, code=1).stderr
    assert not project.run_dir.exists()


def test_a_stop_signal_waits_for_its_checkpoint(project, bucket, mirrored):
    with training(project, "train", "a.toml", *ENDLESS, mirrored, past_step=3) as process:
        process.send_signal(signal.SIGTERM)
        finish(process, code=75)
    assert bucket.whole_steps("runs/a/checkpoints") == checkpoint_steps(project.run_dir) != []


def test_the_older_of_two_writers_stops_writing_and_fails(
    project, bucket, mirrored, tmp_path_factory
):
    command = ["train", "a.toml", *ENDLESS, mirrored]
    other = Project(tmp_path_factory.mktemp("other"))
    with training(project, *command) as first:
        eventually(lambda: "summary.json" in bucket.names("runs/a/"))
        with training(other, *command) as second:
            eventually(lambda: b"process %d " % second.pid in bucket.get("runs/a/.writer"))
            second.send_signal(signal.SIGTERM)
            finish(second, code=75)
        first.send_signal(signal.SIGTERM)
        assert f"taken over by process {second.pid}" in finish(first, code=1).stderr
    assert bucket.whole_steps("runs/a/checkpoints") == checkpoint_steps(other.run_dir)


def test_a_machine_that_has_fallen_behind_catches_up(project, mirrored, finished, tmp_path_factory):
    project.run("run", "a.toml", mirrored, "--set=train.pause_at=0.2", code=75)
    Project(tmp_path_factory.mktemp("other")).run("run", "a.toml", mirrored, PAUSED, code=75)
    assert "step-000030" in project.run("run", "a.toml", mirrored).stderr
    assert_same_run(project.run_dir, finished.run_dir)


def test_nothing_of_another_run_is_overwritten(project, bucket, mirrored):
    command = ["train", "a.toml", "--steps=2"]
    project.run(*command, mirrored)
    before = {key: bucket.get(key) for key in bucket.names()}
    assert "--restart would overwrite" in project.refused(*command, mirrored, "--restart")
    lose_the_machine(project)
    assert "optimizer.lr was" in project.refused(*command, mirrored, "--lr=1e-4")
    project.run(*command)
    assert "holds another run" in project.refused(*command, mirrored)
    assert "holds files" in project.refused(*command, f"--set=run.mirror={bucket.url}/runs")

    project.write("m.toml", f'extends = "a.toml"\nrun.mirror = "{bucket.url}/runs/a/"')
    project.run("train", "m.toml", "--steps=3", "--name=b")
    assert bucket.whole_steps("runs/b/checkpoints") == [3]
    assert before == {key: bucket.get(key) for key in bucket.names() if key.startswith("runs/a/")}


def test_a_damaged_checkpoint_is_skipped_and_the_one_before_decay_stays(project, bucket, mirrored):
    settings = {"optimizer.schedule": "wsd", "optimizer.decay_fraction": 0.75, "checkpoint.keep": 2}
    command = ["train", "a.toml", mirrored, *sets(settings)]
    project.run(*command, "--set=train.pause_at=0.66", code=75)
    key = "runs/a/checkpoints/step-000040/optimizer.safetensors"
    bucket.put(key, bucket.get(key)[:-1] + b"?")
    lose_the_machine(project)
    log = project.run(*command).stderr
    assert f"{bucket.url}/{key}: fails its checksum" in log
    assert "resuming from runs/a/checkpoints/step-000030" in log
    assert (
        bucket.whole_steps("runs/a/checkpoints")
        == checkpoint_steps(project.run_dir)
        == [15, 50, 60]
    )


def test_a_run_that_had_no_mirror_gets_one(copy, bucket, mirrored, finished):
    before = snapshot(copy.run_dir)
    copy.run("run", "a.toml", mirrored)
    assert snapshot(copy.run_dir) == before
    lose_the_machine(copy)
    copy.run("evaluate", "a.toml", mirrored)
    assert_same_run(copy.run_dir, finished.run_dir)


@pytest.mark.parametrize("early_stop", [False, True])
def test_a_sweep_is_stopped_and_goes_on_elsewhere(project, bucket, mirrored, early_stop):
    project.write("s.toml", 'extends = "a.toml"\n' + SWEEP)
    settings = {"sweep.early_stop": early_stop, "sweep.parallel": 1, "checkpoint.keep": 1}
    command = ["sweep", "s.toml", "--steps=180", *sets(settings)]

    def scores():
        found = results(project.path / "runs/s-sweep")
        return [(row["trial"], row["status"], row["validation.loss"]) for row in found]

    project.run(*command)
    expected = scores()
    lose_the_machine(project)
    process = project.start(*command, mirrored)
    trials = project.path / "runs/s-sweep/trials"
    wait_for(lambda: sum(steps_logged(run) > 0 for run in trials.glob("*")) == 2, process)
    process.send_signal(signal.SIGTERM)
    finish(process, code=75)
    for _ in range(2):
        lose_the_machine(project)
        log = project.run(*command, mirrored).stderr
        assert scores() == expected
    assert " starts" not in log
    assert "report.html" in bucket.names("runs/a-sweep/")
    assert "mirror" not in (project.path / "runs/s-sweep/best.toml").read_text()
    project.run("generate", "runs/s-sweep", "--max-tokens=2")


def test_parts_on_other_machines_end_with_the_whole_ranking(project, mirrored):
    project.write("s.toml", 'extends = "a.toml"\n' + SWEEP)
    for part in ("1/2", "2/2"):
        lose_the_machine(project)
        project.run("sweep", "s.toml", "--steps=5", mirrored, f"--part={part}")
    assert [row["status"] for row in results(project.path / "runs/s-sweep")] == ["finished"] * 3


def nights_in(text):
    return [json.loads(line)["night"] for line in text.splitlines()]


def test_a_nightly_keeps_its_history_and_baseline(project, bucket, mirrored):
    project.write(
        "n.toml", 'extends = "a.toml"\nnightly.models.main = "t.toml"\nnightly.keep = 1\n' + NIGHTLY
    )
    project.write(
        "t.toml", f'extends = "a.toml"\nrun.mirror = "{bucket.url}/own"\ntrain.steps = 20'
    )
    command = ["nightly", "n.toml", mirrored]
    project.run(*command, "--night=1", "--accept")
    lose_the_machine(project)
    project.write("t.toml", 'extends = "a.toml"\ntrain.steps = 2')
    project.run(*command, "--night=2", code=3)
    assert nights_in(bucket.get("runs/a-nightly/history.jsonl")) == ["1", "2"]
    assert {key[0] for key in bucket.names("runs/a-nightly/runs/")} == {"2"}
    assert not bucket.names("own")

    behind = shutil.copytree(project.path / "runs", project.path / "behind")
    project.run(*command, "--night=3", code=3)
    lose_the_machine(project)
    behind.rename(project.path / "runs")
    project.run("nightly", "n.toml", "--night=4", code=3)
    assert "have each got nights that the other lacks" in project.run(*command, code=2).stderr
    assert nights_in(bucket.get("runs/a-nightly/history.jsonl")) == ["1", "2", "3"]


def test_gitlab_needs_no_cache(bucket, tmp_path):
    repository = Project(tmp_path / "repository")
    bucket.put("data/a.txt", (repository.path / "corpus/prose.txt").read_bytes())
    remote = f'run.mirror = "{bucket.url}/d"\ndata.train = "{bucket.url}/data"\ntrain.steps = 20\n'
    deploy(repository, "gitlab", remote + EVERY_JOB, out=".")
    assert not bucket.link.sent
    file = repository.path / ".gitlab-ci.yml"
    validate(
        "check-jsonschema", "--builtin-schema=vendor.gitlab-ci", "--data-transform=gitlab-ci", file
    )
    assert "cache" not in file.read_text()
    runner = Runner(repository.path, tmp_path)
    assert {code for _, code in runner.run_pipeline("push")} == {0}
    assert runner.run_pipeline("schedule")[-1] == ("nightly", 3)  # it has no baseline yet
    assert runner.run_job("accept") + runner.run_job("nightly") == [0, 0]
    assert summary(runner.artifacts.with_name("artifacts-0") / "evaluate/artifacts/runs/d")[
        "samples"
    ]
    assert len(nights_in(bucket.get("d-nightly-main/history.jsonl"))) == 1
    assert "model/model.safetensors" in bucket.names("d-c1/")
    assert_holds_no_secret(repository.path)


def test_kubernetes_needs_no_volume(project, bucket, finished, tmp_path_factory):
    mirror = f'run.mirror = "{bucket.url}/d"\n'
    validate("kubernetes-validate", "--strict", *deploy(project, "kubernetes", mirror)["files"])
    assert {file.name for file in project.path.glob("out/*.yaml")} == {"project.yaml", "train.yaml"}
    job = manifest(project, "train.yaml", "Job")
    files = yaml.safe_load((project.path / "out/project.yaml").read_text())["data"]

    def start_pod():
        pod = Project(tmp_path_factory.mktemp("pod"))
        shutil.rmtree(pod.path)
        for mount in job["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][2:]:
            pod.write(mount["mountPath"].removeprefix("/workspace/"), files[mount["subPath"]])
        return pod.path / "runs/d", start_container(pod, job)

    run_dir, process = start_pod()
    wait_for(lambda: steps_logged(run_dir) > 0, process)
    process.terminate()
    finish(process, code=75)
    run_dir, process = start_pod()
    assert "resuming from" in finish(process).stderr
    assert_same_run(run_dir, finished.run_dir)

    project.write("corpus/large.txt", "Words. " * 50_000)
    secret = 'deploy.env.AWS_SECRET_ACCESS_KEY = "x"\n'
    warnings = str(deploy(project, "kubernetes", mirror + secret, out="large")["warnings"])
    assert "still need a volume" in warnings
    assert "AWS_SECRET_ACCESS_KEY would be in these files" in warnings

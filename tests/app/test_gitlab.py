"""deploy gitlab: against GitLab's schema, and its jobs run one by one."""

import json
import shlex
import shutil
import subprocess

import pytest
import yaml
from deployed import AWKWARD, EVERY_JOB, NIGHTLY, SWEEP, awkward_prompt, deploy, validate
from gitlab_runner import Runner
from nights import failures, history, junit_cases, serving
from support import Project, checkpoint_steps, logged, summary, wait_for
from sweeps import results


@pytest.fixture
def repository(tmp_path):
    return Project(tmp_path / "repository")


def test_five_hundred_trials_keep_to_the_schema_and_its_unwritten_limits(project):
    matrix = f"[sweep]\nseeds = [1, 2, 3, 4, 5]\nmatrix.optimizer.warmup_steps = {[*range(100)]}\n"
    deploy(project, "gitlab", matrix, "--device=auto", out="large")
    own = f'[deploy]\ngitlab.tags = ["gpu", "no"]\nenv.NOTE = {json.dumps(AWKWARD)}\n'
    deploy(project, "gitlab", own + EVERY_JOB, "--set=sweep.early_stop=true", out="full")
    files = [project.path / out / ".gitlab-ci.yml" for out in ("large", "full")]
    validate(
        "check-jsonschema",
        "--builtin-schema=vendor.gitlab-ci",
        "--data-transform=gitlab-ci",
        *files,
    )

    large, full = (yaml.safe_load(file.read_text()) for file in files)
    shares = large["sweep"]["parallel"]["matrix"][0]["TRIAL"]
    assert len(shares) == 200
    assert max(len(f"sweep: [{share}]") for share in shares) <= 128
    assert len(set(",".join(shares).split(","))) == 500
    assert large["sweep"]["tags"] == ["saas-linux-medium-amd64-gpu-standard"]
    assert full["sweep"]["parallel"]["matrix"] == [{"PART": ["1/1"]}]
    assert full["train"]["tags"] == ["gpu", "no"]
    assert full["train"]["variables"]["NOTE"] == {"value": AWKWARD, "expand": False}
    assert full["train"]["timeout"] == "180 minutes"
    assert "run.time_limit=9600s" in full["train"]["script"][0]


def test_an_interrupted_job_resumes_from_the_cache(repository, tmp_path):
    deploy(
        repository,
        "gitlab",
        "",
        awkward_prompt(),
        "--steps=300",
        "--checkpoint-dir=/elsewhere/d",
        out=".",
    )
    stops = []

    def interrupt_once(name, process, folder):
        if name == "train" and not stops:
            wait_for(lambda: checkpoint_steps(folder / "runs/d"), process)
            subprocess.run(["pkill", "-TERM", "-g", str(process.pid), "trainyard"], check=True)
            stops.append(name)

    runner = Runner(repository.path, tmp_path)
    attempts = runner.run_pipeline("push", watch=interrupt_once)
    assert attempts == [("prepare", 0), ("train", 75), ("train", 0), ("evaluate", 0)]
    trained = runner.artifacts / "train/artifacts/runs/d"
    assert [line["step"] for line in logged(trained)] == list(range(1, 301))
    assert "resum" in (trained / "train.log").read_text()
    assert not (trained / "checkpoints").exists()
    assert (
        summary(runner.artifacts / "evaluate/artifacts/runs/d")["samples"][0]["prompt"] == AWKWARD
    )
    assert [
        case.is_passed for case in junit_cases(runner.artifacts / "evaluate-reports/runs/d")
    ] == [True]


def test_the_sweeps_jobs_are_merged(repository, tmp_path):
    deploy(repository, "gitlab", SWEEP, "--set=deploy.sweep_jobs=2", "--steps=10", out=".")
    runner = Runner(repository.path, tmp_path)
    assert runner.run_pipeline("push") == [
        ("prepare", 0),
        ("sweep", 0),
        ("sweep", 0),
        ("report", 0),
    ]
    merged = runner.artifacts / "report/artifacts/runs/d-sweep"
    assert [row["status"] for row in results(merged)] == ["finished"] * 3
    assert "lr = 0.01" in (merged / "best.toml").read_text()
    metrics = (runner.artifacts / "report-reports/runs/d-sweep/gitlab-metrics.txt").read_text()
    pairs = [pair for line in metrics.splitlines() if (pair := shlex.split(line.split("#")[0]))]
    assert len(dict(pairs)) == len(pairs) > 20


def test_the_history_outlives_the_cache(repository, tmp_path):
    packages = {}

    def registry(request, body):
        if request.headers["JOB-TOKEN"] != "token":
            return 401, b""
        if request.command == "PUT":
            packages[request.path] = body
        return (200, packages[request.path]) if request.path in packages else (404, b"")

    def night(commit):
        attempts = runner.run_pipeline("schedule", commit)
        assert attempts[:2] == [("prepare", 0), ("train", 0)]
        return attempts[2:], history(runner.artifacts / "nightly/artifacts/runs/d-nightly")

    deploy(repository, "gitlab", NIGHTLY, out=".")
    with serving(registry) as api:
        runner = Runner(repository.path, tmp_path, api)
        attempts, (first,) = night("c1")
        assert attempts == [("nightly", 3)]
        assert "--accept" in failures(first)["validation.bits_per_byte"]
        assert runner.run_job("accept") == [0]

        shutil.rmtree(runner.cache)
        repository.write("d.toml", f'extends = "a.toml"\noptimizer.lr = 1e-4\n{NIGHTLY}')
        attempts, (accepted, worse) = night("c2")
        assert attempts == [("nightly", 3)]
        assert accepted["accepted"]
        assert "worse than" in failures(worse)["validation.bits_per_byte"]

        stored = dict(packages)
        runner.variables["CI_JOB_TOKEN"] = "expired"
        assert runner.run_job("nightly") == [1]
        assert packages == stored
    assert list(packages) == ["/projects/7/packages/generic/d-nightly/main/history.tar.gz"]


def test_it_says_what_the_job_cannot_reach(repository, tmp_path):
    (tmp_path / "outside.txt").write_text("text")
    text = f"""\
data.train = ["corpus", "untracked.txt"]
data.validation = "../outside.txt"
tokenizer.path = "{repository.path}/corpus/prose.txt"
nightly.models = {{ own = "runs/d", hub = "openai-community/gpt2", other = "runs/other" }}
"""
    repository.write("d.toml", "")
    subprocess.run("git init -q && git add .", shell=True, cwd=repository.path, check=True)
    repository.write("untracked.txt", "text")
    warnings = deploy(repository, "gitlab", text)["warnings"]
    expected = [
        "untracked.txt: it is not all in git",
        "outside the project",
        "absolute",
        "runs/other",
    ]
    assert [part in warning for part, warning in zip(expected, warnings, strict=True)] == [True] * 4

    repository.write(".gitlab-ci.yml", "mine: {}")
    assert "deploy has not written it" in repository.refused(
        "deploy", "gitlab", "a.toml", "--out=."
    )

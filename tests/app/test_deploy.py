"""deploy kubernetes, slurm and systemd, as far as they go without a cluster."""

import json
import subprocess

import pytest
from deployed import (
    AWKWARD,
    EVERY_JOB,
    FULL_KUBERNETES,
    NIGHTLY,
    SWEEP,
    awkward_prompt,
    deploy,
    manifest,
    start_container,
    validate,
)
from jobs import free_port
from nights import history
from support import Project, assert_same_but_for_rounding, finish, steps_logged, summary, wait_for
from sweeps import results


def test_kubernetes_files_pass_strict_validation(project):
    files = deploy(project, "kubernetes", FULL_KUBERNETES + EVERY_JOB)["files"]
    files += deploy(project, "kubernetes", out="least")["files"]
    output = validate("kubernetes-validate", "--strict", *files)
    assert output.count("passed for resource") == 10, output
    pod = manifest(project, "train.yaml", "Job")["spec"]["template"]["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {
        "cpu": "8",  # run.threads for each GPU
        "memory": "190735Mi",
        "nvidia.com/gpu": 8,
    }
    assert pod["nodeSelector"] == {"nvidia.com/gpu.present": "true", "rack": "012"}
    assert pod["securityContext"]["runAsNonRoot"]


@pytest.mark.parametrize("ranks", [2, 4])
def test_two_pods_train_together_and_survive_the_preemption_of_one(project, finished, ranks):
    deploy(
        project,
        "kubernetes",
        "deploy.hosts = 2\n",
        awkward_prompt(),
        f"--set=run.processes={ranks}",
    )
    job = manifest(project, "train.yaml", "Job")
    run_dir = project.path / "runs/d"

    def start_pods():
        meeting = {"MASTER_ADDR": "localhost", "MASTER_PORT": str(free_port())}
        return [
            start_container(project, job, at, **meeting) for at in range(job["spec"]["completions"])
        ]

    if ranks == 2:
        pods = start_pods()
        wait_for(lambda: steps_logged(run_dir) > 0, pods[0])
        pods[1].terminate()
        for pod in pods:
            finish(pod, code=75)
    outputs = [finish(pod).stdout for pod in start_pods()]
    assert ["finished" in output for output in outputs] == [True, False]
    assert (
        json.loads((run_dir / "manifest.json").read_text())["launch"]["placement"]["processes"]
        == ranks
    )
    assert_same_but_for_rounding(run_dir, finished.run_dir)
    assert summary(run_dir)["samples"][0]["prompt"] == AWKWARD


def test_the_pods_of_a_sweep_and_the_nightly_of_its_best(project):
    deploy(
        project,
        "kubernetes",
        SWEEP + NIGHTLY,
        awkward_prompt(),
        "--steps=5",
        "--set=deploy.sweep_jobs=2",
    )
    job = manifest(project, "sweep.yaml", "Job")
    for index in range(job["spec"]["completions"]):
        finish(start_container(project, job, index))
    trials = results(project.path / "runs/d-sweep")
    assert [row["status"] for row in trials] == ["finished"] * 3
    assert (
        summary(project.path / "runs/d-sweep/trials" / trials[0]["trial"])["samples"][0]["prompt"]
        == AWKWARD
    )
    cron_job = manifest(project, "nightly.yaml", "CronJob")["spec"]["jobTemplate"]
    finish(start_container(project, cron_job), code=3)
    assert trials[0]["trial"] in history(project.path / "runs/d-nightly")[0]["source"]
    (accept,) = manifest(project, "accept.yaml", "Job")["spec"]["template"]["spec"]["containers"]
    (nightly,) = cron_job["spec"]["template"]["spec"]["containers"]
    assert accept == nightly | {"args": [*nightly["args"], "--accept"]}


def test_a_batch_script_passes_words_on_and_requeues_only_after_75(tmp_path):
    project = Project(tmp_path / "it's $(touch harm)")
    deploy(project, "slurm", f"deploy.env.NOTE = {json.dumps(AWKWARD)}\n" + SWEEP, awkward_prompt())
    stand_ins = r"""
        srun() { printf '%s\0' "$PWD" "$NOTE" "$@"; return "$CODE"; }
        scontrol() { echo "$@" >&2; }
        source "$0"
    """
    for code, requeued in (("75", "requeue 8_2\n"), ("1", "")):
        env = {"CODE": code, "SLURM_ARRAY_JOB_ID": "8", "SLURM_ARRAY_TASK_ID": "2"}
        command = ["/bin/bash", "-c", stand_ins, project.path / "out/sweep.sbatch"]
        result = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert (result.returncode, result.stderr) == (int(code), requeued)
    words = result.stdout.split("\0")
    assert words[:2] == [str(project.path), AWKWARD]
    assert words[-6:] == ["sweep", "d.toml", awkward_prompt(), "--part", "2/3", ""]


def test_systemd_accepts_the_units_and_reads_the_same_words(tmp_path):
    project = Project(tmp_path / "100% mine")
    text = f"""\
deploy.env.NOTE = {json.dumps(AWKWARD)}
nightly.schedule = "15 2 1 * mon-fri"
nightly.time_zone = "UTC"
"""
    prompt = "--set=evaluate.sample_prompt=%h $HOME 'a' \"b\""
    files = deploy(project, "systemd", text, prompt)["files"]
    result = subprocess.run(
        ["systemd-analyze", "verify", *files], capture_output=True, text=True, check=True
    )
    assert "d-nightly" not in result.stderr
    env = {"SYSTEMD_LOG_LEVEL": "debug"}
    parsed = subprocess.run(
        ["/usr/bin/systemd-analyze", "verify", *files],
        env=env,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert f"WorkingDirectory: {project.path}\n" in parsed
    assert f"Environment: NOTE={AWKWARD}\n" in parsed
    assert r'''nightly d.toml "--set=evaluate.sample_prompt=%h \$\$HOME 'a' \"b\""''' in parsed
    assert "OnCalendar: Mon..Fri *-*-* 02:15:00 UTC" in parsed
    assert "OnCalendar: *-*-01 02:15:00 UTC" in parsed


@pytest.mark.parametrize(
    ("place", "setting", "message"),
    [
        ("slurm", 'deploy.slurm.partition="a\\nrm -r ~"', "must be letters"),
        ("slurm", 'deploy.env."A;B"=1', "a variable's name"),
        ("kubernetes", "deploy.kubernetes.tolerations=[{keys='a'}]", "keys is wrong"),
        ("kubernetes", "train.pause_at=0.5", "for ever"),
    ],
)
def test_what_is_refused(project, place, setting, message):
    assert message in project.refused("deploy", place, "a.toml", "--set", setting)


def test_files_of_an_earlier_deploy_and_a_webhook_in_the_files_give_warnings(project):
    deploy(project, "kubernetes", EVERY_JOB)
    hook = "--set=nightly.webhook=http://127.0.0.1/hook"
    warnings = "\n".join(
        project.json("deploy", "kubernetes", "a.toml", "--out=out", hook)["warnings"]
    )
    assert "out/sweep.yaml is left from an earlier deploy" in warnings
    assert "out/train.yaml was for another config" in warnings
    assert "set TRAINYARD_WEBHOOK in its place" in warnings


@pytest.mark.parametrize(("model", "gpus"), [("runs/d", 1), ("a.toml", 8)])
def test_slurms_nightly_takes_a_whole_node_only_to_train(project, model, gpus):
    deploy(project, "slurm", f'deploy.gpus = 8\nnightly.models.main = "{model}"\n')
    assert f"--gres=gpu:{gpus}\n" in (project.path / "out/nightly.sbatch").read_text()


def test_gitlab_without_tags_warns_of_the_hosted_runners_limits(project):
    text = 'model.size = "large"\ncheckpoint.keep = 2\n[deploy]\ngpus = 8\ntime_limit = "12h"\n'
    warnings = " ".join(deploy(project, "gitlab", text)["warnings"])
    assert all(limit in warnings for limit in ("3 hours", "one GPU", "5 GB"))
    assert "hosted" not in str(deploy(project, "gitlab", text + 'gitlab.tags = ["ours"]'))

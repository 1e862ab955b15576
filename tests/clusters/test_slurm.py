"""The batch scripts under a real Slurm of one node, with a configuration of its own."""

import json
import os
import socket
import subprocess

import pytest
from daemons import eventually, running
from deployed import AWKWARD, NIGHTLY, SWEEP, awkward_prompt, deploy
from jobs import free_port
from nights import history
from support import Project, logged, summary
from sweeps import results

SMALL = '[deploy]\ncpus = 1\nslurm.options = ["--comment=a b # c"]\n'


@pytest.fixture(scope="module", autouse=True)
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    host = socket.gethostname().split(".")[0]
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "slurm.conf").write_text(f"""\
ClusterName=own
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
""")
    munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with (
        pytest.MonkeyPatch.context() as patch,
        running(folder, "munged", "--foreground", "--force", f"--socket={folder}/munge", *munge),
    ):
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        eventually((folder / "munge").exists)
        with running(folder, "slurmctld", "-D"), running(folder, "slurmd", "-D"):
            eventually(lambda: "idle" in subprocess.getoutput("sinfo"), 60)
            yield


def submit(project, script, *arguments):
    """What Slurm knows of the job once it has left the queue."""
    command = ["sbatch", "--parsable", f"out/{script}", *arguments]
    job = subprocess.check_output(command, cwd=project.path, text=True).strip()
    eventually(lambda: not subprocess.check_output(["squeue", "--noheader"]), 900)
    return subprocess.check_output(["scontrol", "show", "job", job], text=True)


def test_two_ranks_are_requeued_at_the_time_limit(tmp_path):
    project = Project(tmp_path)
    settings = [
        "run.processes=2",
        "deploy.time_limit=1m",
        "checkpoint.every=1h",
        "train.validate_every=0",
    ]
    deploy(
        project,
        "slurm",
        SMALL,
        awkward_prompt(),
        "--steps=12000",
        *(f"--set={one}" for one in settings),
    )
    job = submit(project, "train.sbatch")
    assert "JobState=COMPLETED" in job
    assert "Restarts=0" not in job
    assert "Comment=a b # c" in job
    assert "stopped by SIGUSR1" in next(tmp_path.glob("d-train-*.log")).read_text()
    run_dir = tmp_path / "runs/d"
    assert (
        json.loads((run_dir / "manifest.json").read_text())["launch"]["placement"]["processes"] == 2
    )
    assert [line["step"] for line in logged(run_dir)] == list(range(1, 12001))
    assert summary(run_dir)["samples"][0]["prompt"] == AWKWARD


def test_an_array_with_requeues_and_then_the_nightly(tmp_path):
    project = Project(tmp_path)
    deploy(project, "slurm", SMALL + SWEEP + NIGHTLY, "--steps=1500", "--set=run.time_limit=4s")
    tasks = submit(project, "sweep.sbatch")
    assert tasks.count("JobState=COMPLETED") == 3
    assert "Restarts=0" not in tasks
    project.run("report", "runs/d-sweep")
    assert [row["status"] for row in results(tmp_path / "runs/d-sweep")] == ["finished"] * 3

    assert "ExitCode=3:0" in submit(project, "nightly.sbatch")
    assert "ExitCode=0:0" in submit(project, "nightly.sbatch", "--accept")
    assert history(tmp_path / "runs/d-nightly")[-1]["accepted"]

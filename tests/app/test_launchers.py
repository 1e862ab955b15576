"""The same program under our launcher, under other people's, and across hosts."""

import fcntl
import os
import signal
import subprocess
import sys
import time

import pytest
from jobs import ENDLESS, environment_of, free_port, places, processes, ranks_of, training
from support import (
    assert_same_but_for_rounding,
    checkpoint_steps,
    finish,
    steps_logged,
    strict_json,
    summary,
    wait_for,
)


def torchrun(*flags):
    module = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node=2"]
    return [*module, "--master-addr=127.0.0.1", f"--master-port={free_port()}", *flags]


def mpirun():
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", 2]


@pytest.mark.parametrize("launcher", [torchrun, mpirun])
def test_it_joins_the_job_of(finished, project, launcher):
    result = project.run("run", "a.toml", "--json", under=launcher())
    assert strict_json(result.stdout)["status"] == "finished"
    assert result.stderr.count("in 2 processes") == 1
    assert_same_but_for_rounding(project.run_dir, finished.run_dir)


def test_a_restart_by_torchrun_resumes_even_with_the_restart_flag(project):
    command = ["train", "a.toml", "--steps=400", "--restart"]
    with training(project, *command, under=torchrun("--max-restarts=1"), past_step=25) as agent:
        os.kill(ranks_of(agent)[1], signal.SIGKILL)
        assert "resuming from" in finish(agent).stderr
    assert steps_logged(project.run_dir) == 400


def test_it_joins_by_the_variables_of_srun(finished, project):
    step = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NUM_NODES": "1",
    }
    tasks = [project.start("run", "a.toml", env=step | {"SLURM_PROCID": rank}) for rank in "01"]
    leader, follower = map(finish, tasks)
    assert "in 2 processes" in leader.stderr
    assert follower.stdout + follower.stderr == ""
    assert_same_but_for_rounding(project.run_dir, finished.run_dir)


def test_a_requeued_slurm_job_resumes_even_with_the_restart_flag(project):
    command = ["train", "a.toml", "--restart", processes(2), "--set=run.time_limit=0.001s"]
    for job, requeues, step in [("7", "0", 1), ("7", "1", 2), ("8", "1", 1)]:
        env = {"SLURM_JOB_ID": job, "SLURM_RESTART_COUNT": requeues}
        assert project.json(*command, env=env, code=75)["step"] == step


def test_one_restarted_host_makes_the_job_a_repeat(project):
    command = ["train", "a.toml", "--restart", "--set=run.time_limit=0.001s"]
    for restarts, step in [("00", 1), ("01", 2)]:
        ranks = [
            project.start(*command, env=place | {"TORCHELASTIC_RESTART_COUNT": count})
            for place, count in zip(places(2), restarts, strict=True)
        ]
        for rank in ranks:
            finish(rank, code=75)
        assert summary(project.run_dir)["step"] == step


@pytest.mark.parametrize(
    ("variables", "flags", "message"),
    [
        ({"GLOO_SOCKET_IFNAME": "absent0"}, [processes(2)], "names no network interface"),
        ({"WORLD_SIZE": "2"}, [], "RANK is not"),
        ({"WORLD_SIZE": "0", "RANK": "0"}, [], "WORLD_SIZE must be"),
    ],
)
def test_bad_variables_are_refused(project, variables, flags, message):
    assert message in project.refused("run", "a.toml", *flags, env=variables)


def test_a_signal_ends_the_wait_for_other_ranks(project):
    place = places(2)[0]
    leader = project.start("run", "a.toml", env=place)
    listening = ["ss", "-Hltn", f"sport = :{place['MASTER_PORT']}"]
    wait_for(lambda: subprocess.check_output(listening), leader)
    leader.terminate()
    assert "stopped by SIGTERM" in finish(leader, code=75).stderr


def test_ranks_with_different_settings_are_refused(project):
    ranks = [
        project.start("run", "a.toml", f"--lr={lr}", env=place)
        for lr, place in zip([0.1, 0.2], places(2), strict=True)
    ]
    leader, _ = (finish(rank, code=2) for rank in ranks)
    assert "rank 1" in leader.stderr
    assert "optimizer.lr" in leader.stderr
    assert "has started 2" in project.refused("run", "a.toml", processes(3), env=places(2)[0])


@pytest.mark.parametrize(("rank", "message"), [(0, "rank 1 (never joined)"), (1, "found nobody")])
def test_a_rank_that_stays_alone_gives_up(project, rank, message):
    result = project.run("run", "a.toml", "--set=run.timeout=1s", env=places(2)[rank], code=1)
    assert message in result.stderr


@pytest.mark.parametrize("stopped", [False, True])
def test_waiting_for_the_data_never_times_out_and_can_be_stopped(project, stopped):
    project.run("prepare", "a.toml")
    cache = project.path / "runs/.data"
    for index in cache.glob("*/index.json"):
        index.unlink()
    locks = [file.open("w") for file in cache.rglob("*.lock")]
    for lock in locks:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # as another job would, while it tokenizes
    launcher = project.start("train", "a.toml", processes(2), "--set=run.timeout=1s")
    time.sleep(6)
    assert launcher.poll() is None
    assert not project.run_dir.exists()
    if stopped:
        launcher.terminate()
        assert "stopped by SIGTERM" in finish(launcher, code=75).stderr
    else:
        for lock in locks:
            lock.close()
        assert "restart" not in finish(launcher).stderr


def test_our_launcher_listens_on_loopback_and_passes_the_gpu_list_on(project):
    env = {"CUDA_VISIBLE_DEVICES": "GPU-8932f937,MIG-c6d4f1ef-42e4"}
    with training(project, "train", "a.toml", *ENDLESS, processes(2), env=env) as launcher:
        ranks = ranks_of(launcher)
        assert all(env.items() <= environment_of(pid).items() for pid in ranks)
        sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    ours = [
        line for line in sockets if any(f"pid={pid}," in line for pid in [launcher.pid, *ranks])
    ]
    assert {line.split()[3].rpartition(":")[0] for line in ours} == {"127.0.0.1"}


def test_an_empty_gpu_list_means_one_process_on_the_cpu(project):
    plan = project.json(
        "run", "a.toml", "--device=auto", "--dry-run", env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert (plan["device"], plan["memory"]["processes"]) == ("CPU, 1 thread", 1)


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def two_hosts():
    """Two network namespaces with one link between them, and no other."""
    names = [f"trainyard-{os.getpid()}-{side}" for side in "ab"]
    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
    except subprocess.CalledProcessError:
        pytest.skip("needs the right to make network namespaces")
    else:
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False, capture_output=True)


def test_a_cut_link_ends_both_hosts_and_the_next_start_resumes(project, two_hosts):
    command = ["train", "a.toml", "--steps=300", "--lr=1e-3", "--set=run.timeout=3s"]

    def start_both():
        leader, follower = places(2, "192.0.2.1")
        leader["MASTER_ADDR"] = "127.0.1.1"  # as Debian resolves a host's own name
        return [
            project.start(*command, env=place, under=["ip", "netns", "exec", host])
            for host, place in zip(two_hosts, [leader, follower], strict=True)
        ]

    first, second = start_both()
    wait_for(lambda: checkpoint_steps(project.run_dir), first)
    ip(f"-n {two_hosts[1]} link set wire down")
    assert "no sign of life from rank 1" in finish(first, code=1).stderr
    assert "no answer from rank 0" in finish(second, code=1).stderr
    assert summary(project.run_dir)["status"] == "failed"

    ip(f"-n {two_hosts[1]} link set wire up")
    leader, _ = map(finish, start_both())
    assert "resuming from" in leader.stderr
    project.run(*command, "--name=unbroken")
    assert_same_but_for_rounding(project.run_dir, project.path / "runs/unbroken")

"""The processes of a job, seen from outside."""

import contextlib
import socket
import time
from pathlib import Path

from support import steps_logged, wait_for

ENDLESS = ["--steps=1000000", "--checkpoint-frequency=1h"]


def processes(count):
    return f"--set=run.processes={count}"


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def children_of(process):
    return list(
        map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())
    )


def ranks_of(launcher):
    """Process ids, by rank."""
    return sorted(children_of(launcher), key=lambda pid: int(environment_of(pid)["RANK"]))


def is_alive(pid):
    with contextlib.suppress(OSError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def assert_all_end(pids):
    deadline = time.monotonic() + 60
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def places(size, address="127.0.0.1"):
    """Each rank's variables, as Kubernetes would set them."""
    shared = {"WORLD_SIZE": str(size), "MASTER_ADDR": address, "MASTER_PORT": str(free_port())}
    return [shared | {"RANK": str(rank)} for rank in range(size)]


@contextlib.contextmanager
def training(project, *arguments, past_step=0, **options):
    """A launch that has got past that step. It never outlives the test."""
    process = project.start(*arguments, **options)
    try:
        wait_for(lambda: steps_logged(project.run_dir) > past_step, process)
        yield process
    finally:
        process.kill()

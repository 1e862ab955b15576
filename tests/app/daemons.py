"""Servers that live only as long as a test."""

import contextlib
import os
import signal
import subprocess
import time


@contextlib.contextmanager
def running(folder, *command, **options):
    with (
        (folder / f"{command[0]}.log").open("w") as log,
        subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, process_group=0, **options
        ) as process,
    ):
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def eventually(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result

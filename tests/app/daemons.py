"""Servers that live only as long as a test."""

import contextlib
import subprocess
import time


@contextlib.contextmanager
def running(folder, *command):
    with (
        (folder / f"{command[0]}.log").open("w") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.kill()


def eventually(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result

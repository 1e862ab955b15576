import functools
import subprocess

import pytest

pytest.register_assert_rewrite("support")
from support import ROOT, TRAINYARD, Project  # noqa: E402


@functools.cache
def has_gpu():
    probe = [TRAINYARD, "bench", ROOT / "configs/bench/cpu-1m.toml", "--device=cuda", "--dry-run"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """An unbroken run with all its checkpoints. Tests only read it."""
    project = Project(tmp_path_factory.mktemp("finished"))
    project.run("run", "a.toml")
    return project


@pytest.fixture
def copy(finished, tmp_path):
    """The finished project at another path, free to change."""
    return finished.copied_to(tmp_path / "copy")

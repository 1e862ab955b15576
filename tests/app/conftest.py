import functools
import json
import os
import shutil
import subprocess

import pytest

# No test reaches the real hub, whatever name it gives.
os.environ["HF_HUB_OFFLINE"] = "1"
# Nor does any use the developer's own accounts.
for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_"))]:
    del os.environ[name]
os.environ |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
# TRL's head is a Triton kernel, which a CPU can only interpret.
os.environ["TRITON_INTERPRET"] = "1"

pytest.register_assert_rewrite("support", "published", "replica", "pages", "deployed", "stores")
from support import ROOT, TRAINYARD, Project, train_sentencepiece  # noqa: E402
from sweeps import HOSTILE, write_sweep  # noqa: E402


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


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A finished sweep of six trials. Tests only read it."""
    project = Project(tmp_path_factory.mktemp("swept"))
    project.sweep_dir = write_sweep(project)
    project.run("sweep", "s.toml")
    return project


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A sweep over prompts that try to be more than text, with two seeds."""
    project = Project(tmp_path_factory.mktemp("hostile"))
    lines = f"[sweep]\nseeds = [1, 2]\nmatrix.evaluate.sample_prompt = {json.dumps(HOSTILE)}"
    project.sweep_dir = write_sweep(project, lines)
    project.run("sweep", "s.toml", "--steps=5")
    return project


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """From a kind of published.KINDS to the folder of such a model. Tests only read it."""
    from published import save_model

    return functools.cache(lambda kind: save_model(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def chat_model(published, tmp_path_factory):
    """A model with ChatML's template and markers, and another EOS. Tests only read it."""
    from chats import save_chat_model

    return save_chat_model(published("smollm2"), tmp_path_factory.mktemp("chat") / "model")


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """From a name in families.FAMILIES to the folder of such a model. Tests only read it."""
    from families import save_family

    tokenizer = tmp_path_factory.mktemp("tokenizer") / "500.model"
    train_sentencepiece(tokenizer, 500)
    return functools.cache(lambda name: save_family(name, tokenizer, tmp_path_factory.mktemp(name)))


@pytest.fixture
def copy(finished, tmp_path):
    """The finished project at another path, free to change."""
    return finished.copied_to(tmp_path / "copy")


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    from stores import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def bucket(s3_port, monkeypatch):
    """An empty one, to which the test's commands have the keys."""
    from stores import Bucket

    bucket = Bucket(s3_port)
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    with bucket.link.listener:
        yield bucket


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))

"""`cmake --install`, and what comes with it."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import PROSE, ROOT, TRAINYARD, Project

NOBODY = 65534


def searched_in_working_directory(loader_log):
    return re.findall(r"trying file=([^/].*)", loader_log)


def test_the_build_loads_no_library_from_the_working_directory(project):
    pq.write_table(pa.table({"text": PROSE[:30_000].split("\n\n")}), project.path / "a.parquet")
    command = ["prepare", "a.toml", "--set=data.train=a.parquet"]
    log = project.run(*command, env={"LD_DEBUG": "libs", "LD_LIBRARY_PATH": ""}).stderr
    assert "libtrainyard_parquet.so" in log
    assert searched_in_working_directory(log) == []


def test_the_images_context_is_enough_to_configure(tmp_path):
    [everything, *kept] = (ROOT / ".dockerignore").read_text().split()
    assert everything == "*"
    for name in (line.removeprefix("!") for line in kept):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    [torch] = re.findall(r"-DLibTorch_ROOT=\S+", (ROOT / "build/configured-for").read_text())
    options = [torch, "-DTRAINYARD_CUDA=OFF", "-DTRAINYARD_TESTS=OFF", "-GNinja"]
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options], check=True)


@pytest.mark.parametrize(
    ("toolkit", "card", "venv"),
    [
        ("13.0", "9.0", "venv"),
        ("12.6", "8.6", "venv-cu126"),
        ("12.8", "12.0", "venv-cu128"),
        ("12.9", "7.5", "venv-cu128"),
        ("12.9", "7.0", "venv-cu126"),
    ],
)
def test_the_wheel_suits_the_toolkit_and_the_card(project, toolkit, card, venv):
    for name, output in {"nvcc": f"tools, release {toolkit}, V1", "nvidia-smi": card}.items():
        project.write(f"bin/{name}", f"#!/bin/sh\necho '{output}'").chmod(0o755)
    env = os.environ | {"PATH": f"{project.path}/bin:{os.environ['PATH']}", "CUDA_HOME": ""}
    script = ["bash", "-euc", 'source scripts/lib/install.sh; basename "$venv"']
    assert subprocess.check_output(script, cwd=ROOT, env=env, text=True).strip() == venv


def test_an_installed_program_needs_neither_the_checkout_nor_root():
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o777)
        subprocess.run(
            ["cmake", "--install", ROOT / "build", "--prefix", top / "first"], check=True
        )
        prefix = (top / "first").rename(top / "moved here")
        program = prefix / "bin/trainyard"
        pq.write_table(pa.table({"text": PROSE[:30_000].split("\n\n")}), top / "a.parquet")
        Project(top)
        result = subprocess.run(
            [program, "run", "a.toml", "--steps=3", "--set=data.train=a.parquet"],
            cwd=top,
            env={"LD_DEBUG": "libs"},
            user=NOBODY if os.getuid() == 0 else None,
            capture_output=True,
            text=True,
            check=True,
        )
        assert (top / "runs/a/model/model.safetensors").exists()
        loaded = {
            Path(path).resolve() for path in re.findall(r"calling init: (/.+)", result.stderr)
        }
        bundled = {path.name for path in loaded if path.is_relative_to(prefix)}
        assert {"libtorch_cpu.so", "libtrainyard_parquet.so"} <= bundled
        assert all(path.is_relative_to("/usr/lib") for path in loaded if path.name not in bundled)
        assert searched_in_working_directory(result.stderr) == []
        tags = subprocess.check_output(["readelf", "-d", program, *prefix.glob("lib/trainyard/*")])
        for path in re.findall(rb"Library r(?:un)?path: \[(.*)\]", tags):
            assert b"" not in path.split(b":")
        assert b".cache" not in subprocess.check_output(["readelf", "-d", program])
        demo = prefix / "share/trainyard/configs/demo.toml"
        subprocess.run([program, "run", demo, "--dry-run", "--device=cpu"], cwd=top, check=True)
        assert any(prefix.glob("share/trainyard/licences/torch-*/LICENSE"))
        assert "_trainyard" in (prefix / "share/bash-completion/completions/trainyard").read_text()


def test_the_linker_starts_relro_in_a_mapped_segment():
    """Otherwise it is luck whether the program loads."""
    headers = subprocess.check_output(["readelf", "--segments", "--wide", TRAINYARD], text=True)
    [relro] = re.findall(r"GNU_RELRO +\S+ (\S+)", headers)
    assert relro in re.findall(r"LOAD +\S+ (\S+) .* RW ", headers)


def test_version_names_the_commit_and_the_libraries(project):
    pattern = r"trainyard \S+\ncommit +([0-9a-f]{12}|unknown)\nLibTorch +2\.11\.0\nCUDA +\S"
    assert re.match(pattern, project.run("--version").stdout)


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("prep", "prepare"),
        ("run a.toml --rest", "--restart"),
        ("prepare a.toml --rest", ""),
        ("run a.toml --set data.we", "data.weights="),
        ("deploy ku", "kubernetes"),
    ],
)
def test_bash_completes(project, words, offered):
    script = project.run("completion").stdout
    script += 'COMP_WORDS=(trainyard "$@"); COMP_CWORD=$#; _trainyard; echo "${COMPREPLY[@]}"'
    output = subprocess.check_output(["bash", "-c", script, "bash", *words.split()], text=True)
    assert output.strip() == offered

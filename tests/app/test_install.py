"""`cmake --install`, and what comes with it."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import PROSE, ROOT, TRAINYARD, Project

NOBODY = 65534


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
        ("pre", "prepare"),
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

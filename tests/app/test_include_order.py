"""scripts/check_includes.py, on a tree that has the manual's order of folders."""

import itertools
import shutil
import subprocess
import sys

from support import ROOT


def check(root):
    command = [sys.executable, ROOT / "scripts/check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_exactly_the_includes_against_the_order_fail(tmp_path):
    (tmp_path / "docs").mkdir()
    manual = shutil.copy(ROOT / "docs/architecture.md", tmp_path / "docs")
    with open(manual) as text:
        lines = [line.split("  ")[0].split() for line in text.read().split("```")[1].splitlines()]
    depth = {folder: number for number, line in enumerate(lines) for folder in line}
    real = [ROOT / "app", ROOT / "data", *ROOT.glob("models/*/"), *ROOT.glob("pipeline/*/")]
    assert set(depth) == {f"{folder.relative_to(ROOT)}/" for folder in real}

    for folder in depth:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.cpp").write_text("".join(f'#include "{to}b.h"\n' for to in depth))
    result = check(tmp_path)
    assert result.returncode == 1
    assert sorted(line.split(",")[0] for line in result.stderr.splitlines()) == sorted(
        f"{own}a.cpp includes {other}b.h"
        for own, other in itertools.permutations(depth, 2)
        if depth[other] <= depth[own]
    )


def test_a_relative_include_and_an_unlisted_folder_fail(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    for name, text in {"data/a.h": '#include "../app/job.h"', "models/new/a.h": ""}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    errors = check(tmp_path).stderr
    assert "data/a.h includes ../app/job.h" in errors
    assert "models/new/a.h lies in no folder" in errors

"""Checks that includes go one way, and that LibTorch stays out of the code that needs none."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^#include [<"]([^">]+)[">]', re.MULTILINE)
TORCH = ("ATen/", "c10/", "torch/")

# What each folder may include from the project. The longest matching folder decides.
MAY_INCLUDE = {
    "app/": ("app/", "pipeline/", "data/"),
    "pipeline/": ("pipeline/", "models/", "data/"),
    "pipeline/config/": ("pipeline/config/", "models/", "data/"),
    "models/": ("models/",),
    "models/layers/": ("models/layers/", "models/ops/"),
    "models/ops/": ("models/ops/", "models/kernels/"),
    "models/kernels/": ("models/kernels/",),
    "data/": ("data/",),
}
WITHOUT_TORCH = ("app/", "data/", "models/kernels/", "pipeline/config/", "pipeline/run/")


def includes_of(name: str) -> list[str]:
    file = ROOT / name
    return INCLUDE.findall(file.read_text()) if file.is_file() else []


def path_to_torch(name: str) -> list[str]:
    """The chain of includes from this file to a LibTorch header; empty if there is none."""
    if name.startswith(TORCH):
        return [name]
    for included in includes_of(name):
        if chain := path_to_torch(included):
            return [name, *chain]
    return []


def violations(name: str) -> Iterator[str]:
    folder = max((folder for folder in MAY_INCLUDE if name.startswith(folder)), key=len)
    for included in includes_of(name):
        ours = included.startswith((*MAY_INCLUDE, "tests/", "."))
        if ours and not included.startswith(MAY_INCLUDE[folder]):
            yield f"{name} includes {included}, but {folder} may only use {MAY_INCLUDE[folder]}"
    if name.startswith(WITHOUT_TORCH) and (chain := path_to_torch(name)):
        yield f"{name} must not reach LibTorch: {' -> '.join(chain)}"


def main() -> int:
    sources = {
        str(file.relative_to(ROOT))
        for folder in MAY_INCLUDE
        for file in (ROOT / folder).rglob("*")
        if file.suffix in {".h", ".cpp", ".cu", ".cuh"}
    }
    found = [violation for name in sorted(sources) for violation in violations(name)]
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

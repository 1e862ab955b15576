"""Checks that each folder includes only those below it in docs/architecture.md, and that LibTorch
stays out of the code that needs none."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^">]+)[">]', re.MULTILINE)
TORCH = ("ATen/", "c10/", "torch/")
WITHOUT_TORCH = (
    "app/",
    "data/",
    "models/families/",
    "models/kernels/",
    "pipeline/config/",
    "pipeline/run/",
)
GENERATED = ("pipeline/version.h",)
SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}


def read_order(root: Path) -> dict[str, int]:
    """Each folder's line in the manual's first code block, where a line starts with its folders."""
    block = (root / "docs/architecture.md").read_text().split("```")[1]
    return {
        folder: line
        for line, text in enumerate(block.splitlines())
        for folder in text.split("  ")[0].split()
    }


class Checker:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.order = read_order(root)
        self.tops = tuple({folder.split("/")[0] + "/" for folder in self.order})

    def folder_of(self, name: str) -> str | None:
        return next((folder for folder in self.order if name.startswith(folder)), None)

    def includes_of(self, name: str) -> list[tuple[str, str]]:
        file = self.root / name
        return INCLUDE.findall(file.read_text()) if file.is_file() else []

    def path_to_torch(self, name: str) -> list[str]:
        """The chain of includes from this file to a LibTorch header; empty if there is none."""
        if name.startswith(TORCH):
            return [name]
        for _, included in self.includes_of(name):
            if chain := self.path_to_torch(included):
                return [name, *chain]
        return []

    def violations(self, name: str) -> Iterator[str]:
        own = self.folder_of(name)
        if own is None:
            yield f"{name} lies in no folder that docs/architecture.md lists"
            return
        for bracket, included in self.includes_of(name):
            if included in GENERATED or (bracket == "<" and not included.startswith(self.tops)):
                continue
            other = self.folder_of(included)
            if other is None or ".." in included:
                yield f"{name} includes {included}, which is no path into a listed folder"
            elif other != own and self.order[other] <= self.order[own]:
                yield f"{name} includes {included}, but {other} is not below {own}"
        if name.startswith(WITHOUT_TORCH) and (chain := self.path_to_torch(name)):
            yield f"{name} must not reach LibTorch: {' -> '.join(chain)}"

    def all_violations(self) -> list[str]:
        files = sorted(file for top in self.tops for file in (self.root / top).rglob("*"))
        names = [str(file.relative_to(self.root)) for file in files if file.suffix in SUFFIXES]
        return [violation for name in names for violation in self.violations(name)]


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    found = Checker(root).all_violations()
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

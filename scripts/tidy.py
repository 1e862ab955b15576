"""Runs clang-tidy on the given files, with the build's precompiled headers made again by Clang.

The libraries' headers would otherwise take most of the time. Their functions' bodies are skipped.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
FOLDER = BUILD / "tidy"
# GCC's own warnings, and what Clang finds in libstdc++ 12. The build checks both.
FOR_CLANG = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]

Flags = tuple[str, ...]


def flags_and_header(command: str) -> tuple[Flags, str | None]:
    parts = re.fullmatch(r"\S+ (.*?)(?: -Winvalid-pch -include (.+))? -o .+ -c .+", command)
    assert parts, command
    return (*shlex.split(parts[1]), *FOR_CLANG), parts[2] and shlex.split(parts[2])[0]


def sources_of(file: str) -> list[str]:
    """Each file of a batch is checked alone, which also shows that it includes what it needs."""
    if "/Unity/" not in file:
        return [file]
    return re.findall(r'#include "(.+)"', Path(file).read_text())


def precompiled(flags: Flags, header: str) -> str:
    return str(FOLDER / f"{hashlib.sha256(repr((flags, header)).encode()).hexdigest()[:16]}.pch")


def run_all(commands: list[list[str]]) -> bool:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return not any(list(pool.map(subprocess.call, commands)))


def main(files: list[str]) -> int:
    FOLDER.mkdir(exist_ok=True)
    wanted = {str(Path(file).resolve()) for file in files}
    entries, headers = [], set()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if "cmake_pch" in entry["file"] or entry["file"].endswith(".cu"):
            continue
        flags, header = flags_and_header(entry.pop("command"))
        for source in sources_of(entry["file"]):
            use_header = []
            if header and source in wanted:
                headers.add((flags, header))
                use_header = ["-include-pch", precompiled(flags, header)]
            arguments = ["clang++", *flags, *use_header, source]
            entries.append(entry | {"file": source, "arguments": arguments})
    (FOLDER / "compile_commands.json").write_text(json.dumps(entries))

    make = ["clang++-22", "-Xclang=-skip-function-bodies", "-xc++-header", os.devnull, "-include"]
    ready = run_all([[*make, header, *f, "-o", precompiled(f, header)] for f, header in headers])
    tidy = ["clang-tidy-22", "-p", str(FOLDER), "--quiet"]
    return 0 if ready and run_all([[*tidy, file] for file in files]) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

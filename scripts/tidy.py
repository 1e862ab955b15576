"""Runs clang-tidy on the given files, with the build's precompiled headers made again by Clang.

The libraries' headers would otherwise take most of the time. Their functions' bodies are skipped,
and a file that is compiled in a batch is checked with that batch.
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


def sources_of(unit: str) -> set[str]:
    is_batch = "/Unity/" in unit
    return set(re.findall(r'#include "(.+)"', Path(unit).read_text()) if is_batch else [unit])


def precompiled(flags: Flags, header: str) -> str:
    return str(FOLDER / f"{hashlib.sha256(repr((flags, header)).encode()).hexdigest()[:16]}.pch")


def run_all(commands: list[list[str]]) -> bool:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return not any(list(pool.map(subprocess.call, commands)))


def main(files: list[str]) -> int:
    FOLDER.mkdir(exist_ok=True)
    wanted = {str(Path(file).resolve()) for file in files}
    units, entries, headers = [], [], set()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = entry["file"]
        if "cmake_pch" in unit or unit.endswith(".cu"):
            continue
        flags, header = flags_and_header(entry.pop("command"))
        use_header = []
        if wanted & sources_of(unit):
            wanted -= sources_of(unit)
            units.append(unit)
            if header:
                headers.add((flags, header))
                use_header = ["-include-pch", precompiled(flags, header)]
        entries.append(entry | {"arguments": ["clang++", *flags, *use_header, unit]})
    (FOLDER / "compile_commands.json").write_text(json.dumps(entries))

    make = [
        "clang++-22",
        "-Wno-ignored-gch",
        "-Xclang=-skip-function-bodies",
        "-xc++-header",
        os.devnull,
        "-include",
    ]
    ready = run_all([[*make, header, *f, "-o", precompiled(f, header)] for f, header in headers])
    tidy = [
        "clang-tidy-22",
        "-p",
        str(FOLDER),
        "--quiet",
        f"--config-file={BUILD.parent}/.clang-tidy",
    ]
    return 0 if ready and run_all([[*tidy, unit] for unit in [*units, *wanted]]) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

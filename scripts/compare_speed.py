"""Times `trainyard bench` and a peer in turns on the same device, and prints the ratio.

    compare_speed.py gpt2-14m gpt2-124m --peer 'python peer.py {}'

The peer is any command whose last line of output is JSON with "ms_per_step". {} stands for the
workload, which is the name of a file in configs/bench.
"""

import argparse
import json
import shlex
import statistics
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def output_of(command: list[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(trainyard: str, peer: str, workload: str, repeats: int) -> dict[str, Any]:
    config = ROOT / "configs" / "bench" / f"{workload}.toml"
    peer_command = [word.replace("{}", workload) for word in shlex.split(peer)]
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(json.loads(output_of([trainyard, "bench", str(config), "--json"])))
        theirs.append(json.loads(output_of(peer_command).splitlines()[-1]))
    ratios = [b["ms_per_step"] / a["ms_per_step"] for a, b in zip(ours, theirs, strict=True)]
    return {
        "workload": workload,
        "speed_ratio": statistics.median(ratios),
        "trainyard": ours,
        "peer": theirs,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--peer", required=True)
    parser.add_argument("--trainyard", default=str(ROOT / "build" / "trainyard"))
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        result = compare(arguments.trainyard, arguments.peer, workload, arguments.repeats)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()

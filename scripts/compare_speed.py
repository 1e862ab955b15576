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


def compare(
    trainyard: str, peer: str, workload: str, precisions: list[str], repeats: int
) -> list[dict[str, Any]]:
    config = ROOT / "configs" / "bench" / f"{workload}.toml"
    peer_command = [word.replace("{}", workload) for word in shlex.split(peer)]
    ours: dict[str, list[dict[str, Any]]] = {precision: [] for precision in precisions}
    theirs = []
    for _ in range(repeats):
        for precision, runs in ours.items():
            bench = [trainyard, "bench", str(config), f"--mixed-precision={precision}", "--json"]
            runs.append(json.loads(output_of(bench)))
        theirs.append(json.loads(output_of(peer_command).splitlines()[-1]))
    return [
        {
            "workload": workload,
            "speed_ratio": statistics.median(
                b["ms_per_step"] / a["ms_per_step"] for a, b in zip(runs, theirs, strict=True)
            ),
            "trainyard": runs,
            "peer": theirs,
        }
        for runs in ours.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--peer", required=True)
    parser.add_argument("--trainyard", default=str(ROOT / "build" / "trainyard"))
    parser.add_argument("--precisions", nargs="+", default=["auto"], help="ours; a line for each")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        for result in compare(
            arguments.trainyard, arguments.peer, workload, arguments.precisions, arguments.repeats
        ):
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()

"""Scores a config's tasks with Trainyard and with lm-evaluation-harness in turns.

    compare_scores.py tasks.toml openai-community/gpt2

Each task needs a JSON Lines file, and for multiple_choice its answers as indexes. A line for each
gives the largest difference between two log-likelihoods or the number of equal outputs, both sides'
metrics, and the ratio of the times. Ours is that of the whole process; the harness's leaves out
starting Python and its imports, and is that of the fastest --batch-size.
"""

import argparse
import json
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

from harness import Settings, score_with_harness

ROOT = Path(__file__).resolve().parent.parent
DTYPES = {"fp32": "float32", "bf16": "bfloat16"}


def agreement(items: list[dict[str, Any]], theirs: list[Any]) -> dict[str, float]:
    pairs = list(zip(items, theirs, strict=True))
    if "output" in items[0]:
        return {"equal_outputs": sum(item["output"] == expected for item, expected in pairs)}
    differences = [
        abs(a - b)
        for item, expected in pairs
        for a, b in zip(
            item.get("log_likelihoods") or [item["log_likelihood"]], expected, strict=True
        )
    ]
    return {"largest_difference": max(differences)}


def compare(arguments: argparse.Namespace, task: Settings, folder: Path) -> dict[str, Any]:
    lines = [f"evaluate.tasks.t.{key} = {json.dumps(value)}\n" for key, value in task.items()]
    (folder / "task.toml").write_text("".join(lines))
    command = [arguments.trainyard, "evaluate", folder / "task.toml", "--model", arguments.model]
    command += [f"--set=evaluate.precision={arguments.precision}"]
    start = time.monotonic()
    output = subprocess.check_output(
        [*command, "--json", "--out", folder / "out", "--device", arguments.device]
    )
    ours = time.monotonic() - start
    seconds = {}
    for size in arguments.batch_size:
        start = time.monotonic()
        theirs, their_items = score_with_harness(
            arguments.model, task, arguments.device, size, DTYPES[arguments.precision]
        )
        seconds[size] = time.monotonic() - start
    items = [json.loads(line) for line in (folder / "out/items/t.jsonl").read_text().splitlines()]
    return {
        **agreement(items, their_items),
        "speed_ratio": min(seconds.values()) / ours,
        "trainyard": {"seconds": ours} | json.loads(output)["metrics"],
        "harness": {"seconds_by_batch_size": seconds} | theirs,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("config", type=Path)
    parser.add_argument("model")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--batch-size", type=int, nargs="+", default=[16], help="the harness's")
    parser.add_argument("--precision", default="fp32", choices=DTYPES)
    parser.add_argument("--trainyard", default=str(ROOT / "build" / "trainyard"))
    arguments = parser.parse_args()
    for name, task in tomllib.loads(arguments.config.read_text())["evaluate"]["tasks"].items():
        for key in {"path", "fewshot_path"} & task.keys():
            task[key] = str((arguments.config.parent / task[key]).resolve())
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps({"task": name} | compare(arguments, task, Path(folder))), flush=True)


if __name__ == "__main__":
    main()

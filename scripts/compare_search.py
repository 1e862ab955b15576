"""How many trials TPE needs to reach the best score of a random search, on the demo's text.

    compare_search.py --folder /tmp/search

Both are real sweeps of four settings of a very small model, with one slot each and the same seeds.
"""

import argparse
import json
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RANDOM_TRIALS, TPE_TRIALS = 40, 25
CONFIG = """
data.train = "text.txt"
tokenizer.vocab_size = 1000
model = { layers = 2, width = 48, heads = 2, context = 64 }
train = { tokens = 100_000, validate_every = 0 }
run.threads = 1
evaluate.sample_tokens = 0

[sweep]
parallel = 1

[sweep.matrix]
"optimizer.lr" = { from = 1e-4, to = 1e-1, scale = "log" }
"optimizer.weight_decay" = { from = 1e-3, to = 1.0, scale = "log" }
"optimizer.warmup_fraction" = { from = 0.0, to = 0.5 }
"train.batch_size" = { from = 4, to = 64, scale = "log" }
"""


def scores_in_order(folder: Path, search: str, samples: int, seed: int) -> list[float]:
    settings = {
        "dir": f"{search}-{seed}",
        "search": search,
        "samples": samples,
        "sample_seed": seed,
    }
    flags = [f"--set=sweep.{key}={value}" for key, value in settings.items()]
    command = [str(ROOT / "build/trainyard"), "sweep", "sweep.toml", "--json", *flags]
    ranking = json.loads(
        subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    )
    scores = {
        one["trial"]: one["metrics"][ranking["metric"]] for one in ranking["trials"] if one["rank"]
    }
    order = json.loads((folder / f"{search}-{seed}/trials.json").read_text())["trials"]
    return [scores.get(trial["id"], float("inf")) for trial in order]


def trials_needed(folder: Path, seed: int) -> float:
    goal = min(scores_in_order(folder, "random", RANDOM_TRIALS, seed))
    scores = scores_in_order(folder, "tpe", TPE_TRIALS, seed)
    needed = next((at + 1 for at, score in enumerate(scores) if score <= goal), float("inf"))
    print(f"seed {seed}: random {goal:.4f}, TPE {min(scores):.4f}, reached in {needed} trials")
    return needed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "text.txt").write_text((ROOT / "corpora/foldoc.txt").read_text()[:1_000_000])
    (folder / "sweep.toml").write_text(CONFIG)
    with ThreadPoolExecutor() as pool:
        needed = list(pool.map(lambda seed: trials_needed(folder, seed), (1, 2, 3)))
    print(f"median: {statistics.median(needed)} trials")


if __name__ == "__main__":
    main()

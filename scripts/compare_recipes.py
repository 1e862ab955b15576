"""Tunes each config's learning rate and batch size with `trainyard sweep`, and compares the times.

    compare_recipes.py configs/fast.toml configs/gpt2-adamw.toml --folder /tmp/recipes

A search starts at the config's values, and ends where halving or doubling either one gives more
bits per byte. A trial's time is that of the whole sweep that adds it, on text that is prepared. The
last config's best trial is the goal, and each other config's quickest trial to reach it counts.
Without --text, that is 210 MB of this interpreter's installed Python files, each content once.

With --seeds, nothing is tuned. Each config runs as it is with each seed, and the medians count.
"""

import argparse
import hashlib
import json
import math
import statistics
import subprocess
import sysconfig
import time
import tomllib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
METRIC = "validation.bits_per_byte"
CORPUS_BYTES = 210_000_000
LARGEST_FILE = 1_000_000  # larger ones are generated tables
AXES = ["optimizer.lr", "train.batch_size", "run.seed"]
Point = tuple[float, int, int]


def gather_python_files(corpus: Path) -> None:
    by_hash = {}
    for file in Path(sysconfig.get_path("purelib")).rglob("*.py"):
        content = file.read_bytes() if file.is_file() else b""
        if content.strip() and len(content) <= LARGEST_FILE:
            by_hash[hashlib.sha256(content).digest()] = content
    records, size = [], 0
    for _, content in sorted(by_hash.items()):
        if size < CORPUS_BYTES:
            records.append(json.dumps({"text": content.decode(errors="replace")}) + "\n")
            size += len(content)
    if size < CORPUS_BYTES:
        raise SystemExit(f"only {size:,} bytes of Python files are installed; give --text")
    corpus.write_text("".join(records))


@dataclass
class Trial:
    config: str
    lr: float
    batch_size: int
    seed: int
    bits_per_byte: float
    tokens: int | None
    train_seconds: float | None
    wall_seconds: float


class Recipe:
    def __init__(self, trainyard: Path, config: Path, text: Path, folder: Path) -> None:
        self.trainyard, self.config, self.text, self.folder = trainyard, config, text, folder
        self.trials: dict[Point, Trial] = {}

    def launch(self, command: str, lines: str = "") -> Any:
        file = self.folder / self.config.name
        file.write_text(
            f"extends = {json.dumps(str(self.config))}\n"
            f"data.train = {json.dumps(str(self.text))}\n"
            "data.validation_fraction = 0.01\n"
            "train.validate_every = 0\n"
            "evaluate.sample_tokens = 0\n" + lines
        )
        words = [str(self.trainyard), command, file.name, "--json"]
        return json.loads(subprocess.check_output(words, cwd=self.folder))

    def add_trial(self, point: Point) -> Trial:
        """The sweep skips the trials that it has, and its report gets them all."""
        values = zip(*self.trials, point, strict=True)
        lines = [f'sweep.matrix."{axis}" = {list(v)}' for axis, v in zip(AXES, values, strict=True)]
        start = time.monotonic()
        sweep = self.launch("sweep", "\n".join([f"sweep.together = {json.dumps([AXES])}", *lines]))
        seconds = time.monotonic() - start
        settings = dict(zip(AXES, point, strict=True))
        (result,) = (trial for trial in sweep["trials"] if trial["settings"] == settings)
        metrics = result["metrics"]
        score = metrics[METRIC] if result["status"] == "finished" else math.inf
        tokens, training = metrics.get("train.tokens"), metrics.get("train.seconds")
        return Trial(self.config.name, *point, score, tokens, training, seconds)

    def score(self, point: Point) -> float:
        if point not in self.trials:
            self.trials[point] = self.add_trial(point)
            print(json.dumps(asdict(self.trials[point])), flush=True)
        return self.trials[point].bits_per_byte

    def given(self, seed: int) -> Point:
        config = tomllib.loads(self.config.read_text())
        return config["optimizer"]["lr"], config["train"]["batch_size"], seed

    def search(self) -> list[Trial]:
        best: Point | None = self.given(seed=1)
        while best is not None:
            rate, batch, seed = best
            score = self.score(best)
            around = [
                (rate / 2, batch, seed),
                (rate * 2, batch, seed),
                (rate, batch * 2, seed),
                (rate, -(-batch // 2), seed),
            ]
            best = next((point for point in around if self.score(point) < score), None)
        return list(self.trials.values())

    def median_of(self, seeds: list[int]) -> Trial:
        """The trial with the median score, but with the median time."""
        score = statistics.median_low(self.score(self.given(seed)) for seed in seeds)
        middle = next(trial for trial in self.trials.values() if trial.bits_per_byte == score)
        seconds = statistics.median(trial.wall_seconds for trial in self.trials.values())
        return replace(middle, wall_seconds=seconds)

    def run(self, seeds: list[int] | None) -> list[Trial]:
        self.launch("prepare")
        return [self.median_of(seeds)] if seeds else self.search()


def verdict(trials: list[Trial], goal: Trial) -> dict[str, Any]:
    reaching = [trial for trial in trials if trial.bits_per_byte <= goal.bits_per_byte]
    quickest = min(reaching, key=lambda trial: trial.wall_seconds, default=None)
    return {
        "goal": asdict(goal),
        "quickest": asdict(quickest) if quickest else None,
        "time_ratio": quickest.wall_seconds / goal.wall_seconds if quickest else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--folder", required=True, type=Path, help="a new one, for text and runs")
    parser.add_argument("--text", type=Path, help="a file or folder, as in data.train")
    parser.add_argument("--seeds", nargs="+", type=int, help="repeat the configs, and tune nothing")
    parser.add_argument("--trainyard", type=Path, default=ROOT / "build" / "trainyard")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    if any(folder.glob("runs/*-sweep")):
        parser.error(f"{folder} has finished trials, which would take no time; give a new --folder")
    folder.mkdir(parents=True, exist_ok=True)
    text = arguments.text.resolve() if arguments.text else folder / "python.jsonl"
    if not arguments.text and not text.exists():
        gather_python_files(text)
    *others, usual = (
        Recipe(arguments.trainyard.resolve(), config.resolve(), text, folder).run(arguments.seeds)
        for config in arguments.configs
    )
    goal = min(usual, key=lambda trial: trial.bits_per_byte)
    for trials in others:
        print(json.dumps(verdict(trials, goal)))


if __name__ == "__main__":
    main()

"""Tunes each config's learning rate and batch size with `trainyard sweep`, and times its best.

    compare_recipes.py configs/gpt2-adamw.toml configs/fast.toml --folder /tmp/recipes

A search starts at the config's values, and ends where halving or doubling either one gives more
bits per byte. The best then trains once more, timed as a whole process on the prepared text.
Without --text, that is 210 MB of this interpreter's installed Python files, each content once.
"""

import argparse
import hashlib
import json
import math
import subprocess
import sysconfig
import time
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
METRIC = "validation.bits_per_byte"
CORPUS_BYTES = 210_000_000
LARGEST_FILE = 1_000_000  # larger ones are generated tables
Point = tuple[float, int]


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


class Recipe:
    def __init__(self, trainyard: str, config: Path, text: Path, folder: Path) -> None:
        self.trainyard, self.config, self.text, self.folder = trainyard, config, text, folder
        self.scores: dict[Point, float] = {}

    def launch(self, command: str, lines: str) -> dict[str, Any]:
        file = self.folder / self.config.name
        file.write_text(
            f"extends = {json.dumps(str(self.config))}\n"
            f"data.train = {json.dumps(str(self.text))}\n"
            "data.validation_fraction = 0.01\n"
            "train.validate_every = 0\n"
            "evaluate.sample_tokens = 0\n" + lines
        )
        words = [self.trainyard, command, file.name, "--json"]
        return dict(json.loads(subprocess.check_output(words, cwd=self.folder)))

    def score(self, point: Point) -> float:
        if point not in self.scores:
            # The sweep skips the trials that it has, and its report gets them all.
            rates, batches = zip(*self.scores, point, strict=True)
            lines = (
                'sweep.together = [["optimizer.lr", "train.batch_size"]]\n'
                f'sweep.matrix."optimizer.lr" = {list(rates)}\n'
                f'sweep.matrix."train.batch_size" = {list(batches)}\n'
            )
            for trial in self.launch("sweep", lines)["trials"]:
                if (trial["settings"]["optimizer.lr"], trial["settings"]["train.batch_size"]) == point:
                    finished = trial["status"] == "finished"
                    self.scores[point] = trial["metrics"][METRIC] if finished else math.inf
                    self.report(point, trial)
        return self.scores[point]

    def search(self) -> Point:
        given = tomllib.loads(self.config.read_text())
        best: Point = (given["optimizer"]["lr"], given["train"]["batch_size"])
        while True:
            rate, batch = best
            around = [(rate / 2, batch), (rate, max(1, batch // 2)), (rate * 2, batch), (rate, batch * 2)]
            better = next((point for point in around if self.score(best) > self.score(point)), None)
            if better is None:
                return best
            best = better

    def time(self, point: Point) -> None:
        lines = f"optimizer.lr = {point[0]}\ntrain.batch_size = {point[1]}\n"
        start = time.monotonic()
        result = self.launch("train", lines + f'run.dir = "runs/timed-{time.time_ns()}"\n')
        self.report(point, result, wall_seconds=time.monotonic() - start)

    def report(self, point: Point, result: dict[str, Any], **more: float) -> None:
        line = {"config": self.config.name, "lr": point[0], "batch_size": point[1]}
        metrics = {
            name: result["metrics"].get(name) for name in (METRIC, "train.tokens", "train.seconds")
        }
        print(json.dumps(line | {"status": result["status"]} | metrics | more), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--folder", required=True, type=Path, help="for the text and the runs")
    parser.add_argument("--text", type=Path, help="a file or folder, as in data.train")
    parser.add_argument("--trainyard", type=Path, default=ROOT / "build" / "trainyard")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    text = arguments.text.resolve() if arguments.text else folder / "python.jsonl"
    if not arguments.text and not text.exists():
        gather_python_files(text)
    for config in arguments.configs:
        recipe = Recipe(str(arguments.trainyard.resolve()), config.resolve(), text, folder)
        recipe.time(recipe.search())


if __name__ == "__main__":
    main()

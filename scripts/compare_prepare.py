"""Measures `prepare` on a corpus that it makes from the lines of your text.

    compare_prepare.py speed corpora/foldoc.txt      against SentencePiece's batch encoder
    compare_prepare.py scaling corpora/foldoc.txt    200 MB against 2 GB
    compare_prepare.py chats corpora/foldoc.txt      one long chat, and one large example

The text is repeated, each time with its letters exchanged in another way in every tenth line, so
that new words keep coming. For speed, ours is the whole process with reading, hashing and writing;
SentencePiece's is the one call on documents that are in memory.
"""

import argparse
import itertools
import json
import os
import random
import string
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import sentencepiece

ROOT = Path(__file__).resolve().parent.parent
SHORT_RUNS = 7  # a start takes a second or two, and varies by a third
CONFIG = """\
run = { device = "cpu" }
data = { train = "corpus.txt", validation = "validation.txt", document = "paragraph" }
model = { layers = 1, width = 16, heads = 1, kv_heads = 1 }
train.steps = 1
"""
CHAT_CONFIG = """\
model.pretrained = "HuggingFaceTB/SmolLM2-135M-Instruct"
data = { train = "chat.jsonl", validation = "validation.jsonl" }
"""


def write_project(folder: Path, source: Path, megabytes: int) -> None:
    lines = source.read_bytes().replace(b"\r", b"").splitlines(keepends=True)
    letters = string.ascii_lowercase.encode()
    with (folder / "corpus.txt").open("wb") as corpus:
        for copy in itertools.count():
            exchange = bytes.maketrans(letters, bytes(random.Random(copy).sample(letters, 26)))
            corpus.writelines(
                line.translate(exchange) if at % 10 == 0 else line for at, line in enumerate(lines)
            )
            if corpus.tell() >= megabytes * 1e6:
                break
    (folder / "validation.txt").write_text("A short text to validate on.")
    (folder / "a.toml").write_text(CONFIG)


def measure(arguments: argparse.Namespace, folder: Path, *words: str) -> dict[str, float]:
    """GNU time reports the peak, as a child of this process would inherit ours."""
    report = folder / "time.txt"
    command = ["/usr/bin/time", "-f", "%e %M", "-o", str(report), arguments.trainyard, *words]
    threads = {"OMP_NUM_THREADS": str(arguments.threads)}
    subprocess.run(command, cwd=folder, env=os.environ | threads, capture_output=True, check=True)
    seconds, kibibytes = map(float, report.read_text().split())
    return {"seconds": seconds, "peak_mib": kibibytes / 1024}


def speed(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    write_project(folder, arguments.text, arguments.megabytes)
    measure(arguments, folder, "prepare", "a.toml")
    [model] = folder.glob("runs/.data/*/tokenizer.model")
    fresh = [f"--set=tokenizer.path={model}", "--set=data.cache_dir=timed"]
    ours = measure(arguments, folder, "prepare", "a.toml", *fresh)["seconds"]

    lines = (folder / "corpus.txt").read_bytes().decode().split("\n")
    groups = itertools.groupby(lines, lambda line: bool(line.strip(" \t")))
    documents = ["\n".join(group) for has_text, group in groups if has_text]
    processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
    start = time.monotonic()
    ids = processor.encode(documents, add_eos=True, num_threads=arguments.threads)
    theirs = time.monotonic() - start

    shards = [h5py.File(file)["tokens"][:] for file in sorted(folder.glob("timed/train-*/*.h5"))]
    expected = np.fromiter(itertools.chain.from_iterable(ids), np.int32)
    return {
        "bytes": (folder / "corpus.txt").stat().st_size,
        "identical_ids": np.array_equal(np.concatenate(shards), expected),
        "trainyard_seconds": ours,
        "sentencepiece_seconds": theirs,
        "speed_ratio": theirs / ours,
    }


def median_run(runs: Iterable[dict[str, float]]) -> dict[str, float]:
    by_time = sorted(runs, key=lambda run: run["seconds"])
    return by_time[len(by_time) // 2]


def join_lines(source: Path, target: Path) -> None:
    with source.open("rb") as lines, target.open("wb") as one_line:
        while block := lines.read(1 << 24):
            one_line.write(block.replace(b"\n", b" "))


def scaling(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    idle = median_run(measure(arguments, folder, "--version") for _ in range(SHORT_RUNS))
    results: dict[str, Any] = {"idle": idle}
    for megabytes in (arguments.megabytes, 10 * arguments.megabytes):
        project = folder / str(megabytes)
        project.mkdir()
        write_project(project, arguments.text, megabytes)
        whole = measure(arguments, project, "prepare", "a.toml")
        [model] = project.glob("runs/.data/*/tokenizer.model")
        given = [f"--set=tokenizer.path={model}", "--set=data.cache_dir=given"]
        join_lines(project / "corpus.txt", project / "line.txt")
        one_line = ["--set=data.train=line.txt", "--set=data.cache_dir=line"]
        results[f"{megabytes} MB"] = {
            "prepare": whole,
            "with_given_tokenizer": measure(arguments, project, "prepare", "a.toml", *given),
            "as_one_line": measure(arguments, project, "prepare", "a.toml", *one_line),
            "train_one_step": median_run(
                measure(arguments, project, "train", "a.toml", f"--name=start-{run}")
                for run in range(SHORT_RUNS)
            ),
        }
    return results


def chats(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    text = arguments.text.read_text(errors="replace")
    (folder / "a.toml").write_text(CHAT_CONFIG)

    def write_chat(name: str, contents: list[str]) -> None:
        turns = zip(itertools.cycle(["user", "assistant"]), contents, strict=False)
        messages = [{"role": role, "content": content} for role, content in turns]
        (folder / name).write_text(json.dumps({"messages": messages}))

    def prepare(contents: list[str]) -> dict[str, float]:
        write_chat("chat.jsonl", contents)
        caches = (tempfile.mkdtemp(dir=folder) for _ in range(SHORT_RUNS))
        return median_run(
            measure(arguments, folder, "prepare", "a.toml", f"--set=data.cache_dir={cache}")
            for cache in caches
        )

    write_chat("validation.jsonl", ["Where?", "Here."])
    results = {
        f"{count} messages": prepare([text[at * 40 : at * 40 + 400] for at in range(count)])
        for count in (2, 1_000, 10_000, 100_000)
    }
    large = (text * (1 + 10**7 // len(text))).encode()[: 10**7].decode(errors="ignore")
    return results | {"10 MB": prepare(["Go on.", large])}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["speed", "scaling", "chats"])
    parser.add_argument("text", type=Path)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--trainyard", type=os.path.abspath, default=ROOT / "build/trainyard")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = {"speed": speed, "scaling": scaling, "chats": chats}[arguments.what]
        print(json.dumps(run(arguments, Path(folder)), indent=2))


if __name__ == "__main__":
    main()

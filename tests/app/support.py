"""Drives the real program as a user would, and reads its files with other people's libraries."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from pydoc_data.topics import topics

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
TRAINYARD = os.environ.get("TRAINYARD", str(ROOT / "build" / "trainyard"))

# Real prose that every Python has: its language reference.
PROSE = "\n".join(dict.fromkeys(topics.values()))

# About 25 steps make an epoch.
CONFIG = """\
[run]
device = "cpu"
threads = 1
[data]
train = ["corpus"]
validation_fraction = 0.1
[tokenizer]
vocab_size = 500
[model]
layers = 2
width = 24
heads = 2
kv_heads = 1
context = 32
[train]
steps = 60
batch_size = 12
log_every = 1
validate_every = 20
[optimizer]
lr = 5e-3
warmup_steps = 15
[checkpoint]
every = 10
keep = 100
[evaluate]
sample_tokens = 10
"""


def sets(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


class Project:
    """A folder with a.toml and its corpus; the run goes to runs/a."""

    def __init__(self, path):
        self.path = path
        self.run_dir = path / "runs" / "a"
        if not (path / "a.toml").exists():
            self.write("a.toml", CONFIG)
            self.write("corpus/prose.txt", PROSE[:25_000])

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def copied_to(self, path):
        shutil.copytree(self.path, path)
        return Project(path)

    def start(self, *arguments, env=None, under=()):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [*map(str, under), TRAINYARD, *map(str, arguments)],
            cwd=self.path,
            env={**os.environ, **(env or {})},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )

    def run(self, *arguments, code=0, stdin=b"", **options):
        return finish(self.start(*arguments, **options), code, stdin)

    def json(self, *arguments, **options):
        return strict_json(self.run(*arguments, "--json", **options).stdout)

    def has_fp8(self):
        probe = self.start("train", "a.toml", "--device=cuda", "--mixed-precision=fp8", "--dry-run")
        return b"has no fp8" not in probe.communicate()[1]

    def refused(self, *arguments, **options):
        """The one error message of a command that exits with 2 and changes no file."""
        before = snapshot(self.path)
        result = self.run(*arguments, code=2, **options)
        assert snapshot(self.path) == before
        assert result.stdout == ""
        assert result.stderr.count("error: ") == 1
        assert "frame #" not in result.stderr
        return result.stderr


def finish(process, code=0, stdin=b""):
    try:
        stdout, stderr = process.communicate(stdin, timeout=300)
    finally:
        process.kill()
    assert process.returncode == code, stderr.decode()
    return subprocess.CompletedProcess(process.args, code, stdout.decode(), stderr.decode())


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read().decode()
        time.sleep(0.0002)


def steps_logged(run_dir):
    log = run_dir / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def strict_json(text):
    def reject(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=reject)


def summary(run_dir):
    return strict_json((run_dir / "summary.json").read_text())


def logged(run_dir):
    return [strict_json(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]


def logged_results(run_dir):
    """The log without what depends on the clock."""
    timings = {"train.seconds", "train.tokens_per_s", "train.power_watts", "train.energy_kwh"}
    return [{key: line[key] for key in line.keys() - timings} for line in logged(run_dir)]


def weights(run_dir):
    (file,) = (run_dir / "model").glob("*.safetensors")
    return file.read_bytes()


def losses(run_dir):
    return [line["train.loss"] for line in logged(run_dir)]


def assert_same_run(found, expected):
    assert summary(found)["status"] == "finished"
    assert weights(found) == weights(expected)
    assert logged_results(found) == logged_results(expected)


def assert_same_but_for_rounding(found, expected, tolerance=1e-4):
    ends = [summary(run)["metrics"]["validation.loss"] for run in (found, expected)]
    assert ends[0] == pytest.approx(ends[1], abs=tolerance)
    assert losses(found) == pytest.approx(losses(expected), abs=tolerance)
    for key in ("train.tokens", "validation.tokens"):
        assert summary(found)["metrics"][key] == summary(expected)["metrics"][key]
    norms = [logged(run)[0]["train.grad_norm"] for run in (found, expected)]
    assert norms[0] == pytest.approx(norms[1], rel=tolerance)


def checkpoint(run_dir, step):
    return run_dir / "checkpoints" / f"step-{step:06}"


def checkpoint_steps(run_dir):
    return sorted(int(path.name[5:]) for path in run_dir.glob("checkpoints/step-??????"))


def rewind(run_dir, step):
    """Leaves the folder as if the run had been killed some time after this checkpoint."""
    for later in checkpoint_steps(run_dir):
        if later > step:
            shutil.rmtree(checkpoint(run_dir, later))
    shutil.rmtree(run_dir / "model")
    (run_dir / "summary.json").unlink()


def read_shards(folder):
    """All tokens of a split, and where each document starts."""
    tokens, starts = [], []
    for name in sorted(Path(folder).glob("shard-*.h5")):
        with h5py.File(name) as shard:
            starts += [len(tokens) + int(offset) for offset in shard["document_offsets"]]
            tokens += np.asarray(shard["tokens"]).tolist()
    return tokens, starts


def train_sentencepiece(file, size, model_type="bpe", **options):
    """A tokenizer from SentencePiece's own trainer. Past 1,000 tokens, <N> fills it up."""
    import sentencepiece

    with file.open("wb") as output:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(PROSE.splitlines()),
            model_writer=output,
            vocab_size=size,
            model_type=model_type,
            user_defined_symbols=[f"<{index}>" for index in range(size - 1000)],
            minloglevel=2,
            **options,
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(file))

"""train.shard = "weights" and train.offload change a result by rounding alone."""

import contextlib
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from jobs import assert_all_end, children_of, processes, ranks_of, training
from published import assert_same_logits
from safetensors.numpy import load_file
from scoring import task_options, write_lines
from support import (
    PROSE,
    assert_same_but_for_rounding,
    assert_same_run,
    checkpoint,
    finish,
    losses,
    rewind,
    sets,
    summary,
    wait_for,
)

SHARDED = "--set=train.shard=weights"
OFFLOADED = "--set=train.offload=optimizer"
# 11 sequences divide by no number of ranks, so that these make unlike numbers of passes.
UNEVEN = ["train", "a.toml", "--steps=20", "--batch-size=11", "--set=train.micro_batch_size=1"]


def tensors_in(folder):
    files = folder.glob("*.safetensors")
    return {name: tensor for file in files for name, tensor in load_file(file).items()}


@pytest.mark.parametrize(
    ("count", "settings"),
    [
        (2, {"model.architecture": "gpt2", "model.kv_heads": 2, "train.recompute": "blocks"}),
        (3, {"optimizer.name": "muon", "model.layers": 4, "train.offload": "optimizer"}),
        (3, {"lora.rank": 4, "model.quantize": "nf4", "lora.also_train": ["embed_tokens"]}),
    ],
    ids=["tied", "muon", "lora"],
)
def test_the_losses_and_checkpoints_are_those_of_one_rank(project, published, count, settings):
    if "lora.rank" in settings:
        settings = settings | {"model.pretrained": str(published("llama3"))}
    command = [*UNEVEN, *sets(settings)]
    project.run(*command, "--name=alone")
    alone = project.path / "runs/alone"
    project.run(*command, processes(count), SHARDED)
    assert_same_but_for_rounding(project.run_dir, alone, 1e-5)
    found, expected = (tensors_in(checkpoint(run, 10)) for run in (project.run_dir, alone))
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert abs(found[name] - tensor).max() <= 1e-3 * abs(tensor).max(), name


def test_saved_on_four_ranks_and_resumed_on_three_then_one(finished, project):
    project.run("run", "a.toml", processes(4), SHARDED, "--set=checkpoint.best=validation.loss")
    assert summary(project.run_dir)["samples"] == summary(finished.run_dir)["samples"]
    assert len(list(project.run_dir.glob("best/*-of-00004.safetensors"))) == 8
    assert_same_logits(checkpoint(project.run_dir, 20))
    assert_same_logits(project.run_dir / "model")
    project.run("train", "a.toml", "--name=b", "--set=train.from=runs/a/checkpoints/step-000050")
    assert losses(project.path / "runs/b") == pytest.approx(losses(project.run_dir)[50:], abs=1e-5)
    shutil.rmtree(project.path / "runs/b")

    part = checkpoint(project.run_dir, 60) / "model-00003-of-00004.safetensors"
    part.write_bytes(part.read_bytes()[:-4] + bytes(4))
    assert f"{part.name}: fails its checksum" in project.refused(
        "generate", part.parent, "--prompt=a"
    )

    for step, flags in [(40, [processes(3), SHARDED]), (50, [])]:
        rewind(project.run_dir, step)
        assert "resuming from" in project.run("train", "runs/a", *flags).stderr
        assert_same_but_for_rounding(project.run_dir, finished.run_dir, 1e-5)
    assert (
        json.loads((checkpoint(project.run_dir, 60) / "checkpoint.json").read_text())["version"]
        == 1
    )
    project.run("clean", "runs", "--yes")
    assert not list(project.run_dir.glob("checkpoints/*"))


def test_a_sharded_optimizer_that_is_offloaded_writes_the_usual_files(project):
    command = [*UNEVEN, "--mixed-precision=bf16", processes(2), "--set=train.shard=optimizer"]
    project.run(*command, "--name=kept")
    project.run(*command, OFFLOADED)
    kept = project.path / "runs/kept"
    assert_same_run(project.run_dir, kept)
    for name in ("model.safetensors", "optimizer.safetensors"):
        files = [checkpoint(run, 10) / name for run in (project.run_dir, kept)]
        assert files[0].read_bytes() == files[1].read_bytes()


def test_ranks_with_unlike_shares_of_the_tasks_give_the_same_scores(copy):
    words = PROSE[:500].split()
    records = [{"text": " ".join(words[at : at + 3 + at % 4]), "answer": "x"} for at in range(4)]
    path = write_lines(copy, "t.jsonl", records)
    generated = {
        "kind": "generate",
        "path": path,
        "prompt": "{text}",
        "max_tokens": 6,
        "stop": ["e"],
    }
    command = ["evaluate", "a.toml", "--model=runs/a", *task_options(generated, "g")]
    command += task_options({"kind": "last_word", "path": path}, "w")
    alone = copy.json(*command, "--out=alone")
    sharded = copy.json(*command, "--out=sharded", processes(3), SHARDED)
    assert (sharded["metrics"], sharded["samples"]) == (alone["metrics"], alone["samples"])
    items = [(copy.path / out / "items/g.jsonl").read_text() for out in ("alone", "sharded")]
    assert items[0] == items[1]


def test_a_rank_that_dies_in_a_save_or_in_a_gather_costs_no_bit(project):
    command = ["train", "a.toml", "--steps=100", processes(2), SHARDED, "--set=run.timeout=3s"]
    log = project.run_dir / "train.log"

    def is_saving():
        return any(project.run_dir.glob("checkpoints/.step-*/*-00002-of-00002.safetensors"))

    with training(project, *command, past_step=15) as launcher:
        ranks = ranks_of(launcher)
        wait_for(is_saving, launcher)
        os.kill(ranks[1], signal.SIGKILL)
        # Between saves, a rank is nearly always waiting for a bucket or about to.
        wait_for(lambda: log.read_text().count("sharded over 2 processes") == 2, launcher)
        wait_for(checkpoint(project.run_dir, 50).exists, launcher)
        ranks += ranks_of(launcher)
        os.kill(ranks[-1], signal.SIGSTOP)
        assert "restart 2 of 3" in finish(launcher).stderr
    assert_all_end(ranks)
    assert not list(project.run_dir.glob("checkpoints/.step-*"))
    project.run(*command, "--name=unbroken")
    assert_same_run(project.run_dir, project.path / "runs/unbroken")


def peak_kib(process, code):
    """Of the largest process, without the pages of the libraries, which come and go."""
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(OSError):
            for pid in children_of(process) or [process.pid]:
                sizes = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
                peak = max([peak, *map(int, sizes)])
        time.sleep(0.005)
    finish(process, code)
    return peak


def test_four_ranks_each_take_under_35_percent_of_the_memory_of_one(project):
    def peak(name, layers, *flags, code=0):
        shape = {"model.layers": layers, "model.width": 256, "model.context": 8}
        small = {"data.validation": "held.txt", "evaluate.sample_tokens": 1}
        command = ["run", "a.toml", f"--name={name}", "--steps=2", "--batch-size=4", *flags]
        return peak_kib(project.start(*command, *sets(shape | small)), code)

    project.write("held.txt", PROSE[-100:])
    project.run("prepare", "a.toml", "--set=data.validation=held.txt")
    start_up = peak("tiny", 1, "--set=model.ffn_width=8")
    # Without checkpoints, so that the one rank makes no copy of its state.
    one = peak("one", 48, "--set=checkpoint.keep=0") - start_up
    saving = peak("four", 48, processes(4), SHARDED, "--set=train.pause_at=0.5", code=75) - start_up
    loading = peak("four", 48, processes(4), SHARDED) - start_up
    print(f"KiB beyond start-up: {one} on one rank, {saving} and {loading} on four")
    assert 0.2 * one < min(saving, loading)
    assert max(saving, loading) < 0.35 * one

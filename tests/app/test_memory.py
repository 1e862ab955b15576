"""Memory plans against what is measured."""

import json
import re
import shutil
import struct
import subprocess

import pytest
import torch
from jobs import ENDLESS, processes, training
from published import edit_json
from support import ROOT, finish, losses, sets, train_sentencepiece
from transformers import AutoConfig, AutoModelForCausalLM

GPT2 = ROOT / "configs/bench/gpt2-124m.toml"
LLAMA_8B = ROOT / "configs/bench/llama-8b.toml"


def test_a_dry_run_prints_the_plan(project):
    plan = project.json("run", "a.toml", "--dry-run", processes(2), "--set=train.shard=optimizer")
    assert plan["tokens"] == 60 * 12 * 32
    assert plan["memory"].pop("peak_gib") * 2**30 > 12 * plan["parameters"]
    assert plan["memory"].pop("scoring_gib") * 2**30 > 4 * plan["parameters"]
    assert plan["memory"] == {
        "processes": 2,
        "micro_batch_size": 6,
        "recompute": "none",
        "recomputed_blocks": 0,
        "shard": "optimizer",
        "shards": 2,
        "offload": "none",
        "host_gib": 0,
        "process_gib": None,
    }


def test_a_dry_run_plans_for_the_gpus_of_another_machine(project):
    def plan(count, gib, **options):
        cards = [processes(count), f"--set=run.max_gpu_memory={gib}GiB"]
        env = {"CUDA_VISIBLE_DEVICES": ""}
        return project.json("bench", LLAMA_8B, "--dry-run", *cards, env=env, **options)

    one, eight = plan(1, 80), plan(8, 24)
    assert (one["precision"], one["device"]) == ("bf16", "a GPU of 80.0 GiB on another machine")
    assert (one["memory"]["shard"], one["memory"]["offload"]) == ("none", "optimizer")
    assert one["memory"]["host_gib"] * 2**30 > 12 * one["parameters"]
    assert (eight["memory"]["shard"], eight["memory"]["shards"]) == ("weights", 8)
    assert "use more GPUs" in plan(1, 24, code=2)["error"]


def test_a_shape_is_enough_to_plan_adapters_and_the_stated_need_is_enough_to_fit(
    project, published
):
    folder = shutil.copytree(published("smollm2"), project.path / "shape")
    (folder / "model.safetensors").unlink()
    edit_json(folder / "config.json", lambda config: config.update(intermediate_size=2**23))

    def plan(gib, *more, code=0):
        settings = {"model.pretrained": "shape", "lora.rank": 4, "run.max_gpu_memory": f"{gib}GiB"}
        command = ["bench", ROOT / "configs/bench/lora.toml", "--dry-run", "--set=model.context=32"]
        env = {"CUDA_VISIBLE_DEVICES": ""}
        return project.run(*command, *sets(settings), *more, env=env, code=code).stderr

    need = float(re.search(r"at least ([\d.]+) GiB", plan(2, code=2))[1])
    plan(need - 0.1, code=2)
    assert "micro_batch_size = 8 does not fit" in plan(need, "--set=train.micro_batch_size=8")


def test_offloading_on_a_cpu_is_said_to_save_nothing(project):
    stderr = project.run("train", "a.toml", "--dry-run", "--set=train.offload=optimizer").stderr
    assert "saves no memory" in stderr


def test_what_cannot_fit_is_refused_before_any_work(project):
    stderr = project.refused("run", "a.toml", *sets({"model.width": 65536, "model.layers": 999}))
    assert re.search(r"needs at least [\d.]+ GiB.* but this machine has .* lower model", stderr)


def test_a_model_too_large_to_train_in_full_is_offered_adapters(project, published):
    """Its file is sparse, and takes no room."""
    folder = shutil.copytree(published("smollm2"), project.path / "huge")
    sizes = {"hidden_size": 2**14, "intermediate_size": 2**17, "num_hidden_layers": 200}
    edit_json(folder / "config.json", lambda config: config.update(sizes))
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    header, end = {}, 0
    for name, parameter in model.named_parameters():
        start, end = end, end + 2 * parameter.numel()
        header[name] = {"dtype": "BF16", "shape": parameter.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)

    def needs(*more):
        command = ["bench", "a.toml", "--dry-run", "--set=model.pretrained=huge", *more]
        stderr = project.run(*command, code=2).stderr
        return [float(gib) for gib in re.findall(r"needs (?:at least )?([\d.]+) GiB", stderr)]

    in_full, with_lora, in_nf4 = needs()
    assert needs("--set=lora.rank=16") == [with_lora, in_nf4]
    assert needs("--set=lora.rank=16", "--set=model.quantize=nf4") == [in_nf4]
    bytes_each = [gib * 2**30 / model.num_parameters() for gib in (in_full, with_lora, in_nf4)]
    assert bytes_each == pytest.approx([16, 2, 0.53], rel=0.1)
    stderr = project.run("generate", "huge", "--dry-run", "--device=cpu", code=2).stderr
    assert "to score or sample this model" in stderr
    (folder / "model.safetensors").unlink()


@pytest.fixture
def real_size(project):
    """Flags that train a model with a vocabulary of real size on the GPU."""
    train_sentencepiece(project.path / "t.model", 50304)
    settings = {"run.threads": "auto", "tokenizer.path": "t.model"}
    return ["train", "a.toml", "--device=cuda", "--lr=3e-4", processes(1), *sets(settings)]


@pytest.fixture
def gpt2_124m(real_size):
    return [*real_size, *sets({"model.architecture": "gpt2", "model.size": "small"})]


@pytest.mark.gpu
@pytest.mark.whole_gpu
def test_a_cap_holds_as_nvidia_smi_sees_it_and_changes_no_loss(project, gpt2_124m):
    command = ["run", *gpt2_124m[1:], "--batch-size=512", "--steps=8", "--lr=1e-4"]
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    with subprocess.Popen([*query, "--loop-ms=20"], stdout=subprocess.PIPE, text=True) as watcher:
        try:
            print(project.run(*command, "--set=run.max_gpu_memory=11GiB").stderr)
        finally:
            watcher.terminate()
        most = max(map(int, watcher.stdout.read().split()))
    project.run(*command, "--name=uncapped")
    capped, uncapped = losses(project.run_dir), losses(project.path / "runs/uncapped")
    print(f"at most {most} MiB; losses {capped} and {uncapped}")
    assert 4 * 1024 < most <= 11 * 1024
    assert capped == pytest.approx(uncapped, rel=2e-3)


@pytest.mark.gpu
@pytest.mark.whole_gpu
def test_a_llama_of_three_billion_parameters_trains(project, real_size):
    shape = {"layers": 28, "width": 3072, "heads": 24, "kv_heads": 8, "context": 2048}
    settings = {f"model.{key}": value for key, value in shape.items()} | {"checkpoint.keep": 0}
    command = [*real_size, *ENDLESS, "--batch-size=16", *sets(settings)]
    with training(project, *command, past_step=19) as process:
        process.terminate()
        result = finish(process, code=75)
    print(result.stderr, result.stdout)
    assert "llama with 3.13B parameters" in result.stderr
    assert losses(project.run_dir)[19] < 0.7 * losses(project.run_dir)[0]


@pytest.mark.gpu
@pytest.mark.whole_gpu
@pytest.mark.parametrize(
    "flags",
    [
        ["gpt2-124m"],
        ["llama-1b"],
        ["llama-1b", "--set=train.recompute=blocks"],
        ["llama-1b", "--mixed-precision=fp8"],
    ],
    ids=" ".join,
)
def test_the_dry_run_foresees_the_peak(project, flags):
    command = ["bench", ROOT / f"configs/bench/{flags[0]}.toml", *flags[1:]]
    expected, measured = project.json(*command, "--dry-run")["memory"], project.json(*command)
    print(expected, measured)
    for field in ("peak_gib", "process_gib"):
        assert expected[field] == pytest.approx(measured[field], rel=0.1)


@pytest.mark.gpu
@pytest.mark.whole_gpu
def test_two_ranks_with_sharded_weights_take_what_the_plan_says(project):
    # Their collectives go through sockets, so the model is deep and the step short.
    shape = {"model.layers": 16, "model.width": 512, "model.heads": 8, "model.kv_heads": 8}
    command = ["bench", GPT2, processes(2), "--set=train.shard=weights", *sets(shape)]
    command += ["--batch-size=8"]
    expected, measured = project.json(*command, "--dry-run")["memory"], project.json(*command)
    print(expected, measured)
    assert measured["peak_gib_by_rank"] == pytest.approx([expected["peak_gib"]] * 2, rel=0.05)


@pytest.mark.gpu
def test_the_allocators_variable_is_honoured(project, gpt2_124m):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.005"}
    assert "PYTORCH_CUDA_ALLOC_CONF leaves" in project.refused("bench", GPT2, env=env)
    env = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    result = project.json(*gpt2_124m, "--steps=3", "--set=run.max_gpu_memory=4GiB", env=env)
    assert result["status"] == "finished"

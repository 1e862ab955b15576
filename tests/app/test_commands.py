import json
import shutil

import pytest
from conftest import has_gpu
from support import PROSE, ROOT, summary


def test_init_gives_a_config_that_runs(project):
    project.run("init", "new")
    assert "exists already" in project.refused("init", "new")
    assert "found no file at new/corpus" in project.refused("run", "new/experiment.toml")
    project.write("new/corpus/text.txt", PROSE)
    assert project.json("run", "new/experiment.toml", "--steps=2")["status"] == "finished"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--batch-size 32 --gradient-accumulation 2",
            {"train.batch_size": 64, "train.micro_batch_size": 32},
        ),
        ("--gradient-accumulation 3", {"train.batch_size": 36, "train.micro_batch_size": 12}),
        (
            "--batch-size-per-gpu 5 --epochs 2",
            {"train.batch_size": 5, "train.epochs": 2, "train.steps": None},
        ),
        (
            "--model-size small --lr 1e-4",
            {"model.width": 768, "model.layers": 12, "optimizer.lr": 1e-4},
        ),
        (
            "--checkpoint-frequency 5m --mixed-precision bf16",
            {"checkpoint.every": "5m", "train.precision": "bf16"},
        ),
        (
            "--resume-from-checkpoint --mixed-precision",
            {"train.from": None, "train.precision": "auto"},
        ),
        (
            "--set optimizer.betas=[0.5,0.6] --set optimizer.schedule=wsd",
            {"optimizer.betas": [0.5, 0.6]},
        ),
    ],
)
def test_short_forms(project, flags, expected):
    settings = project.json("train", *flags.split(), "a.toml", "--dry-run")["settings"]
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "name a command"),
        ("trian a.toml", "did you mean train?"),
        ("run", "CONFIG is required"),
        ("run b.toml", "b.toml: no such config"),
        ("run corpus", "no run folder"),
        ("run a.toml --step 3", "did you mean --steps?"),
        ("run a.toml extra", "unexpected argument extra"),
        ("run a.toml --set lr", "must be KEY=VALUE"),
        (
            "run a.toml --lr fast",
            '--lr: optimizer.lr: must be a number of at least 0, but is "fast"',
        ),
        ("run a.toml --lr 1 --set optimizer.lr=2", "both set optimizer.lr"),
        ("run a.toml --steps 1 --epochs 1", "remove one"),
        ("run a.toml --gradient-accumulation 0", "at least 1"),
        ("run a.toml --name ../x", "plain folder name"),
        ("run a.toml --set train.kernels=fused", "need a GPU"),
        ("run a.toml --set tokenizer.path=a.toml", "not a SentencePiece model"),
        ("run a.toml --set model.width=65536 --set model.layers=4000", "lower model.size"),
        ("generate corpus", "is no model"),
        ("generate corpus --top-p 2", "from 0 to 1"),
    ],
)
def test_bad_usage(project, command, message):
    assert message in project.refused(*command.split())


def test_errors_name_file_and_line_and_are_json_on_request(project):
    project.write("b.toml", 'extends = "a.toml"\n[model]\nlayres = 3\n')
    error = project.json("run", "b.toml", code=2)["error"]
    assert error.startswith("b.toml:3: unknown key model.layres; did you mean model.layers?")
    stderr = project.run("run", "a.toml", "--set=tokenizer.vocab_size=90000", code=2).stderr
    assert "tokenizer.vocab_size: the corpus is too small for 90000 tokens; use at most" in stderr


def test_a_missing_gpu_is_never_replaced_in_silence(project):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert "--device cpu" in project.refused("run", "a.toml", "--device=cuda", env=hidden)
    plan = project.json("run", "a.toml", "--device=auto", "--dry-run", env=hidden)
    assert plan["device"].startswith("CPU")
    plan = project.json("run", "a.toml", "--device=auto", "--dry-run")
    assert plan["device"].startswith("CPU") != has_gpu()


def test_tokenize_goes_both_ways(finished):
    text = "\tTabs,  spaces\r\n漢字 😀 \u2581\n"
    ids = finished.run("tokenize", "runs/a", stdin=text.encode()).stdout
    assert finished.run("tokenize", "runs/a", "--decode", stdin=ids.encode()).stdout == text
    assert "0 to 499" in finished.refused("tokenize", "runs/a", "--decode", stdin=b"[3, 500]")
    assert "stdin:2" in finished.refused("tokenize", "runs/a", stdin=b"a\n\xff")


def test_generate_streams_what_it_decodes_also_past_the_context(finished):
    command = ["generate", "runs/a", "--prompt=The é", "--max-tokens=150", "--temperature=2"]
    result = finished.json(*command)
    assert len(result["tokens"]) > 32
    assert finished.run(*command).stdout == "The é" + result["text"] + "\n"
    ids = json.dumps(result["tokens"]).encode()
    assert finished.json("tokenize", "runs/a", "--decode", stdin=ids) == result["text"]
    assert finished.json(*command, "--seed=2")["tokens"] != result["tokens"]


def test_any_model_is_scored_without_training_settings(finished, project):
    project.write("score.toml", '[data]\nvalidation = "corpus/prose.txt"\n')
    model = finished.run_dir / "checkpoints/step-000010"
    early = project.json("evaluate", "score.toml", "--model", model)
    assert summary(project.path / "runs/score-eval/a-step-000010")["metrics"] == early["metrics"]
    late = project.json("evaluate", "score.toml", "--model", finished.run_dir, "--out=late")
    assert late["metrics"]["validation.loss"] < early["metrics"]["validation.loss"]


def test_learning_a_small_text_by_heart_gets_warnings(project, finished):
    assert 2 < finished.json("train", "a.toml", "--dry-run")["epochs"] < 3
    assert "overfit" not in (finished.run_dir / "train.log").read_text()
    assert "was lowest" not in (finished.run_dir / "train.log").read_text()
    project.write("corpus/prose.txt", PROSE[:3000])
    log = project.run("train", "a.toml", "--steps=200", "--lr=1e-2", "--checkpoint-frequency=200")
    assert "overfit" in log.stderr
    assert "was lowest at step" in log.stderr


def test_a_damaged_sentencepiece_model_is_bad_input(finished, project):
    file = shutil.copytree(finished.run_dir / "model", project.path / "model") / "tokenizer.model"
    file.write_bytes(file.read_bytes()[:100])
    file.with_name("checksums.json").unlink()
    assert "not a SentencePiece model" in project.refused("generate", "model")


def test_bench_reports_consistent_figures(project):
    result = project.json("bench", "a.toml")
    tokens_per_s = 12 * 32 / result["ms_per_step"] * 1e3
    flops_per_token = 6 * 24 * (2 * (2 * 24 + 2 * 12 + 3 * 64) + 500) + 6 * 2 * 24 * 32
    assert result["tokens_per_s"] == pytest.approx(tokens_per_s, abs=1)
    assert result["tflops"] == pytest.approx(flops_per_token * tokens_per_s / 1e12)
    assert result["first_step_s"] > 0
    assert (result["peak_gib"], result["process_gib"]) == (None, None)
    assert "has no effect" in project.run("bench", "a.toml", "--steps=5", "--dry-run").stderr


@pytest.mark.parametrize(
    "config", sorted(ROOT.glob("configs/**/*.toml")), ids=lambda path: path.stem
)
def test_shipped_configs_load(project, config):
    if config.stem in ("finetune", "lora"):
        env = {"HF_HUB_CACHE": str(project.path)}
        assert "it is not in the cache" in project.refused("bench", config, "--dry-run", env=env)
    else:
        is_large = config.stem in ("llama-8b", "qwen2.5-1.5b")
        card = ["--set=run.max_gpu_memory=79GiB"] if is_large else []
        assert project.json("bench", config, "--dry-run", *card)["parameters"] > 1e6


def test_the_settings_page_is_up_to_date(project):
    page = (ROOT / "docs/settings.md").read_text()
    assert page.endswith(project.run("settings").stdout), "paste `trainyard settings` into it"


@pytest.mark.parametrize(
    ("key", "offer"),
    [
        (
            "train.gradient_accumulation_steps",
            "; set train.batch_size to the global batch, over all GPUs and accumulation steps ",
        ),
        ("train.eval_batch_size", "; the batch size of evaluation is chosen automatically "),
        ("train.max_seq_length", "; did you mean model.context? "),
        ("lora.r", "; did you mean lora.rank? "),
        ("gradient_checkpointing", "; did you mean train.recompute? "),
        ("train.neftune_noise_alpha", " "),
    ],
)
def test_settings_of_other_trainers_are_known_and_nothing_far_off_is_offered(project, key, offer):
    assert f"unknown key {key}{offer}(" in project.refused("run", "a.toml", f"--set={key}=1")


def test_a_chat_takes_its_message_from_stdin(project, chat_model):
    command = ["generate", chat_model, "--chat", "--max-tokens=5"]
    assert project.json(*command, stdin=b"Where?\n") == project.json(*command, "--prompt=Where?")
    assert project.json(*command, "--prompt", "", stdin=b"Where?")["prompt"] == ""


def test_projects_from_init_share_no_run_folder(project):
    folders = set()
    for name in ("a/x", "b/x", "experiment"):
        project.run("init", name)
        plan = project.json(
            "run", f"{name}/experiment.toml", "--set=data.train=corpus", "--dry-run"
        )
        folders.add(plan["run_dir"].removeprefix(f"{project.path}/"))
    assert folders == {"runs/experiment", "runs/b-x", "runs/experiment-2"}

"""Supervised tuning: which tokens are learned, and that the result answers in transformers."""

import json
import shutil

import h5py
import pytest
import torch
from published import load
from safetensors.torch import load_file
from support import (
    assert_same_but_for_rounding,
    assert_same_run,
    checkpoint,
    logged,
    losses,
    rewind,
    sets,
    summary,
)
from transformers import AutoTokenizer

WORDS = ["value", "class", "name", "list", "string", "object"]
PROMPT = 'Say "{word}"{{twice}}{filler}:\n'
GPU = pytest.mark.gpu


def records(count=96):
    return [
        {
            "word": WORDS[index % 6],
            "filler": " now" * (index // 6),
            "answer": f"A {WORDS[index % 6]}",
        }
        for index in range(count)
    ]


def write_config(project, model, examples, **data):
    project.write("train.json", json.dumps(examples, indent=1))
    project.write("valid.jsonl", "\n".join(json.dumps(example) for example in examples[:7]))
    data = data or {"prompt": PROMPT, "response": "{answer}."}
    settings = {f"data.{key}": value for key, value in data.items()} | {
        "data.train": "train.json",
        "data.validation": "valid.jsonl",
        "model.pretrained": str(model),
        "model.context": 96,
        "train.steps": 20,
    }
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    project.write("t.toml", 'extends = "a.toml"\n' + lines)
    return project.path / "runs/t"


def response_loss(model, tokenizer, examples):
    total, count = 0, 0
    for example in examples:
        prompt = tokenizer.encode(PROMPT.format(**example))
        tokens = tokenizer.encode(PROMPT.format(**example) + example["answer"] + ".</s>")
        logits = model(torch.tensor([tokens])).logits[0, len(prompt) - 1 : -1]
        targets = torch.tensor(tokens[len(prompt) :])
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
        count += len(targets)
    return total / count, count


@pytest.mark.parametrize("kind", ["gpt2", "llama3"])
@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "fp32", 1e-4),
        pytest.param("cuda", "fp32", 1e-4, marks=GPU),
        pytest.param("cuda", "bf16", 3e-2, marks=GPU),
    ],
)
def test_loss_and_gradient_are_of_the_responses(
    project, published, kind, device, precision, tolerance
):
    run_dir = write_config(project, published(kind), records())
    settings = {"train.batch_size": 96, "train.micro_batch_size": 7, "optimizer.clip_norm": 0}
    settings |= {"run.device": device, "train.precision": precision, "optimizer.lr": 0}
    project.run("run", "t.toml", "--steps=1", *sets(settings))

    model, tokenizer = load(published(kind)), AutoTokenizer.from_pretrained(published(kind))
    loss, targets = response_loss(model, tokenizer, records())
    loss.backward()
    assert logged(run_dir)[0]["train.loss"] == pytest.approx(loss.item(), rel=tolerance)
    assert logged(run_dir)[0]["train.tokens"] == targets
    moments = load_file(checkpoint(run_dir, 1) / "optimizer.safetensors")
    for name, parameter in model.named_parameters():
        error = moments[f"{name}.exp_avg"] * 10 - parameter.grad
        assert error.norm() < tolerance * parameter.grad.norm(), name
    held_out = response_loss(model, tokenizer, records(7))[0].item()
    assert summary(run_dir)["metrics"]["validation.loss"] == pytest.approx(held_out, abs=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "llama2"])
@pytest.mark.parametrize("as_chat", [False, True])
def test_the_result_answers_and_stops_here_and_in_transformers(project, published, kind, as_chat):
    if as_chat:
        roles = [("user", "word"), ("assistant", "answer")]
        chats = [{"m": [{"role": role, "content": r[f]} for role, f in roles]} for r in records()]
        run_dir = write_config(project, published(kind), chats, messages_field="m")
    else:
        run_dir = write_config(
            project, published(kind), records(6) * 8, prompt=PROMPT, response="{answer}"
        )
    project.run("run", "t.toml", "--steps=150", "--lr=1e-2", "--checkpoint-frequency=999")

    ours = project.json("generate", run_dir, "--chat", "--prompt=class", "--temperature=0")
    assert (ours["text"], ours["stop"]) == ("A class", "end_of_text")
    tokenizer = AutoTokenizer.from_pretrained(run_dir / "model")
    question = [{"role": "user", "content": "class"}]
    prompt = tokenizer.apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    theirs = load(run_dir / "model").generate(**prompt, max_new_tokens=30)[0].tolist()
    assert theirs[prompt.input_ids.shape[1] :] == [*ours["tokens"], tokenizer.eos_token_id]


def test_a_model_can_learn_examples_from_scratch(project):
    project.write("train.json", json.dumps(records(300)))
    settings = {"data.prompt": "{filler} {word}:", "data.response": " {answer}"}
    settings |= {"data.train": "train.json", "model.context": 256}
    project.run("run", "a.toml", *sets(settings), "--set=tokenizer.vocab_size=300", "--lr=2e-2")
    assert summary(project.run_dir)["metrics"]["validation.loss"] < losses(project.run_dir)[0] / 2
    assert AutoTokenizer.from_pretrained(project.run_dir / "model").chat_template


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_placement_and_resuming_change_nothing(project, published, dropout):
    run_dir = write_config(project, published("gpt2"), records())
    command = ["run", "t.toml", f"--set=model.dropout={dropout}"]
    project.run(*command)
    placement = {"run.processes": 2, "train.micro_batch_size": 4, "train.recompute": "blocks"}
    project.run(*command, *sets(placement), "--name=spread")
    assert_same_but_for_rounding(project.path / "runs/spread", run_dir)

    unbroken = shutil.copytree(run_dir, project.path / "unbroken")
    rewind(run_dir, 10)
    project.run(*command)
    assert_same_run(run_dir, unbroken)


@GPU
def test_two_nccl_ranks_whose_rows_differ_in_length(project, published):
    run_dir = write_config(project, published("gpt2"), records())
    command = ["run", "t.toml", "--device=cuda", "--batch-size=4"]
    command += sets({"train.precision": "fp32", "train.micro_batch_size": 1, "model.dropout": 0.1})
    project.run(*command, "--set=run.processes=1")
    project.run(*command, "--set=run.processes=2", "--name=spread")
    assert_same_but_for_rounding(project.path / "runs/spread", run_dir)


@pytest.mark.parametrize("prompt", ["{word}: ", "{word}\n\n", "{word}:"])
def test_a_prompt_has_the_tokens_that_generation_gives_it(project, published, prompt):
    write_config(project, published("gpt2"), records(1), prompt=prompt, response="{word}")
    with h5py.File(project.json("prepare", "t.toml")["train"]["folder"] + "/shard-00000.h5") as f:
        tokens, is_target = f["tokens"][:], f["is_target"][:]
    tokenizer = AutoTokenizer.from_pretrained(published("gpt2"))
    assert tokens[is_target == 0].tolist() == tokenizer.encode(prompt.format(word="value"))
    assert tokenizer.decode(tokens[is_target == 1]) == "value</s>"


def test_a_null_response_is_refused(project, published):
    write_config(project, published("gpt2"), [records(1)[0] | {"answer": None}])
    assert '"answer" is null' in project.refused("run", "t.toml")


def test_dropout_is_for_training_alone(project, published):
    write_config(project, published("gpt2"), records())
    plain, dropped = (
        project.json("run", "t.toml", "--lr=0", f"--set=model.dropout={rate}", f"--name={rate}")[
            "metrics"
        ]
        for rate in (0, 0.3)
    )
    assert plain["validation.loss"] == dropped["validation.loss"]
    assert abs(plain["train.loss"] - dropped["train.loss"]) > 1e-3


def test_examples_without_a_target_are_counted_and_none_at_all_is_an_error(project, published):
    examples = [
        *records(12),
        records(1)[0] | {"filler": " x" * 99},
        records(1)[0] | {"answer": "x " * 99},
    ]
    run_dir = write_config(project, published("gpt2"), examples)
    assert (
        "within the context of 5"
        in project.run("run", "t.toml", "--set=model.context=5", code=2).stderr
    )
    assert not run_dir.exists()

    stderr = project.run("run", "t.toml", "--batch-size=1").stderr
    assert "cuts 1 example short, and skips 1 for want" in stderr
    assert min(losses(run_dir)) > 0
    metrics = summary(run_dir)["metrics"]
    assert (metrics["train.truncated_examples"], metrics["train.skipped_examples"]) == (1, 1)


def test_an_end_of_text_with_the_id_of_padding_is_learned(finished, project):
    source = shutil.copytree(finished.run_dir / "model", project.path / "source")
    settings = json.loads((source / "tokenizer_config.json").read_text()) | {"pad_token": "</s>"}
    project.write("source/tokenizer_config.json", json.dumps(settings))
    examples = [{"word": "a " * length, "answer": ""} for length in range(1, 11)]
    run_dir = write_config(project, source, examples, prompt="{word}:", response="{answer}")
    project.run("run", "t.toml", "--epochs=1", "--set=model.context=32")
    assert summary(run_dir)["metrics"]["train.tokens"] == len(examples)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.response": "{output}"}, 'train.json:2: no field "output"'),
        ({"data.train": "corpus"}, "tuning needs records"),
        ({"data.messages_field": "word"}, '"role" and "content"'),
        ({"data.chat_template": "a.toml"}, "set data.prompt_as_chat = true too"),
        ({"train.tokens": 1000}, "use train.epochs"),
    ],
)
def test_bad_examples_are_refused(project, published, settings, message):
    write_config(project, published("gpt2"), records())
    assert message in project.refused("run", "t.toml", *sets(settings))


def test_chat_needs_a_template(finished):
    assert "no chat template" in finished.refused("generate", "runs/a", "--chat")

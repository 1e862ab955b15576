"""DPO, against TRL's DPOTrainer."""

import csv
import io
import json
import math
import shutil

import pytest
import torch
from adapters import save_adapter
from chats import answers, chat, preview, turn, write_chats
from jobs import processes
from published import load
from replica import BETA1, relative_error, trained_parameters
from safetensors.torch import load_file
from support import (
    PROSE,
    assert_same_but_for_rounding,
    assert_same_run,
    checkpoint,
    finish,
    logged,
    rewind,
    sets,
    summary,
)
from transformers import AutoTokenizer

WORDS = PROSE[:3000].split()
METRICS = {
    "loss": "loss",
    "reward_margin": "rewards/margins",
    "reward_accuracy": "rewards/accuracies",
}


def words(first, count):
    return " ".join(WORDS[first : first + count])


def said(text):
    return [{"role": "assistant", "content": text}]


def pairs(count, as_chat=True):
    texts = [
        (words(at, 2 + at % 3), words(40 + 3 * at, 1 + at % 2), words(140 + at, 2 - at % 2))
        for at in range(count)
    ]
    if as_chat:
        return [{"prompt": chat(a), "chosen": said(b), "rejected": said(c)} for a, b, c in texts]
    return [{"prompt": a, "chosen": f" {b}", "rejected": f" {c}"} for a, b, c in texts]


def run(project, name, settings=None, command="run", code=0):
    usual = {
        "model.context": 128,
        "train.steps": 10,
        "train.batch_size": 5,
        "train.validate_every": 5,
    }
    usual |= {"checkpoint.every": 5, "optimizer.warmup_steps": 0}
    project.run(command, "c.toml", f"--name={name}", *sets(usual | (settings or {})), code=code)
    return project.path / "runs" / name


@pytest.mark.filterwarnings("ignore:Conversion of an array")  # by Triton's interpreter
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("way", ["all weights", "plain text", "new adapter", "tuned adapter"])
def test_loss_gradients_and_ten_steps_equal_trls(project, chat_model, way, device):
    from compare_dpo import trl_trainer
    from transformers import TrainerCallback

    records = pairs(3, as_chat=way != "plain text")
    start = (
        save_adapter(chat_model, project.path / "tuned") if way == "tuned adapter" else chat_model
    )
    write_chats(project, start, records)
    settings = {"run.device": device, "train.precision": "fp32", "train.micro_batch_size": 2}
    settings["train.batch_size"] = 3  # all pairs, so that their order does not matter
    settings |= {"dpo.beta": 0.2, "optimizer.schedule": "constant", "optimizer.weight_decay": 0}
    if "adapter" in way:
        settings |= {"lora.rank": 4, "lora.alpha": 6}
    # A step at rate 0 leaves the initial weights, and the gradient in Adam's first moment.
    unmoved = {"train.steps": 1, "optimizer.lr": 0, "optimizer.clip_norm": 0}
    first = run(project, "first", settings | unmoved, "train")
    ours = run(project, "ten", settings | {"optimizer.lr": 1e-4})

    model, gradients = load(first / "model"), {}
    options = {
        "beta": 0.2,
        "learning_rate": 1e-4,
        "max_steps": 10,
        "per_device_train_batch_size": 3,
    }
    reference = None if "adapter" in way else load(first / "model")
    tokenizer = AutoTokenizer.from_pretrained(chat_model)
    trainer = trl_trainer(
        model, reference, tokenizer, records, project.path, use_cpu=True, **options
    )

    class KeepFirstGradients(TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            for name, parameter in trained_parameters(model).items():
                gradients.setdefault(name, parameter.grad.clone())

    trainer.add_callback(KeepFirstGradients)
    trainer.train()
    theirs = trainer.state.log_history[:10]

    moments = load_file(checkpoint(first, 1) / "optimizer.safetensors")
    assert sum(name.endswith(".exp_avg") for name in moments) == len(gradients)
    unclipped = max(1, theirs[0]["grad_norm"])
    found = torch.cat([moments[f"{name}.exp_avg"].flatten() / (1 - BETA1) for name in gradients])
    error = relative_error(found, torch.cat([g.flatten() for g in gradients.values()]) * unclipped)
    worst = max(abs(a["train.loss"] - b["loss"]) for a, b in zip(logged(ours), theirs, strict=True))
    print(f"gradient {error:.1e}, worst loss {worst:.1e}")
    assert error < 1e-4
    final = trainer.evaluate(trainer.train_dataset)
    for name, their_name in METRICS.items():
        skip = name == "reward_accuracy"  # at the first step, rounding decides each margin's sign
        expected = [line[their_name] for line in theirs[skip:]]
        assert [line[f"train.{name}"] for line in logged(ours)[skip:]] == pytest.approx(
            expected, abs=1e-4
        )
        assert summary(ours)["metrics"][f"validation.{name}"] == pytest.approx(
            final[f"eval_{their_name}"], abs=1e-4
        )
    assert theirs[0]["loss"] == pytest.approx(math.log(2), abs=1e-5)
    assert theirs[-1]["loss"] < math.log(2) - 0.01


ASKED, GOOD, BAD = chat("Hi", "Yes?", "Where?"), said("Here."), said("No.")
SHARE_GPT = [
    {"from": who, "value": m["content"]}
    for who, m in zip(["human", "gpt", "human"], ASKED, strict=True)
]
STRINGS = {"chosen": "Here.", "rejected": "No."}


def test_each_layout_gives_the_same_pair(project, chat_model):
    whole = {"chosen": ASKED + GOOD, "rejected": ASKED + BAD}
    records = [
        {"prompt": ASKED, "chosen": GOOD, "rejected": BAD},
        whole,
        whole | {"prompt": "Where?", "messages": ASKED + GOOD},
        {"conversations": SHARE_GPT}
        | {key: {"from": "gpt", "value": text} for key, text in STRINGS.items()},
        {"messages": ASKED + GOOD} | STRINGS,
        {"prompt": ASKED[:2], "chosen": ASKED[2:] + GOOD, "rejected": ASKED[2:] + BAD},
        {"prompt": "", "instruction": "Where?", "input": "", "history": [["Hi", "Yes?"]]} | STRINGS,
    ]
    write_chats(project, chat_model, records)
    examples, log = preview(project, {"model.context": 128})
    assert "preference pairs of messages" in log
    assert [example["response"] for example in examples] == ["chosen", "rejected"] * 7
    before = "".join(turn(m["role"], m["content"]) for m in ASKED)
    for example, text in zip(examples, ["Here.", "No."] * 7, strict=True):
        assert example["text"] == before + turn("assistant", text)
        assert example["trained"] == [answers(text)[0] + "\n"]
    shown = project.run("preview", "c.toml", "--limit=1").stdout
    assert shown.count("---") == 2
    assert "chats.jsonl:1, rejected" in shown


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("as_chat", [True, False])
def test_a_table_gives_the_pairs_of_its_json_twin(project, chat_model, kind, as_chat):
    import pyarrow.parquet

    records = pairs(3, as_chat)
    write_chats(project, chat_model, records)
    expected = [example["ids"] for example in preview(project)[0]]
    if kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), project.path / "t.parquet")
    else:
        text = io.StringIO()
        cells = [map(json.dumps if as_chat else str, record.values()) for record in records]
        csv.writer(text).writerows([["Prompt", "Chosen", "Rejected"], *cells])
        project.write("t.csv", "\ufeff" + text.getvalue())
    write_chats(project, chat_model, None, file=f"t.{kind}")
    assert [example["ids"] for example in preview(project)[0]] == expected


def test_messages_in_a_cell_are_never_trained_on_as_text(project, chat_model):
    sides = {key: {"from": "gpt", "value": text} for key, text in STRINGS.items()}

    def write(record, spell):
        text = io.StringIO()
        csv.writer(text).writerows([record, map(spell, record.values())])
        project.write("t.csv", text.getvalue())
        write_chats(project, chat_model, None, file="t.csv")

    for record in [
        {"conversations": SHARE_GPT} | sides,
        {"chosen": ASKED + GOOD, "rejected": ASKED + BAD},
    ]:
        write(record, json.dumps)
        examples, _ = preview(project, {"model.context": 128})
        assert [example["trained"] for example in examples] == [
            ["Here.<|im_end|>\n"],
            ["No.<|im_end|>\n"],
        ]
        write(record, repr)
        assert "t.csv:2: the field" in project.refused("preview", "c.toml")


@pytest.mark.parametrize(
    ("record", "warning"),
    [
        ({"query": "Where?", "chosen": "It is here.", "rejected": "It is not."}, "an unused field"),
        ({"prompt": "Why?", "chosen": ASKED + GOOD, "rejected": ASKED + BAD}, "a different prompt"),
        ({"prompt": ASKED, "chosen": GOOD, "rejected": GOOD}, "teaches nothing"),
    ],
)
def test_doubtful_pairs_get_a_warning(project, chat_model, record, warning):
    write_chats(project, chat_model, [record])
    assert warning in preview(project)[1]


def test_strings_are_plain_text_unless_a_setting_says_otherwise(project, chat_model):
    def shown(record, objective="auto", **data):
        write_chats(project, chat_model, [record], **data)
        examples, _ = preview(project, {"train.objective": objective, "model.context": 128})
        return [(example["text"], *example["trained"]) for example in examples]

    plain = [("Q: a A: Here.</s>", " Here.</s>"), ("Q: a A: Hen.</s>", " Hen.</s>")]
    sides = {"chosen": " Here.", "rejected": " Hen."}
    assert shown({"prompt": "Q: a A:"} | sides) == plain
    assert shown({key: "Q: a A:" + text for key, text in sides.items()}) == plain
    assert shown({"prompt": "Q: a A:", "text": "x"} | sides, "dpo") == plain
    named = {"q": "a", "chosen": "Here.", "rejected": "Hen."}
    assert shown(named, "dpo", prompt="Q: {q} A:", response=" {chosen}") == plain
    assert shown(named, prompt="Q: {q} A:", response=" {chosen}") == plain[:1]

    as_chat = shown({"prompt": chat("a"), "chosen": GOOD, "rejected": BAD})
    assert shown({"prompt": "a"} | STRINGS, prompt_as_chat=True) == as_chat
    assert shown({"question": "a"} | STRINGS) == as_chat
    assert shown({"dialog": chat("a")} | STRINGS, "dpo", messages_field="dialog") == as_chat


@pytest.mark.parametrize(
    ("record", "settings", "message"),
    [
        ({"rejected": None}, {}, 'chats.jsonl:2: the preference pair has no "rejected"'),
        ({"rejected": []}, {}, "must each end with the assistant's message"),
        ({"chosen": 0, "rejected": 1}, {}, '"chosen" must hold the response itself'),
        ({"prompt": None} | STRINGS, {}, "cannot be put into a chat"),
        ({"prompt": None}, {}, "must answer the same prompt"),
        ({"prompt": chat("a", "b")}, {}, "must answer the same prompt"),
        ({"chosen": chat("a", "b"), "rejected": chat("c", "d")}, {}, "must answer the same prompt"),
        ({}, {"train.objective": "dpo", "data.text_field": "prompt"}, "DPO is for records with"),
        ({}, {"train.objective": "next_token", "dpo.beta": 0.5}, "dpo.beta"),
        (
            {},
            {"train.objective": "dpo", "data.prompt": "{prompt}", "data.response": "{x}"},
            "{chosen}",
        ),
        ({}, {"train.precision": "fp8"}, "use bf16"),
    ],
)
def test_what_cannot_be_dpo_is_refused(project, chat_model, record, settings, message):
    first, second = pairs(2)
    write_chats(project, chat_model, [first, second | record])
    assert message in project.refused("preview", "c.toml", *sets(settings))


@pytest.mark.parametrize(
    "more", [{}, {"lora.rank": 4, "model.quantize": "nf4"}], ids=["all", "nf4"]
)
def test_placement_and_resuming_change_nothing(project, chat_model, more):
    write_chats(project, chat_model, pairs(13))
    more = more | {"optimizer.lr": 2e-4}
    whole = run(project, "whole", more)
    assert logged(whole)[0]["train.loss"] == pytest.approx(math.log(2), abs=1e-5)
    assert summary(whole)["metrics"]["validation.reward_accuracy"] > 0.7

    resumed = shutil.copytree(whole, project.path / "runs/resumed")
    rewind(resumed, 5)
    assert "DPO's reference" not in project.run("run", resumed).stderr
    assert_same_run(resumed, whole)

    # More ranks than some steps have use for, and a pair at a time.
    split = {"run.processes": 3, "train.micro_batch_size": 1, "train.recompute": "blocks"}
    split["train.shard"] = "weights" if "lora.rank" in more else "auto"
    spread = run(project, "spread", more | split)
    assert_same_but_for_rounding(spread, whole)
    margins = [[line["train.reward_margin"] for line in logged(one)] for one in (spread, whole)]
    assert margins[0] == pytest.approx(margins[1], abs=1e-4)

    branch = run(project, "branch", more | {"train.from": str(checkpoint(whole, 5))})
    assert logged(branch)[-1]["train.loss"] == logged(whole)[-1]["train.loss"]


def test_the_default_rate_is_dpos_on_every_rank_and_after_a_pause(project, chat_model):
    write_chats(project, chat_model, pairs(3))
    config = (project.path / "c.toml").read_text().replace('extends = "a.toml"', "")
    project.write(
        "d.toml", config + "train = {steps = 4, batch_size = 1, log_every = 1, shard = 'optimizer'}"
    )
    plan = project.json("run", "d.toml", "--dry-run", "--set=lora.rank=2")
    assert plan["settings"]["optimizer.lr"] == 1e-5
    project.run("run", "d.toml", "--name=alone", "--device=cpu")
    project.run("run", "d.toml", processes(2), "--device=cpu", "--set=train.pause_at=0.5", code=75)
    project.run("run", "runs/d", "--device=cpu")
    alone, shared = (project.path / "runs" / name for name in ("alone", "d"))
    assert 5e-7 < logged(shared)[0]["train.lr"] <= 1e-6
    assert_same_but_for_rounding(shared, alone, 1e-5)


def test_a_signal_does_not_wait_for_the_reference(project, chat_model):
    write_chats(project, chat_model, pairs(40) * 200)
    process = project.start("train", "c.toml", "--set=model.context=128")
    next(line for line in process.stderr if b"DPO's reference" in line)
    process.terminate()
    finish(process, code=75)
    stopped = summary(project.path / "runs/c")
    assert (stopped["status"], stopped["step"]) == ("interrupted", 0)


def test_a_pair_is_kept_or_skipped_whole(project, chat_model):
    long = {"prompt": chat("a"), "chosen": GOOD, "rejected": said(words(0, 300))}
    unreachable = {"prompt": chat(words(0, 300)), "chosen": GOOD, "rejected": BAD}
    write_chats(project, chat_model, [unreachable, long, *pairs(2)])
    assert project.json("prepare", "c.toml")["train"]["pairs"] == 4
    metrics = summary(run(project, "cut", {"train.steps": 2}))["metrics"]
    assert (metrics["train.skipped_examples"], metrics["train.truncated_examples"]) == (1, 1)
    scores = project.json("evaluate", "c.toml", "--model=runs/cut", "--set=model.context=128")[
        "metrics"
    ]
    assert scores["validation.perplexity"] == pytest.approx(metrics["validation.perplexity"])
    assert "validation.loss" not in scores


def test_a_sweep_over_beta_ranks_by_reward_accuracy(project, chat_model):
    write_chats(project, chat_model, pairs(20))
    command = ["sweep", "c.toml", "--steps=4", "--set=model.context=128"]
    command += ["--set=sweep.matrix={dpo.beta=[0.05, 0.5], optimizer.lr=[1e-9, 1e-3]}"]
    assert "changes with dpo.beta" in project.refused(
        *command, "--set=sweep.metric=validation.loss"
    )
    result = project.json(*command)
    assert result["metric"] == "validation.reward_accuracy"
    scores = [trial["metrics"][result["metric"]] for trial in result["trials"]]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] > scores[-1]


def test_long_pairs_take_no_more_memory_than_fine_tuning_on_their_tokens(project, chat_model):
    from transformers import AutoConfig, AutoModelForCausalLM

    large = shutil.copytree(chat_model, project.path / "large")
    config = AutoConfig.from_pretrained(large, vocab_size=32_768)
    for file in large.glob("model*.safetensors*"):
        file.unlink()
    AutoModelForCausalLM.from_config(config).save_pretrained(large)
    sides = [chat("a", PROSE[at : at + 9000]) for at in (0, 9000)]

    def peak_gib(name, records):
        write_chats(project, large, records)
        settings = {"model.context": 1024, "train.steps": 1, "train.batch_size": len(records)}
        settings |= {"train.micro_batch_size": len(records), "train.validate_every": 0}
        metrics = summary(run(project, name, settings, "train"))["metrics"]
        assert metrics["train.tokens"] > 2000  # whose logits would take 0.25 GiB
        return metrics["train.peak_gib"]

    tuning = peak_gib("sft", [{"messages": side} for side in sides])
    dpo = peak_gib("dpo", [{"chosen": sides[0], "rejected": sides[1]}])
    print(f"{dpo:.3f} GiB against {tuning:.3f}")
    assert dpo < 1.05 * tuning

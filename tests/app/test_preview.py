"""Seeing what will be trained: `preview`, and the lengths that `prepare` and `--dry-run` report."""

import json
import os
import pty
import subprocess

import pytest
from chats import chat, preview, write_chats
from support import TRAINYARD, read_shards, snapshot

RECORD = {"messages": chat("Which platform?", "Four.")}


def test_trained_tokens_are_in_brackets_or_in_colour(project, chat_model):
    write_chats(project, chat_model, [{"messages": chat("Which?\x1b[2J", "Four.")}])
    before = snapshot(project.path)
    text = project.run("preview", "c.toml").stdout
    assert "--- chats.jsonl:1: " in text
    assert "<|im_start|>assistant\n[[Four.<|im_end|>]]" in text
    assert "\x1b" not in text
    assert snapshot(project.path) == before

    ours, theirs = pty.openpty()
    subprocess.run([TRAINYARD, "preview", "c.toml"], cwd=project.path, stdout=theirs, check=True)
    assert b"\x1b[1;32mFour.<|im_end|>\x1b[0m" in os.read(ours, 9999)
    os.close(ours)
    os.close(theirs)


def test_one_record_is_enough_and_no_more_are_read_than_are_shown(project, chat_model):
    project.write("one.jsonl", json.dumps(RECORD))
    project.write("broken.jsonl", json.dumps(RECORD) + "\n{not JSON")
    project.write("p.toml", f'model.pretrained = "{chat_model}"\ndata.train = "one.jsonl"')
    assert len(project.json("preview", "p.toml")["examples"]) == 1
    broken = ["preview", "p.toml", "--set=data.train=broken.jsonl"]
    assert len(project.json(*broken, "--limit=1")["examples"]) == 1
    assert "broken.jsonl:2" in project.refused(*broken)
    project.write("broken.jsonl", "")
    assert "holds nothing to train on" in project.refused(*broken)


def test_the_ids_are_those_of_the_shards_up_to_the_context(project, chat_model):
    write_chats(project, chat_model, [RECORD, {"messages": chat("Go.", "No. " * 30)}])
    examples, _ = preview(project)
    assert [(one["file"], one["line"]) for one in examples] == [
        ("chats.jsonl", 1),
        ("chats.jsonl", 2),
    ]
    tokens, _ = read_shards(project.json("prepare", "c.toml")["train"]["folder"])
    assert examples[0]["ids"] + examples[1]["ids"] == tokens
    cut = preview(project, {"model.context": 40})[0][1]
    assert cut["ids"] == examples[1]["ids"][:41]
    assert cut["cut_tokens"] == len(examples[1]["ids"]) - 41


def test_plain_text_needs_its_tokenizer_first(project):
    assert "trainyard prepare" in project.refused("preview", "a.toml")
    tokens, _ = read_shards(project.json("prepare", "a.toml")["train"]["folder"])
    [example] = project.json("preview", "a.toml")["examples"]
    assert example["ids"] == tokens[:33]
    assert example["trained"] == [example["text"]]


def test_lengths_are_reported_before_and_after_preparing(project, chat_model):
    write_chats(project, chat_model, [{"messages": chat("Go.", "7" * n)} for n in range(1, 41)])
    lengths = [len(example["ids"]) for example in preview(project)[0]]
    context = f"--set=model.context={lengths[32] - 1}"
    expected = {
        "length": {"median": lengths[19], "p95": lengths[37], "longest": lengths[39]},
        "trained_share": pytest.approx(sum(range(2, 42)) / sum(lengths)),
        "cut_short": 7,
    }
    planned = project.json("run", "c.toml", context, "--dry-run")["data"]["train"]
    assert not (project.path / "runs").exists()
    prepared = project.json("prepare", "c.toml", context)["train"]
    cached = project.json("run", "c.toml", context, "--dry-run")["data"]["train"]
    for report in (planned, prepared, cached):
        assert {key: report[key] for key in expected} == expected


def peak_mib(project, *arguments):
    """Through a shell, as a child of this process would inherit its peak."""
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    return int(project.run(*arguments, under=["python3", "-c", measure]).stdout.split()[-1]) / 1024


@pytest.mark.parametrize("as_chat", [False, True])
def test_a_huge_example_takes_little_memory(project, chat_model, as_chat):
    write_chats(
        project, chat_model, [{"prompt": "Go.", "completion": "No."}], prompt_as_chat=as_chat
    )
    small = peak_mib(project, "prepare", "c.toml")
    words = "".join(f"the value of item {number} is a name, " for number in range(300_000))
    project.write("chats.jsonl", json.dumps({"prompt": "Go.", "completion": words[:10_000_000]}))
    assert peak_mib(project, "prepare", "c.toml") - small < 190


def test_a_chat_may_have_ten_thousand_messages(project, chat_model):
    write_chats(project, chat_model, [{"messages": chat(*["Go?", "7"] * 5000)}])
    assert project.json("prepare", "c.toml")["train"]["targets"] == 2 * 5000

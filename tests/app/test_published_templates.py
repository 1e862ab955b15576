"""The chat templates that trl ships, against transformers' text and its assistant mask."""

import importlib.util
import re
from datetime import datetime
from pathlib import Path

import pytest
from chats import chat, preview, save_chat_model, write_chats
from transformers.utils.chat_template_utils import render_jinja_template

FOLDER = Path(importlib.util.find_spec("trl").origin).with_name("chat_templates")
# These print only a content that is a list of parts, as a processor for images passes it.
FOR_IMAGES = ("idefics3", "llava_next", "smolvlm")
NAMES = sorted(file.stem for file in FOLDER.glob("*.jinja") if not file.stem.startswith(FOR_IMAGES))

SCHEMA = {
    "name": "delay",
    "description": "How <late> a train is, in 'minutes'",
    "parameters": {
        "type": "object",
        "properties": {
            "train": {"type": "string", "description": "Its name", "enum": ["Zürich", "Bern"]},
            "stops": {"type": "array", "items": {"type": "integer"}, "description": "Where"},
        },
        "required": ["train"],
    },
}
CALL = {"name": "delay", "arguments": {"train": "Zürich", "stops": [1, 2], "exact": True}}
THOUGHT = "The board says so."
CHATS = {
    "single turn": {"messages": chat("Which platform?", "Platform four.")},
    "several turns": {
        "messages": chat(" Où? ", "Ici, à côté.\n", "When?", "At noon.", "So?", "Run!")
    },
    "system": {
        "messages": [{"role": "system", "content": "Be brief."}, *chat("When?", "At noon.")]
    },
    "reasoning in a key": {
        "messages": [
            message | {"reasoning_content": THOUGHT, "thinking": THOUGHT} if index % 2 else message
            for index, message in enumerate(chat("Which?", "Platform four.", "When?", "At noon."))
        ]
    },
    "reasoning in the text": {
        "messages": chat(
            "Which?", f"<think>\n{THOUGHT}\n</think>\n\nFour.", "When?", "<think>Hm.</think>Noon."
        )
    },
    "tools": {
        "messages": [
            {"role": "user", "content": "Is it late?"},
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"type": "function", "function": CALL}],
            },
            {"role": "tool", "name": "delay", "content": "Zero minutes"},
            {"role": "assistant", "content": "On time."},
        ],
        "tools": [{"type": "function", "function": SCHEMA}],
    },
}
MARKER = re.compile(r"<\|[^<>\s]+>|<[^<>\s]+\|>|<\uff5c[^<>]+>|<\w+_of_turn>|<bos>")
EMPTY_THOUGHT = r"(<think>)?\s*(</think>)?\s*"
ROLE_HEADER = rf"(\s|{MARKER.pattern}|assistant|model)*"


@pytest.fixture(autouse=True)
def on_the_day_of_training(monkeypatch):
    class Clock:
        now = staticmethod(lambda: datetime(2024, 7, 26))

    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Clock)


def joined(spans):
    """Some templates put a response and its closing token into two generation blocks."""
    begins, ends = {begin for begin, _ in spans}, {end for _, end in spans}
    return list(zip(sorted(begins - ends), sorted(ends - begins), strict=True))


def rendered(template):
    """By name, each chat that transformers renders: its text and the spans of its mask."""
    results = {}
    for name, record in CHATS.items():
        try:
            [text], [spans] = render_jinja_template(
                [record["messages"]],
                record.get("tools"),
                chat_template=template,
                return_assistant_tokens_mask=True,
                bos_token="<s>",
                eos_token="</s>",
            )
        except Exception as error:  # whatever the template raises
            print(f"transformers refuses {name}: {error}")
        else:
            results[name] = text, joined(spans)
    return results


def spans_in(example):
    spans, end = [], len(example["text"])
    for trained in reversed(example["trained"]):
        start = example["text"].rindex(trained, 0, end)
        spans.insert(0, (start, start + len(trained)))
        end = start
    return spans


def assert_same_mask(text, ours, theirs):
    assert len(ours) == len(theirs)
    for (begin, end), (their_begin, their_end) in zip(ours, theirs, strict=True):
        assert re.fullmatch(
            ROLE_HEADER + EMPTY_THOUGHT, text[min(begin, their_begin) : max(begin, their_begin)]
        )
        assert end <= their_end
        assert re.fullmatch(r"(\s|</s>)*", text[end:their_end])


def test_there_are_templates_with_and_without_generation_tags():
    tagged = [name for name in NAMES if "endgeneration" in (FOLDER / f"{name}.jinja").read_text()]
    assert 25 < len(tagged) < len(NAMES) - 25


@pytest.mark.parametrize("name", NAMES)
def test_the_text_and_the_mask_are_those_of_transformers(project, published, name):
    template = (FOLDER / f"{name}.jinja").read_text()
    theirs = rendered(template)
    assert {"single turn", "several turns"} <= theirs.keys()
    if "tools" in theirs and "Zürich" not in theirs["tools"][0].split("Is it late?")[1]:
        del theirs["tools"]  # it prints no call, which is an error here
    markers = sorted({one for text, _ in theirs.values() for one in MARKER.findall(text)})
    model = save_chat_model(published("smollm2"), project.path / "model", template, markers)
    untagged = re.sub(
        r"(\{%-?\s*)(end)?generation",
        lambda tag: tag[1] + ("endif" if tag[2] else "if 1"),
        template,
    )

    for source in {template, untagged}:
        write_chats(project, model, [CHATS[kind] for kind in theirs], source)
        examples, log = preview(project, {"model.context": 8192})
        for example, (text, spans) in zip(examples, theirs.values(), strict=True):
            print(example["text"], example["trained"], [text[a:b] for a, b in spans], sep="\n")
            ours = example["text"]
            if "no token that closes a turn" in log:
                ours = ours.removesuffix("</s>")
            assert ours == text[: len(ours)]
            assert re.fullmatch(r"(\s|</s>)*", text[len(ours) :])
            assert not any(word in "".join(example["trained"]) for word in ("?", "Zero", "brief"))
            if spans:
                assert_same_mask(text, spans_in(example), spans)

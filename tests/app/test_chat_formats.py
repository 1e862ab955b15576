"""Fine-tuning data in its usual layouts: what is trained, and what is said of the rest."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chats import CHATML, WITH_TOOLS, answers, chat, chatml, preview, turn, write_chats
from support import read_shards, summary
from transformers import AutoTokenizer

SYSTEM = {"role": "system", "content": "Be brief."}
QUESTION, ANSWER = "Which platform?\nThe 9:05.", "Four."
CHAT = [SYSTEM, *chat("Hello.", "Hi.", QUESTION, ANSWER)]
TEXT = "".join(turn(message["role"], message["content"]) for message in CHAT).rstrip()
SCHEMA = {"name": "delay", "parameters": {"type": "object", "required": ["train"]}}
CALL = {"name": "delay", "arguments": {"train": "Zürich", "at": 9}}
TOOL_CHAT = [
    {"role": "user", "content": "Is it late?"},
    {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "function": CALL}]},
    {"role": "tool", "content": "0"},
    {"role": "assistant", "content": "No."},
]
TOOLS = [{"type": "function", "function": SCHEMA}]


def share_gpt(messages, user="human", assistant="gpt"):
    names = {"user": user, "assistant": assistant, "system": "system"}
    return [{"from": names[one["role"]], "value": one["content"]} for one in messages]


def in_parts(message):
    halves = [message["content"][:2], message["content"][2:]]
    return message | {"content": [{"type": "text", "text": half} for half in halves]}


LAYOUTS = {
    "messages": ({"messages": CHAT}, 'chats in "messages"'),
    "ShareGPT": ({"conversations": share_gpt(CHAT)}, "ShareGPT"),
    "ShareGPT with system": (
        {"conversations": share_gpt(CHAT[1:]), "system": "Be brief.", "tools": ""},
        "ShareGPT",
    ),
    "other aliases": ({"conversations": share_gpt(CHAT, "USER", "Model")}, "ShareGPT"),
    "mixed roles": (
        {"messages": [SYSTEM, CHAT[1] | {"role": "Human"}, CHAT[2] | {"role": "gpt"}, *CHAT[3:]]},
        '"messages"',
    ),
    "parts": ({"messages": [in_parts(message) for message in CHAT]}, '"messages"'),
    "Alpaca": (
        {
            "system": "Be brief.",
            "history": [["Hello.", "Hi."]],
            "instruction": "Which platform?",
            "input": "The 9:05.",
            "output": ANSWER,
        },
        "Alpaca",
    ),
}


def write_table(project, file, records):
    if file.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(records), project.path / file)
    elif file.endswith(".csv"):
        cells = [
            {k: v if isinstance(v, str) else json.dumps(v) for k, v in r.items()} for r in records
        ]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(cells[0]))
        writer.writeheader()
        writer.writerows(cells)
        project.write(file, text.getvalue())
    else:
        project.write(file, json.dumps(records, indent=1))


@pytest.mark.parametrize("file", ["a.json", "a.csv", "a.parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_usual_layout_needs_no_setting(project, chat_model, layout, file):
    record, name = LAYOUTS[layout]
    write_table(project, file, [record | {"id": 7}])
    write_chats(project, chat_model, None, file=file)
    [example], log = preview(project)
    assert (example["text"], example["trained"]) == (TEXT, answers("Hi.", ANSWER))
    assert name in log
    assert "these fields are not used: id\n" in log
    assert "warning" not in log


def test_alpaca_records_may_lack_their_input(project, chat_model):
    record = {"instruction": "Go.", "output": "No."}
    write_chats(project, chat_model, [record, record | {"input": ""}, record | {"input": None}])
    expected = (turn("user", "Go.") + turn("assistant", "No.")).rstrip()
    assert [example["text"] for example in preview(project)[0]] == [expected] * 3


def test_of_messages_in_a_prompt_and_a_completion_only_the_latter_are_trained(project, chat_model):
    write_chats(project, chat_model, [{"prompt": CHAT[:-1], "completion": CHAT[-1:]}])
    [example], _ = preview(project)
    assert (example["text"], example["trained"]) == (TEXT, answers(ANSWER))


@pytest.mark.parametrize("fields", [{}, {"prompt": "{prompt}", "response": "{completion}"}])
def test_plain_strings_stay_plain_unless_they_are_asked_to_be_a_chat(project, chat_model, fields):
    write_chats(project, chat_model, [{"prompt": "Sky:", "completion": " blue"}], **fields)
    [example], log = preview(project)
    assert (example["text"], example["trained"]) == ("Sky: blue</s>", [" blue</s>"])
    assert "data.prompt_as_chat" in log
    [example], log = preview(project, {"data.prompt_as_chat": True})
    assert example["text"] == (turn("user", "Sky:") + turn("assistant", " blue")).rstrip()
    assert "data.prompt_as_chat" not in log


def test_a_text_field_and_explicit_settings_win(project, chat_model):
    record = {"messages": CHAT, "other": chat("A", "B"), "body": "Words."}
    write_chats(project, chat_model, [record | {"text": "Plain."}])
    [example], log = preview(project)
    assert example["text"] == "Plain.</s>"
    assert 'holds chats in "messages", but also a field "text"' in log
    write_chats(project, chat_model, [record])
    assert preview(project, {"data.text_field": "body"})[0][0]["text"] == "Words.</s>"
    assert preview(project, {"data.messages_field": "other"})[0][0]["trained"] == answers("B")
    assert 'no field "text"' in project.refused("prepare", "c.toml", "--set=data.text_field=text")


@pytest.mark.parametrize("zero", [{"weight": 0}, {"weight": 0.0}, {"train": False}])
def test_a_weight_of_zero_masks_a_turn(project, chat_model, zero):
    weighted = [*CHAT[:2], CHAT[2] | zero, CHAT[3], CHAT[4] | {"weight": 1}]
    write_chats(project, chat_model, [{"messages": weighted}])
    [example], log = preview(project)
    assert (example["text"], example["trained"]) == (TEXT, answers(ANSWER))
    assert "warning" not in log


def test_other_keys_reach_the_template_or_are_counted(project, chat_model):
    thinking = [CHAT[3], CHAT[4] | {"reasoning_content": "The board says so."}]
    records = [{"messages": CHAT}, {"messages": thinking}, {"messages": thinking}]
    content = "('<think>' ~ m.reasoning_content ~ '</think>' if m.reasoning_content) ~ m.content"
    write_chats(project, chat_model, records, chatml(content))
    examples, log = preview(project)
    assert examples[1]["trained"] == answers("<think>The board says so.</think>Four.")
    assert "warning" not in log

    write_chats(project, chat_model, records)
    for command in (["prepare"], ["prepare"], ["run", "--dry-run"]):  # also from the cache
        log = project.run(*command, "c.toml").stderr
        assert (
            """chats.jsonl:2: the chat template leaves out the assistant's "reasoning_content" """
            "(2 examples in all)"
        ) in log


def test_a_record_may_bring_variables_for_the_template(project, chat_model):
    record = {"messages": CHAT, "chat_template_kwargs": {"mood": "calm"}}
    write_chats(project, chat_model, [record], chatml(before="{{ mood }}"))
    assert preview(project)[0][0]["text"] == "calm" + TEXT


def test_what_a_variable_adds_to_the_header_is_not_trained(project, chat_model):
    opening = "('<think></think>' if brief and m.role == 'assistant' else '')"
    template = (
        chatml(opening + " ~ m.content")
        + "{{ '<think></think>' if brief and add_generation_prompt }}"
    )
    record = {"messages": CHAT, "chat_template_kwargs": {"brief": True}}
    write_chats(project, chat_model, [record], template)
    assert preview(project)[0][0]["trained"] == answers("Hi.", ANSWER)


def test_an_empty_cell_is_no_response_and_an_empty_string_gets_a_warning(project, chat_model):
    project.write("a.csv", "q,a\nGo?,No.\nStay?,\n")
    write_chats(project, chat_model, None, file="a.csv", prompt="{q}", response="{a}")
    assert 'a.csv:3: the response "a" is empty' in project.refused("preview", "c.toml")
    write_chats(project, chat_model, [{"instruction": "Stay?", "output": ""}])
    assert "chats.jsonl:1: a response is empty" in preview(project)[1]


def test_a_string_in_json_stays_text_even_if_it_looks_like_messages(project, chat_model):
    write_chats(project, chat_model, [{"prompt": "As JSON:", "completion": json.dumps(CHAT)}])
    assert preview(project)[0][0]["trained"] == [json.dumps(CHAT) + "</s>"]


def test_text_that_the_template_cuts_is_not_counted_as_scored(project, chat_model):
    records = [{"messages": chat("Which?", "<think>The board has a four.</think>Four.")}]
    write_chats(project, chat_model, records, chatml("m.content.split('</think>')[-1]"))
    result = project.run("prepare", "c.toml", "--json")
    assert json.loads(result.stdout)["validation"]["bytes"] == len("Four.")
    assert "chats.jsonl:1: the chat template drops a part" in result.stderr


TOOL_RECORDS = {
    "transformers": {"messages": TOOL_CHAT, "tools": TOOLS},
    "functions": {
        "messages": [
            TOOL_CHAT[0],
            {"role": "assistant", "function_call": CALL},
            {"role": "function", "content": "0"},
            TOOL_CHAT[3],
        ],
        "functions": [SCHEMA],
    },
    "ShareGPT": {
        "conversations": [
            {"from": "human", "value": "Is it late?"},
            {"from": "function_call", "value": json.dumps(CALL)},
            {"from": "observation", "value": "0"},
            {"from": "gpt", "value": "No."},
        ],
        "tools": json.dumps([SCHEMA]),
    },
}


@pytest.mark.parametrize("form", TOOL_RECORDS)
def test_calls_are_trained_and_their_results_are_not(project, chat_model, form):
    write_chats(project, chat_model, [TOOL_RECORDS[form]], WITH_TOOLS)
    [example], log = preview(project)
    theirs = AutoTokenizer.from_pretrained(chat_model).apply_chat_template(
        TOOL_CHAT, TOOLS, chat_template=WITH_TOOLS
    )
    assert example["ids"] == theirs.input_ids[:-1]
    assert example["trained"] == answers(json.dumps([CALL], ensure_ascii=False), "No.")
    assert "warning" not in log


def test_arguments_as_json_text_are_parsed_for_a_template_that_needs_an_object(project, chat_model):
    call = {"type": "function", "function": CALL | {"arguments": json.dumps(CALL["arguments"])}}
    messages = [TOOL_CHAT[0], TOOL_CHAT[1] | {"tool_calls": [call]}]
    content = "m.content or m.tool_calls[0].function.arguments.values() | join(' ')"
    write_chats(project, chat_model, [{"messages": messages}], chatml(f"({content})"))
    assert preview(project)[0][0]["trained"] == answers("Zürich 9")


def test_a_template_that_prints_only_the_first_call_is_refused(project, chat_model):
    twice = TOOL_CHAT[1] | {"tool_calls": TOOL_CHAT[1]["tool_calls"] * 2}
    template = chatml("(m.content or m.tool_calls[0].function | tojson)")
    write_chats(project, chat_model, [{"messages": [TOOL_CHAT[0], twice]}], template)
    assert "not all of a message's tool calls" in project.refused("preview", "c.toml")


def test_calls_in_parquet_do_not_get_each_others_arguments(project, chat_model):
    calls = [{"name": "f", "arguments": {"a": "1"}}, {"name": "g", "arguments": {"b": 2}}]
    records = [{"messages": [TOOL_CHAT[0], TOOL_CHAT[1] | {"tool_calls": [one]}]} for one in calls]
    write_table(project, "a.parquet", records)
    write_chats(project, chat_model, None, WITH_TOOLS, file="a.parquet")
    trained = [example["trained"] for example in preview(project)[0]]
    assert trained == [answers(json.dumps([call])) for call in calls]


def test_a_template_may_insist_on_tools(project, chat_model):
    template = "{% for tool in tools %}{% endfor %}" + WITH_TOOLS
    write_chats(project, chat_model, [TOOL_RECORDS["transformers"]], template)
    [example], log = preview(project)
    assert example["trained"][1:] == answers("No.")
    assert "warning" not in log


def test_a_template_without_tools_loses_none_silently(project, chat_model):
    write_chats(project, chat_model, [{"messages": CHAT, "tools": TOOLS}])
    assert (
        'chats.jsonl:1: the chat template leaves out the record\'s "tools"' in preview(project)[1]
    )
    write_chats(project, chat_model, [{"messages": TOOL_CHAT}])
    assert "prints no tool calls" in project.refused("preview", "c.toml")


def test_a_chat_may_start_with_the_assistant(project, chat_model):
    write_chats(project, chat_model, [{"messages": CHAT[2:]}])
    [example], _ = preview(project)
    assert example["text"] == TEXT[TEXT.index("<|im_start|>assistant") :]
    assert example["trained"] == answers("Hi.", ANSWER)


def test_a_template_may_end_the_whole_chat_with_eos(project, chat_model):
    ending = "{{ '<|im_start|>assistant\\n' if add_generation_prompt else eos_token }}"
    write_chats(project, chat_model, [{"messages": CHAT}], chatml(after=ending))
    assert preview(project)[0][0]["trained"] == answers("Hi.", ANSWER)


def test_a_response_that_looks_like_markup_or_like_the_prompt_is_still_found(project, chat_model):
    contents = [
        "assistant\nYes",
        "assistant",
        "<|im_end|>",
        "a<|im_end|>\n<|im_start|>user\nb",
        "",
        "",
    ]
    write_chats(project, chat_model, [{"messages": chat(*contents)}])
    assert preview(project)[0][0]["trained"] == answers(*contents[1::2])


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [CHAT[1] | {"role": "narrator"}, CHAT[2]]}, 'the role "narrator"'),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}, CHAT[2]]}, '"image"'),
        ({"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, '"input_audio"'),
        ({"messages": CHAT, "images": ["a.png"]}, '"images"'),
        ({"messages": [CHAT[1], CHAT[2] | {"weight": 0.5}]}, "the weight 0.5"),
        ({"messages": [CHAT[1], CHAT[2] | {"weight": 0}]}, "nothing to learn"),
        ({"messages": [CHAT[1], CHAT[2] | {"content": None}]}, 'has no "content"'),
        ({"messages": CHAT[:2]}, "must be the assistant's"),
        ({"messages": CHAT, "tools": "[{"}, 'the field "tools"'),
        ({"instruction": None, "output": "No."}, '"instruction" is null'),
        ({"instruction": "Go.", "output": None}, '"output" is null'),
        ({"messages": CHAT, "label": False}, '"label" is false'),
        ({"messages": CHAT[:2], "chosen": CHAT[2], "rejected": CHAT[4]}, "a preference pair"),
        ({"question": "Go?"}, "the first records are examples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named_and_can_be_skipped(project, chat_model, record, message):
    write_chats(project, chat_model, [{"messages": CHAT}, record])
    error = project.json("prepare", "c.toml", code=2)["error"]
    assert message in error
    assert "chats.jsonl:2: " in error
    assert 'data.bad_records = "skip"' in error
    skipping = project.json("prepare", "c.toml", "--set=data.bad_records=skip")
    assert (skipping["train"]["documents"], skipping["skipped"]["bad_records"]) == (1, 2)


@pytest.mark.parametrize(
    ("messages", "template"),
    [(CHAT[:2], CHATML), (TOOL_CHAT, CHATML), (CHAT, "{{ raise_exception('never') }}")],
)
def test_skipping_is_not_advised_where_it_leaves_nothing(project, chat_model, messages, template):
    write_chats(project, chat_model, [{"messages": messages}] * 3, template)
    for command in ("prepare", "preview"):
        assert "bad_records" not in project.json(command, "c.toml", code=2)["error"]
    project.run("prepare", "c.toml", "--set=data.bad_records=skip", code=2)


def test_a_prompts_field_may_be_missing_from_some_records_but_not_from_all(project, chat_model):
    records = [{"task": "Go.", "output": "No."}, {"task": "Add", "input": " 1", "output": "2"}]
    write_chats(project, chat_model, records, prompt="{task}{input}:", response="{output}")
    assert [one["text"] for one in preview(project)[0]] == ["Go.:No.</s>", "Add 1:2</s>"]
    error = project.json("prepare", "c.toml", "--set=data.prompt={task}{inptu}", code=2)["error"]
    assert 'no field "inptu"' in error


def test_bos_and_eos_that_the_data_has_are_not_added_again(project, published):
    plain = {"prompt": "Which?\n", "completion": "Four."}
    marked = {"prompt": "<s>Which?\n", "completion": "Four.<|eot|>"}
    write_chats(project, published("llama3"), [plain, marked])
    texts = [example["text"] for example in preview(project)[0]]
    assert texts == ["<s>Which?\nFour.</s>", "<s>Which?\nFour.<|eot|>"]


MESSAGE_COLUMNS = {
    "JSON": lambda rows: pa.array(map(json.dumps, rows), pa.json_()),
    "list of JSON": lambda rows: pa.ListArray.from_arrays(
        [0, len(rows[0])], pa.array(map(json.dumps, rows[0]), pa.json_())
    ),
    "maps": lambda rows: pa.array(rows, pa.list_(pa.map_(pa.string(), pa.string()))),
    "list view": lambda rows: pa.array(rows, pa.list_view(pa.array(rows).type.value_type)),
    "structs": pa.array,
}


@pytest.mark.parametrize("column", MESSAGE_COLUMNS)
def test_parquet_columns_give_what_json_lines_give(project, chat_model, column):
    messages = [CHAT[3] | {"name": "Zoë"}, CHAT[4]]
    template = chatml("(m.name ~ ': ' if m.name is defined) ~ m.content")
    write_chats(project, chat_model, [{"messages": messages}], template)
    expected = read_shards(project.json("prepare", "c.toml")["train"]["folder"])
    table = pa.table({"messages": MESSAGE_COLUMNS[column]([messages])})
    pq.write_table(table, project.path / "a.parquet")
    write_chats(project, chat_model, None, template, file="a.parquet")
    assert read_shards(project.json("prepare", "c.toml")["train"]["folder"]) == expected


def test_what_datasets_writes_for_messages_with_differing_keys_is_read(project, chat_model):
    from datasets import load_dataset

    write_chats(project, chat_model, [TOOL_RECORDS["transformers"]], WITH_TOOLS)
    expected = preview(project)[0][0]["ids"]
    files = {"data_files": str(project.path / "chats.jsonl"), "cache_dir": project.path / "cache"}
    load_dataset("json", **files)["train"].to_parquet(project.path / "a.parquet")
    write_chats(project, chat_model, None, WITH_TOOLS, file="a.parquet")
    assert preview(project)[0][0]["ids"] == expected


def test_a_run_on_a_recognized_layout_goes_on_from_its_own_folder(project, chat_model):
    write_chats(project, chat_model, [LAYOUTS["ShareGPT"][0]] * 4)
    project.run("run", "c.toml", "--steps=4", "--set=train.pause_at=0.5", code=75)
    project.run("run", "runs/c")
    assert summary(project.path / "runs/c")["status"] == "finished"
    assert set(project.json("run", "runs/c", "--dry-run")["stages"].values()) == {"up to date"}

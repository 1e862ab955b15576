"""The tokens around turns: stopping at them, adding them, and reading them from old folders."""

import json
import shutil

import pytest
import torch
from chats import CHATML, MARKERS, chat, preview, write_chats
from published import edit_json, load
from support import sets
from transformers import AutoTokenizer

WORDS = ["value", "class", "name", "list"]
RECORDS = [{"messages": chat("Hello", "Hi", word, f"A {word}")} for word in WORDS] + [
    {"messages": chat(word, f"A {word}")} for word in WORDS
]
TRAIN = ["run", "c.toml", "--steps=150", "--lr=1e-2", "--checkpoint-frequency=999"]
ADD = sets({"tokenizer.add_special_tokens": MARKERS})


def assert_answers_and_stops(project):
    ours = project.json("generate", "runs/c", "--chat", "--prompt=class", "--temperature=0")
    assert (ours["text"], ours["stop"]) == ("A class", "end_of_text")
    project.run("export", "runs/c", "--out=merged")
    tokenizer = AutoTokenizer.from_pretrained(project.path / "merged")
    prompt = tokenizer.apply_chat_template(
        chat("class"), add_generation_prompt=True, return_tensors="pt"
    )
    theirs = load(project.path / "merged").generate(**prompt, max_new_tokens=30)[0]
    assert tokenizer.decode(theirs[prompt.input_ids.shape[1] :]) == "A class<|im_end|>"


def test_the_token_that_closes_a_turn_stops_the_saved_model(project, chat_model):
    write_chats(project, chat_model, RECORDS)
    project.run(*TRAIN)
    assert_answers_and_stops(project)
    stops = json.loads((project.path / "runs/c/model/generation_config.json").read_text())
    names = AutoTokenizer.from_pretrained(chat_model).convert_ids_to_tokens(stops["eos_token_id"])
    assert {"</s>", "<|im_end|>"} <= set(names)


@pytest.mark.parametrize("rank", [0, 8])
@pytest.mark.parametrize("kind", ["gpt2", "llama3"])
def test_markers_that_the_tokenizer_lacks_can_be_added(project, published, kind, rank):
    write_chats(project, published(kind), RECORDS, CHATML)
    assert f"tokenizer.add_special_tokens = {json.dumps(MARKERS)}" in preview(project)[1]
    log = project.run(*TRAIN, *ADD, f"--set=lora.rank={rank}").stderr
    assert "add_special_tokens" not in log
    assert_answers_and_stops(project)


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("kind", ["gpt2", "llama2"])
@pytest.mark.parametrize("count", [2, 9])  # the embedding has five rows to spare
def test_new_rows_start_from_the_mean_of_the_old_ones(project, published, kind, count, rank):
    write_chats(project, published(kind), RECORDS, CHATML)
    names = [*MARKERS, *(f"<|{number}|>" for number in range(count - 2))]
    settings = {"tokenizer.add_special_tokens": ["</s>", *names], "lora.rank": rank}
    project.run("run", "c.toml", "--steps=1", "--lr=0", *sets(settings))
    project.run("export", "runs/c", "--out=merged", "--dtype=fp32")

    known = len(AutoTokenizer.from_pretrained(published(kind)))
    tokenizer = AutoTokenizer.from_pretrained(project.path / "merged")
    assert tokenizer.convert_tokens_to_ids(names) == list(range(known, known + count))
    old, new = load(published(kind)), load(project.path / "merged")
    for matrix in ("get_input_embeddings", "get_output_embeddings"):
        before, after = getattr(old, matrix)().weight, getattr(new, matrix)().weight
        assert len(after) == known + max(5, count)
        assert torch.equal(after[:known], before[:known])
        mean = before[:known].mean(0).expand(count, -1)
        torch.testing.assert_close(after[known : known + count], mean, atol=1e-4, rtol=0)


def test_peft_loads_an_adapter_with_a_larger_vocabulary(project, published):
    from peft import AutoPeftModelForCausalLM

    write_chats(project, published("llama3"), RECORDS, CHATML)
    names = [*MARKERS, *(f"<|{number}|>" for number in range(9))]
    settings = {"tokenizer.add_special_tokens": names, "lora.rank": 4}
    project.run("run", "c.toml", "--steps=5", *sets(settings))
    project.run("export", "runs/c", "--out=merged", "--dtype=fp32")
    tokens = torch.tensor([preview(project, settings)[0][0]["ids"]])
    theirs = AutoPeftModelForCausalLM.from_pretrained(
        project.path / "runs/c/model", dtype=torch.float32
    )
    expected = load(project.path / "merged")(tokens).logits
    torch.testing.assert_close(theirs(tokens).logits, expected, atol=1e-4, rtol=1e-4)


def test_a_new_model_gets_added_tokens_too(project):
    project.write("chats.jsonl", "\n".join(map(json.dumps, RECORDS * 9)))
    project.write("chat.jinja", CHATML)
    settings = {
        "data.train": "chats.jsonl",
        "data.chat_template": "chat.jinja",
        "model.context": 64,
    }
    project.run("run", "a.toml", "--steps=2", *ADD, *sets(settings | {"tokenizer.vocab_size": 280}))
    text = "a<|im_end|> b"
    ours = json.loads(project.run("tokenize", "runs/a", stdin=text.encode()).stdout)
    assert ours == AutoTokenizer.from_pretrained(project.run_dir / "model").encode(text)
    assert 281 in ours


@pytest.mark.parametrize("lists_its_tokens", [False, True])
def test_special_tokens_map_wins_in_old_folders(project, published, lists_its_tokens):
    folder = shutil.copytree(published("smollm2"), project.path / "old")
    project.write("old/special_tokens_map.json", json.dumps({"eos_token": {"content": "<|eot|>"}}))
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    listed = {"added_tokens_decoder": {one.pop("id"): one for one in added}}
    edit_json(
        folder / "tokenizer_config.json", lambda s: s.update(listed if lists_its_tokens else {})
    )
    write_chats(project, folder, [{"prompt": "a", "completion": "b"}])
    eos = AutoTokenizer.from_pretrained(folder).eos_token
    assert eos == ("</s>" if lists_its_tokens else "<|eot|>")
    assert preview(project)[0][0]["trained"] == ["b" + eos]


@pytest.mark.parametrize("prefix", [None, False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {"tokenizer_class": "GPT2Tokenizer"}),
        ("gpt2", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("llama2", {"tokenizer_class": "LlamaTokenizer"}),
        ("llama2", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
        ("llama2-metaspace", {"tokenizer_class": "LlamaTokenizerFast", "legacy": True}),
        ("llama2-metaspace", {"tokenizer_class": "LlamaTokenizer", "legacy": False}),
        ("llama2", {"tokenizer_class": "PreTrainedTokenizerFast", "legacy": False}),
    ],
    ids=str,
)
def test_add_prefix_space_and_legacy_act_as_in_transformers(
    project, published, kind, options, prefix
):
    folder = shutil.copytree(published(kind), project.path / "model")
    options = options | ({} if prefix is None else {"add_prefix_space": prefix})
    edit_json(folder / "tokenizer_config.json", lambda settings: settings.update(options))
    theirs = AutoTokenizer.from_pretrained(folder)
    for text in ("the value</s>of a name", " the value</s> of"):
        ours = json.loads(project.run("tokenize", folder, stdin=text.encode()).stdout)
        assert ours == theirs.encode(text, add_special_tokens=False)

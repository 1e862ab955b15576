"""generate --prompts, chat and bench --generate, with transformers as the judge."""

import json
import os
import pty
import subprocess

import pytest
import torch
from chats import chat, save_chat_model
from families import FAMILIES
from published import edit_json, load
from scoring import write_lines
from support import PROSE, ROOT, TRAINYARD, strict_json
from transformers import AutoTokenizer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
GREEDY = ["--temperature=0", "--max-tokens=12"]
WORDS = PROSE[:3000].split()


def generate(project, model, prompts, *options):
    path = write_lines(project, "p.jsonl", [{"prompt": prompt} for prompt in prompts])
    output = project.run("generate", model, f"--prompts={path}", *options).stdout
    results = [strict_json(line) for line in output.removesuffix("\n").split("\n")]
    assert [result["prompt"] for result in results] == prompts
    return results


def assert_greedy(model, prompt, new, choices):
    """Prefix by prefix, since LongRoPE's angles depend on the length."""
    for at, token in enumerate(new):
        assert token == model(torch.tensor([prompt + new[:at]])).logits[0, -1, :choices].argmax()


@pytest.mark.parametrize("name", [*FAMILIES, "gpt2"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_mixed_batch_gives_each_prompt_its_greedy_text(project, folder_of, name, device):
    from sentencepiece import SentencePieceProcessor

    folder = folder_of(name)
    # They lie on both sides of the windows and of LongRoPE's original context. Some share a start.
    start = " ".join(WORDS[40:52])
    prompts = ["A", start + " x", start + " of the", start, "The value", " ".join(WORDS[:9]), start]
    results = generate(project, folder, prompts, *GREEDY, f"--device={device}")
    encode = SentencePieceProcessor(model_file=str(folder / "tokenizer.model")).encode
    assert len(encode(start)) > 20
    assert sum(len(result["tokens"]) for result in results) > 60
    model = load(folder)
    for prompt, result in zip(prompts, results, strict=True):
        assert_greedy(model, encode(prompt), result["tokens"], 500)


@pytest.mark.parametrize("device", DEVICES)
def test_slots_are_refilled_and_neighbours_change_nothing(project, finished, device):
    model = finished.run_dir
    # More than one batch, with outputs that end early and others that pass the context of 32.
    prompts = [" ".join(WORDS[at : at + 1 + at % 9]) for at in range(300)]
    options = ["--max-tokens=40", "--stop=.", "--temperature=1", f"--device={device}"]
    results = generate(project, model, prompts, *options)
    assert {"stop_string", "max_tokens"} <= {result["stop"] for result in results}
    others = [prompt if at % 7 == 0 else "x" for at, prompt in enumerate(prompts)]
    assert generate(project, model, others, *options)[::7] == results[::7]
    assert project.json("generate", model, f"--prompt={prompts[0]}", *options) == results[0]
    assert len({result["text"] for result in generate(project, model, ["x"] * 9, *options)}) > 5


@pytest.mark.parametrize("device", DEVICES)
def test_frequencies_match_the_probabilities(project, published, device):
    from scipy import stats
    from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

    folder = published("smollm2")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    logits = load(folder)(torch.tensor([tokenizer.encode("The")])).logits[:, -1].detach()
    for warp in (TemperatureLogitsWarper(0.7), TopKLogitsWarper(12), TopPLogitsWarper(0.8)):
        logits = warp(None, logits)
    expected = logits[0].double().softmax(0)
    options = ["--temperature=0.7", "--top-k=12", "--top-p=0.8", f"--device={device}"]
    results = generate(project, folder, ["The"] * 3000, "--max-tokens=1", *options)
    drawn = torch.tensor([result["tokens"][0] for result in results])
    counts = drawn.bincount(minlength=len(expected))
    kept = expected > 0
    assert 2 < kept.sum() < 12
    assert counts[~kept].sum() == 0
    assert stats.chisquare(counts[kept], 3000 * expected[kept]).pvalue > 1e-3


def test_a_stop_string_across_tokens_is_never_printed(finished):
    command = ["generate", "runs/a", "--prompt=The", "--max-tokens=60", "--temperature=1.5"]
    text = finished.json(*command)["text"]
    stop, false_start = text[30:42], text[10:16] + "\a"
    command += [f"--stop={false_start}", f"--stop={stop}"]
    assert finished.run(*command).stdout == f"The{text[: text.index(stop)]}\n"
    assert finished.json(*command)["stop"] == "stop_string"
    assert finished.run(*command[:5], f"--stop={text[-3:]}\a").stdout == f"The{text}\n"


def test_prompts_in_each_form(project, chat_model):
    def texts(name, content, *options):
        project.write(name, content)
        command = ["generate", chat_model, f"--prompts={name}", *GREEDY, *options]
        return [result["text"] for result in project.json(*command)["results"]]

    expected = texts("p.jsonl", '{"prompt": "Q: é, b"}\n{"prompt": "Q: 7"}')
    assert expected[0] != expected[1]
    assert texts("p.txt", "\ufeffQ: é, b\r\n\r\nQ: 7\r\n") == expected
    assert texts("p.csv", 'id,Prompt\n1,"Q: é, b"\n2,Q: 7\n') == expected
    assert texts("p.json", '[{"q": "é, b"}, {"q": 7}]', "--prompt=Q: {q}") == expected

    as_chat = texts("p.txt", "Where?", "--chat", "--system=Be brief.")
    system = [{"role": "system", "content": "Be brief."}]
    for record in [
        {"messages": system + chat("Where?", "Here.")},
        {"prompt": system + chat("Where?")},
        {"system": "Be brief.", "conversations": [{"from": "human", "value": "Where?"}]},
    ]:
        assert texts("p.jsonl", json.dumps(record)) == as_chat
    record = json.dumps({"system": "Be brief.", "prompt": "Where?"})
    assert texts("p.jsonl", record, "--chat", "--system=Be slow.") == as_chat
    assert texts("p.txt", "Where?", "--chat") != as_chat


def test_input_that_the_model_does_not_see_is_pointed_out(finished):
    command = ["generate", "runs/a", "--max-tokens=1"]
    assert "only the last 32 tokens" in finished.run(*command, f"--prompt={'a b ' * 40}").stderr
    assert "warning" not in finished.run(*command, "--prompt=a b").stderr
    assert "warning" not in finished.run(*command).stderr
    reading, writing = os.pipe()
    os.write(writing, b"a b")
    piped = subprocess.run(
        [TRAINYARD, *command], cwd=finished.path, stdin=reading, capture_output=True, check=True
    )
    os.close(reading)
    os.close(writing)
    assert b"only --chat reads a pipe" in piped.stderr
    assert "not a regular file" in finished.refused(*command, "--prompts=/dev/stdin", stdin=b"a b")


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("p.jsonl", '{"prompt": "a"}\n{"question": "b"}', [], "p.jsonl:2"),
        ("p.jsonl", '{"prompt": "a"}\n{"prompt": null}', [], "p.jsonl:2"),
        ("p.jsonl", '{"q": "a"}', ["--prompt=Q:"], "needs a {field}"),
        ("p.jsonl", '{"messages": [{"role": "user", "content": "a"}]}', [], "no chat template"),
        ("p.txt", '{"prompt": "a"}', [], "ends in .jsonl"),
        ("p.txt", "\n", [], "holds no prompts"),
    ],
)
def test_bad_prompts_are_refused_before_any_output(copy, name, content, options, message):
    copy.write(name, content)
    assert message in copy.refused("generate", "runs/a", f"--prompts={name}", *options)


@pytest.mark.parametrize("device", DEVICES)
def test_chat_keeps_the_conversation(project, chat_model, device):
    command = ["chat", chat_model, *GREEDY, "--system=Be brief.", f"--device={device}"]
    typed = b"Forget this.\n/clear\n\xef\xbb\xbfWhere?\r\n\nAnd\\\nwhen?\nWhy?\n/exit\nUnread"
    messages = project.json(*command, stdin=typed)["messages"]
    assert [m["content"] for m in messages[1::2]] == ["Where?", "And\nwhen?", "Why?"]
    tokenizer, model = AutoTokenizer.from_pretrained(chat_model), load(chat_model)
    for end in (2, 4, 6):
        prompt = tokenizer.apply_chat_template(
            messages[:end], add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**prompt, do_sample=False, max_new_tokens=12)
        expected = tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :])
        assert messages[end] == {"role": "assistant", "content": expected}


def test_chat_answers_on_a_terminal_before_the_input_ends(project, chat_model):
    expected = project.run("chat", chat_model, *GREEDY, stdin=b"Where?").stdout
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [TRAINYARD, "chat", chat_model, *GREEDY], stdin=theirs, stdout=subprocess.PIPE
    ) as process:
        os.write(ours, b"Where?\n")
        assert process.stdout.read(len(expected.encode())).decode() == expected
        os.write(ours, b"\x04")
    assert process.returncode == 0


def test_a_long_chat_forgets_its_oldest_turns(project, published, chat_model):
    short = save_chat_model(published("smollm2"), project.path / "short")
    edit_json(short / "config.json", lambda fields: fields.update(max_position_embeddings=96))
    result = project.run("chat", short, *GREEDY, "--json", stdin=b"Where is the train?\n" * 6)
    assert result.stderr.count("no longer sees the oldest turns") == 1
    assert len(json.loads(result.stdout)["messages"]) == 12
    assert "no chat template" in project.refused("chat", published("gpt2"))
    assert "oldest" not in project.run("chat", chat_model, *GREEDY, stdin=b"Where?\n" * 6).stderr


def test_bench_times_generation(project, published):
    command = ["bench", ROOT / "configs/bench/cpu-1m.toml", "--generate", "--device=cpu"]
    sizes = ["--sequences=3", "--prompt-tokens=5", "--new-tokens=4"]
    for model in ([], [f"--set=model.pretrained={published('llama3')}"]):
        result = project.json(*command, *sizes, *model)
        assert result["batch_size"] == 3
        assert result["tokens_per_s"] == pytest.approx(12 / result["seconds"])
    assert "the model's context is" in project.refused(*command, "--new-tokens=9999")

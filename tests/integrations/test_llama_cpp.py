"""llama.cpp gives our tokens and our text from our GGUF files."""

import contextlib
import json
import re
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
import requests
import torch
from chats import chat
from daemons import eventually, running
from family_tokenizers import MULTILINGUAL
from gguf_models import MODELS, save_gguf_model
from jobs import free_port
from published import load, load_adapter
from support import PROSE, sets
from transformers import AutoModelForCausalLM, AutoTokenizer

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = unicodedata.normalize("NFC", MULTILINGUAL) + PROSE[:3000]
PROMPT = "Ça coûte 12 € in Zürich. The story of that city is a long one, and it begins as follows:"
IN_FP32 = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]


@contextlib.contextmanager
def serving(project, model):
    """Exports the model, and gives a function that posts to llama-server."""
    project.run("export", model, "--out=m.gguf", "--dtype=fp32")
    port = free_port()
    url = f"http://127.0.0.1:{port}/"

    def is_ready():
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(url + "health").ok

    def post(path, **fields):
        response = requests.post(url + path, json=fields)
        assert response.ok, response.text
        return response.json()

    options = ["--port", port, "--ctx-size", 256, "--parallel", 1, "--threads", 1, "--offline"]
    with running(project.path, "llama-server", "-m", project.path / "m.gguf", *options, *IN_FP32):
        eventually(is_ready, seconds=60)
        yield post


def our_ids(project, model, text):
    return project.json("tokenize", model, stdin=text.encode())


@pytest.fixture(scope="module")
def greedy_program(tmp_path_factory):
    prefix = Path(shutil.which("llama-server")).parents[1]
    program = tmp_path_factory.mktemp("judge") / "llama_greedy"
    command = ["g++", Path(__file__).with_name("llama_greedy.cpp"), "-o", program]
    command += [f"-I{prefix}/include", f"-L{prefix}/lib", "-lllama", "-lggml"]
    linker = f"-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{prefix}/lib"
    subprocess.run([*command, linker], check=True)
    return program


def assert_same_outputs(project, model, post, program):
    """Greedy tokens, and logits too, since a random model soon repeats one token."""
    prompt = post("tokenize", content=PROMPT, add_special=True)["tokens"]
    command = [program, project.path / "m.gguf", "32", *map(str, prompt)]
    logits, *tokens = subprocess.check_output(command, text=True).splitlines()
    flags = [f"--prompt={PROMPT}", "--temperature=0", "--max-tokens=32"]
    assert list(map(int, tokens)) == project.json("generate", model, *flags)["tokens"]
    is_adapter = (model / "adapter_config.json").exists()
    judge = (
        load_adapter(model, AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype=torch.float32))
        if is_adapter
        else load(model)
    )
    expected = judge(torch.tensor([prompt])).logits[0, -1]
    error = (torch.tensor(list(map(float, logits.split()))) - expected).abs().max()
    print(f"logits within {error / expected.abs().max():.1e}")
    # llama.cpp looks GELU up in a table of fp16 values.
    has_gelu = judge.config.model_type in ("gpt2", "gemma3_text")
    assert error < (1e-3 if has_gelu else 1e-4) * expected.abs().max()


@pytest.mark.parametrize("name", MODELS)
def test_each_family(project, greedy_program, name):
    model = save_gguf_model(name, project.path / "model")
    text = TEXT
    if name in ("mistral-nemo", "phi4-mini"):  # without what their export warns of
        is_plain = [c.isascii() or unicodedata.category(c) not in ("Mn", "Mc", "Lu") for c in text]
        text = "".join(c for c, plain in zip(text, is_plain, strict=True) if plain)
    with serving(project, model) as post:
        assert post("tokenize", content=text)["tokens"] == our_ids(project, model, text)
        assert_same_outputs(project, model, post, greedy_program)


@pytest.mark.parametrize("added", [[], ["<|turn|>"]])
def test_a_model_of_our_own(project, greedy_program, added):
    settings = {"model.context": 256, "tokenizer.add_special_tokens": added}
    project.run("train", "a.toml", *sets(settings))
    with serving(project, "runs/a") as post:
        for text in (TEXT, " " + TEXT, "a<unk>" + "".join(added) + "b"):
            found = post("tokenize", content=text, add_special=True)["tokens"]
            assert found == our_ids(project, "runs/a", text)
        assert_same_outputs(project, project.run_dir / "model", post, greedy_program)


def perplexity(project, dtype):
    project.run("export", "runs/c", f"--out={dtype}.gguf", f"--dtype={dtype}")
    command = ["llama-perplexity", "-m", f"{dtype}.gguf", "-f", "corpus/prose.txt", "-c", "512"]
    result = subprocess.run(command, cwd=project.path, capture_output=True, check=True)
    return float(re.search(rb"PPL = ([\d.]+)", result.stdout + result.stderr)[1])


def test_a_lora_fine_tune_chats_and_stops(project, greedy_program):
    sums = [chat(f"Add {a} and {b}.", f"Arr, {a + b}!") for a in range(8) for b in range(8)]
    project.write("chats.jsonl", "".join(json.dumps({"messages": m}) + "\n" for m in sums))
    config = f'model.pretrained = "{CHAT_MODEL}"\ndata.train = "chats.jsonl"\nlora.rank = 8'
    project.write("c.toml", config)
    online = {"HF_HUB_OFFLINE": "0"}  # the other tests switch the hub off
    project.run("train", "c.toml", "--batch-size=4", "--lr=1e-3", "--device=cpu", env=online)
    question = "Add 9 and 3."
    ours = project.json("generate", "runs/c", "--chat", f"--prompt={question}", "--temperature=0")
    assert ours["text"].startswith("Arr, ")
    judge = AutoTokenizer.from_pretrained(project.path / "runs/c/model")
    with serving(project, "runs/c") as post:
        assert post("tokenize", content=TEXT)["tokens"] == our_ids(project, "runs/c", TEXT)
        assert_same_outputs(project, project.path / "runs/c/model", post, greedy_program)
        turns = chat("Grüß dich!", "Arr!", question)
        prompt = post("apply-template", messages=turns)["prompt"]
        expected = judge.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        assert post("tokenize", content=prompt, add_special=True)["tokens"] == expected
        (answer,) = post("v1/chat/completions", messages=chat(question), temperature=0)["choices"]
        assert (answer["message"]["content"], answer["finish_reason"]) == (ours["text"], "stop")
    exact, quantized = perplexity(project, "fp32"), perplexity(project, "q8_0")
    print(f"perplexity {exact} in fp32, and {quantized} in q8_0")
    assert quantized == pytest.approx(exact, rel=0.005)

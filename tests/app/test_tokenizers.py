"""Token ids against the tokenizers library. TRAINYARD_TEST_DATA names a folder of further texts,
and TRAINYARD_TEST_MODELS further model folders, with colons between them."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from published import KINDS, edit_json
from support import PROSE, read_shards, sets, train_sentencepiece
from tokenizers import AddedToken, Tokenizer

AWKWARD = [
    "\tif x:\r\n        return  1 \n\n",
    "  leading and trailing  ",
    "I'LL say it's 12345.678, isn't it? 'd 'Ve",
    "漢字かな交じり文。हिन्दी ½ ٣٤ e\u0301 👩\u200d👩\u200d👧",
    "\u2581mark \u2581\u2581 <unk> <0x41>",
    "a\u180e b\u00a0 c\u0085\u2028 \u3000d\x1c\x01\x7f",
    " " * 3000 + "x" * 3000,
    "",
]


def texts():
    draw = random.Random(1)
    parts = [*"".join(AWKWARD[:6]), *" \n" * 20, "the", "ing", "'s"]
    noise = "".join(draw.choices(parts, k=20_000))
    folder = os.environ.get("TRAINYARD_TEST_DATA")
    files = sorted(Path(folder).iterdir()) if folder else []
    return [*AWKWARD, noise, PROSE[100_000:160_000], *(f.read_bytes().decode() for f in files)]


def assert_same_ids(project, folder, samples):
    theirs = Tokenizer.from_file(str(Path(folder) / "tokenizer.json"))
    for text in samples:
        ids = project.json("tokenize", folder, stdin=text.encode())
        same = ids == theirs.encode(text, add_special_tokens=False).ids
        assert same, repr(text[:60])
    decoded = project.run("tokenize", folder, "--decode", stdin=json.dumps(ids).encode()).stdout
    same = decoded == theirs.decode(ids, skip_special_tokens=False)
    assert same


@pytest.mark.parametrize("kind", KINDS)
def test_published_kinds(project, published, kind):
    markup = "<s>a</s> b <|eot|><|eot|>\n<s <|eot|"
    assert_same_ids(project, published(kind), [markup, *texts()])


def test_further_models(project):
    folders = os.environ.get("TRAINYARD_TEST_MODELS") or pytest.skip("needs TRAINYARD_TEST_MODELS")
    for folder in folders.split(":"):
        assert_same_ids(project, folder, texts())


def test_a_tokenizer_that_we_trained(project):
    project.write("corpus/prose.txt", PROSE[:300_000])
    project.run("train", "a.toml", "--steps=1", "--set=tokenizer.vocab_size=3000")
    assert_same_ids(project, project.run_dir / "model", texts())


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_a_users_sentencepiece_model(project, model_type):
    train_sentencepiece(project.path / "own.model", 1020, model_type=model_type)
    project.run("train", "a.toml", "--steps=1", "--set=tokenizer.path=own.model")
    samples = ["漢字 <unk> ﬁ ½", "<12> <1><19>x", " two  spaces ", PROSE[:3000].replace("\n", " ")]
    assert_same_ids(project, project.run_dir / "model", samples)


@pytest.mark.parametrize("kind", ["gpt2", "llama2"])
def test_added_tokens(project, published, kind):
    folder = shutil.copytree(published(kind), project.path / "model")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(
        [
            AddedToken("[L]", lstrip=True, normalized=False),
            AddedToken("[R]", rstrip=True, normalized=False),
            AddedToken("[R]x", normalized=False),
            AddedToken("two words", normalized=True),
        ]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_same_ids(project, folder, ["a \u00a0[L] b [R]\n c[R]x [R] [L]two words, two words", "a"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_document_gives_the_ids_of_the_whole(project, published, kind):
    text = PROSE[:120_000]
    project.write("corpus/prose.txt", text)
    project.write("valid.txt", "Other text")
    file = published(kind) / "tokenizer.json"
    settings = sets({"tokenizer.path": str(file), "data.validation": "valid.txt"})
    tokens, _ = read_shards(project.json("prepare", "a.toml", *settings)["train"]["folder"])
    theirs = Tokenizer.from_file(str(file))
    assert tokens == [*theirs.encode(text).ids, theirs.token_to_id("</s>")]


def test_old_files_write_merges_as_strings(project, published):
    folder = shutil.copytree(published("gpt2"), project.path / "model")

    def as_strings(file):
        file["model"]["merges"] = [" ".join(merge) for merge in file["model"]["merges"]]
        del file["model"]["type"]

    edit_json(folder / "tokenizer.json", as_strings)
    assert_same_ids(project, folder, [PROSE[:5000]])

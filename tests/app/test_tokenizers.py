"""Token ids against the tokenizers library. TRAINYARD_TEST_DATA names a folder of further texts,
and TRAINYARD_TEST_MODELS further model folders, with colons between them."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from family_tokenizers import DECOMPOSED, FAMILIES, MULTILINGUAL, save_tokenizer
from published import KINDS, edit_json
from support import PROSE, read_shards, sets, train_sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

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

MARKUP = (
    "<s>[INST] a \n[INST]\u00a0b<|end|> \n c<think>\u0301<unused12><unused |||PHONE_NUMBER|||"
    " r\u00e9sum\u00e9 re\u0301sume\u0301"
)
# Marks out of order, singletons, excluded compositions, and Hangul's edge cases.
NFC_CASES = "\u0301a\u0307\u0323\u0301 \u212b\u2126\uf900 \u0958\u0344 =\u0338\0 \uac00\u11a7\u11a8"
# Nearly every place at which these would be cut into pieces changes their tokens.
HARD_TO_CUT = [
    "<i>a</i> </p>" * 25_000,
    "one<|end|> two" * 25_000,
    "".join(DECOMPOSED.split()) * 700,
    "字。\n\n/" * 40_000,
    "7" * 300_000,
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


@pytest.mark.parametrize("family", FAMILIES)
def test_families(project, family):
    folder = save_tokenizer(family, project.path / "model")
    noise = "".join(random.Random(2).choices(MULTILINGUAL + DECOMPOSED + NFC_CASES, k=20_000))
    assert_same_ids(project, folder, [MARKUP, NFC_CASES, noise, *texts(), MULTILINGUAL, DECOMPOSED])


@pytest.mark.parametrize("family", FAMILIES)
def test_shards_hold_a_familys_ids_of_whole_documents(project, family):
    folder = save_tokenizer(family, project.path / "model")
    documents = [(MULTILINGUAL + DECOMPOSED + MARKUP) * 300, *HARD_TO_CUT]
    project.write("train.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in documents))
    project.write("valid.txt", "Other text")
    files = {"tokenizer.path": "model", "data.train": "train.jsonl", "data.validation": "valid.txt"}
    tokens, _ = read_shards(project.json("prepare", "a.toml", *sets(files))["train"]["folder"])
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    eos = theirs.token_to_id("<|end|>")
    same = tokens == [token for one in theirs.encode_batch(documents) for token in [*one.ids, eos]]
    assert same


def assert_transformers_agrees(project, model_type, expected, reader=AutoTokenizer):
    """Of the run's model, as if it had this type, on text with its added tokens."""
    folder = project.run_dir / "model"
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    saved = reader.from_pretrained(folder)
    text = MULTILINGUAL + DECOMPOSED + MARKUP
    assert saved(text).input_ids == expected.encode(text).ids
    ours = project.json("tokenize", folder, stdin=text.encode())
    assert ours == saved(text, add_special_tokens=False).input_ids
    assert len(saved) == expected.get_vocab_size()
    return saved


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_familys_tokenizer_in_transformers(project, family):
    folder = save_tokenizer(family, project.path / "model")
    project.run("train", "a.toml", "--steps=1", "--set=tokenizer.path=model")
    original = Tokenizer.from_file(str(folder / "tokenizer.json"))
    saved = assert_transformers_agrees(project, FAMILIES[family][0], original)
    assert saved.eos_token == "<|end|>"
    before, after = (
        json.loads((model / "generation_config.json").read_text())
        for model in (folder, project.run_dir / "model")
    )
    assert after["bos_token_id"] == before["bos_token_id"]
    assert after["eos_token_id"] == before["eos_token_id"]


def test_a_tokenizer_that_we_trained_under_each_model_type(project):
    project.run("train", "a.toml", "--steps=1")
    exported = Tokenizer.from_file(str(project.run_dir / "model" / "tokenizer.json"))
    for model_type in {model_type for model_type, _ in FAMILIES.values()}:
        # For qwen2, AutoTokenizer puts Qwen's own pipeline around any vocabulary.
        reader = PreTrainedTokenizerFast if model_type == "qwen2" else AutoTokenizer
        assert_transformers_agrees(project, model_type, exported, reader)


def test_added_tokens_that_only_the_settings_list(project):
    folder = save_tokenizer("qwen3", project.path / "model")
    whole = Tokenizer.from_file(str(folder / "tokenizer.json"))
    file = folder / "tokenizer.json"
    edit_json(file, lambda fields: fields.update(added_tokens=fields["added_tokens"][:2]))
    project.run("train", "a.toml", "--steps=1", "--set=tokenizer.path=model")
    assert_transformers_agrees(project, "qwen3", whole)


def test_a_vocabulary_that_skips_ids(project):
    folder = save_tokenizer("phi4-mini", project.path / "model")
    (folder / "tokenizer_config.json").unlink()

    def skip_ids(file):
        for token in file["added_tokens"]:
            token["id"] += 20
            file["model"]["vocab"][token["content"]] = token["id"]

    edit_json(folder / "tokenizer.json", skip_ids)
    assert_same_ids(project, folder, [MARKUP])


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", ["isolated", "removed", "merged_with_previous"])
def test_split_behaviors(project, behavior, invert):
    folder = save_tokenizer("mistral", project.path / "model")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    split = pre_tokenizers.Split(Regex("[aeiou]"), behavior, invert)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, tokenizer.pre_tokenizer])
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_same_ids(project, folder, ["a queue of ideas", "the end", "xyz", PROSE[:5000]])

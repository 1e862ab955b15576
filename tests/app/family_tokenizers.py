"""Small tokenizers with the pipelines, added tokens and settings that each family publishes."""

import functools
import json
import unicodedata

from support import PROSE
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

MARK = "\u2581"
RUNS_OF_SPACES = [(MARK, MARK * length) for length in range(30, 0, -1)]
MULTILINGUAL = (
    "Ça coûte 1234,50 € à Zürich; Ångström's naïve café. Tiếng Việt có nhiều dấu, người ơi!\n"
    "한국어 문장을 읽습니다. がぎぐ パン、漢字かな交じり文。今天天气很好。\r\n"
    "हिन्दी में क़िला और ज़मीन। বাংলা কোনো ภาษาไทยน้ำ مَرْحَبًا آمين שָׁלוֹם Йод, ёлка. Ἀθῆναι ᾠδή\n\n"
    "camelCaseHTTPServer DON'T we'LL a/b//\n/c ǅ <b>bold</b> </p>\t\t👩\u200d👧\n"
)
DECOMPOSED = unicodedata.normalize("NFD", MULTILINGUAL)

CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEADER = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def cl100k_pattern(digits):
    return rf"{CONTRACTIONS}|{LEADER}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"


def o200k_pattern(digits, ending):
    words = f"{LEADER}{UPPER}*{LOWER}+{ending}|{LEADER}{UPPER}+{LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"


def train(tokenizer, **options):
    trainer = trainers.BpeTrainer(vocab_size=1500, show_progress=False, **options)
    tokenizer.train_from_iterator([PROSE[:50_000], *[MULTILINGUAL, DECOMPOSED] * 20], trainer)
    return tokenizer


def byte_level(pattern, *, inverted=False, normalizer=None, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.normalizer = normalizer
    split = pre_tokenizers.Split(Regex(pattern), "removed" if inverted else "isolated", inverted)
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, spell])
    tokenizer.post_processor = processors.ByteLevel()
    tokenizer.decoder = decoders.ByteLevel()
    return train(tokenizer, initial_alphabet=spell.alphabet())


def byte_fallback(normalizer, pre_tokenizer, *, strips=True, first_merges=()):
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    reserved = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    model = json.loads(train(learner, special_tokens=reserved).to_str())["model"]
    merges = dict.fromkeys([*first_merges, *map(tuple, model["merges"]), (MARK, MARK)])
    for left, right in merges:
        model["vocab"].setdefault(left + right, len(model["vocab"]))
    # As in a tokenizer that was converted from SentencePiece, each way to cut a token is a merge.
    cuts = [(t[:at], t[at:]) for t in dict.fromkeys(map("".join, merges)) for at in range(len(t))]
    merges = [cut for cut in cuts if all(part in model["vocab"] for part in cut)]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = Tokenizer(models.BPE(model["vocab"], merges, **options))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    back = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(back + [decoders.Strip(" ", left=1)] * strips)
    return tokenizer


def verbatim(*names, **options):
    return [AddedToken(name, normalized=False, **options) for name in names]


def add_bos(tokenizer, name):
    special = [(name, tokenizer.token_to_id(name))]
    tokenizer.post_processor = processors.TemplateProcessing(f"{name} $A", None, special)


def qwen():
    tokenizer = byte_level(cl100k_pattern(r"\p{N}"), normalizer=normalizers.NFC())
    tokenizer.add_special_tokens(["<|endoftext|>", "<|end|>"])
    tokenizer.add_tokens([*verbatim("<think>"), AddedToken("re\u0301sume\u0301", normalized=True)])
    settings = {"bos_token": None, "add_bos_token": False, "pad_token": "<|endoftext|>"}
    return tokenizer, settings | {"additional_special_tokens": ["<|end|>"], "unk_token": None}


def mistral():
    tokenizer = byte_fallback(None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False))
    tokenizer.add_special_tokens(["<s>", "<|end|>", "[INST]"])
    add_bos(tokenizer, "<s>")
    return tokenizer, {"bos_token": "<s>", "add_bos_token": True, "pad_token": None}


def tekken():
    tokenizer = byte_level(o200k_pattern(r"\p{N}", ""), ignore_merges=True)
    tokenizer.add_special_tokens(["<s>", "<|end|>", "[INST]"])
    add_bos(tokenizer, "<s>")
    return tokenizer, {"bos_token": "<s>", "add_bos_token": True}


def gemma():
    """Like the real one, it has a token across a space, and white space as added tokens."""
    tokenizer = byte_fallback(
        normalizers.Replace(" ", MARK),
        pre_tokenizers.Split(" ", "merged_with_previous"),
        strips=False,
        first_merges=[("<", "/"), (MARK, "</"), (">", MARK + "</"), *RUNS_OF_SPACES],
    )
    tokenizer.add_special_tokens(["<s>", "<|end|>", "<image_soft_token>"])
    runs = [blank * count for blank in ("\n", "\t", MARK) for count in range(2, 32)]
    tokenizer.add_tokens(verbatim("\n", "<b>", *runs, *(f"<unused{n}>" for n in range(3000))))
    add_bos(tokenizer, "<s>")
    extra = {"image_token": "<image_soft_token>"}
    return tokenizer, {"bos_token": "<s>", "add_bos_token": True, "extra_special_tokens": extra}


def phi3():
    steps = [normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)]
    tokenizer = byte_fallback(normalizers.Sequence(steps), None)
    tokenizer.add_special_tokens(["<s>", "<|endoftext|>", *verbatim("<|end|>", rstrip=True)])
    return tokenizer, {"bos_token": "<s>", "add_bos_token": False}


def phi4():
    tokenizer = byte_level(o200k_pattern(r"\p{N}{1,3}", CONTRACTIONS + "?"), inverted=True)
    both_sides = verbatim("[INST]", lstrip=True, rstrip=True)
    tokenizer.add_special_tokens(["<|endoftext|>", *verbatim("<|end|>", rstrip=True), *both_sides])
    return tokenizer, {"bos_token": "<|endoftext|>", "add_bos_token": False}


def olmo():
    tokenizer = byte_level(cl100k_pattern(r"\p{N}{1,3}"), inverted=True)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|end|>"])
    tokenizer.add_tokens([AddedToken("|||PHONE_NUMBER|||", normalized=True)])
    return tokenizer, {"bos_token": "<|endoftext|>", "extra_special_tokens": {}}


def smollm():
    tokenizer = byte_level(cl100k_pattern(r"\p{N}{1,3}"), ignore_merges=True)
    tokenizer.add_special_tokens(["<s>", "<|end|>"])
    tokenizer.post_processor = processors.TemplateProcessing("$A")
    return tokenizer, {"bos_token": None, "extra_special_tokens": {}}


# By name: the model type, and what makes its tokenizer and tokenizer_config.json.
FAMILIES = {
    "qwen2": ("qwen2", qwen),
    "qwen3": ("qwen3", qwen),
    "mistral": ("mistral", mistral),
    "mistral-nemo": ("mistral", tekken),
    "gemma3": ("gemma3_text", gemma),
    "phi3": ("phi3", phi3),
    "phi4-mini": ("phi3", phi4),
    "olmo2": ("olmo2", olmo),
    "smollm3": ("smollm3", smollm),
}


@functools.cache
def make(family):
    return FAMILIES[family][1]()


def save_tokenizer(family, folder):
    """Writes a model folder without weights. Its EOS is <|end|>."""
    tokenizer, settings = make(family)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": FAMILIES[family][0]}))
    tokenizer.save(str(folder / "tokenizer.json"))
    added = json.loads(tokenizer.to_str())["added_tokens"]
    listed = {token.pop("id"): token for token in added}
    settings = settings | {"eos_token": "<|end|>", "added_tokens_decoder": listed}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    bos = tokenizer.token_to_id(settings["bos_token"]) if settings["bos_token"] else min(listed)
    ids = {"bos_token_id": bos, "eos_token_id": [tokenizer.token_to_id("<|end|>"), min(listed)]}
    (folder / "generation_config.json").write_text(json.dumps(ids))
    return folder

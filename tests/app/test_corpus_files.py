"""Corpora as other programs write them, and corpora that are large."""

import csv
import gzip
import io
import itertools
import json
import os
import signal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CONFIG, PROSE, finish, read_shards, sets, wait_for

TEXTS = [text for text in PROSE[:30_000].split("\n\n") if text.strip()]


def prepared(project, *flags, **data):
    settings = {f"data.{key}": value for key, value in data.items()}
    return project.json("prepare", "a.toml", *sets(settings), *flags)


def tokens_of(project, train, **data):
    splits = prepared(project, train=train, **data)
    return [read_shards(splits[split]["folder"]) for split in ("train", "validation")]


def as_table(header, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows([header, *enumerate(TEXTS)])
    return output.getvalue()


def as_lines(texts=TEXTS):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def test_every_format_gives_the_tokens_of_clean_json_lines(project):
    project.write("clean.jsonl", as_lines())
    files = {
        "array.json": json.dumps([{"Text": text} for text in TEXTS], indent=2).encode("utf-16"),
        "my données/excel.CSV": "Corpus\r\n\r\n" + as_table(["id", "Text"], delimiter=";"),
        "tabs.tsv.gz": gzip.compress(as_table(["id", "text"], delimiter="\t").encode("utf-8-sig")),
        "lines.jsonl.zst": pa.compress(
            as_lines().replace("\n", "\r\n\r\n").encode(), "zstd", asbytes=True
        ),
    }
    for name, content in files.items():
        project.write(name, content)
    table = pa.table({"id": range(len(TEXTS) + 1), "text": [*TEXTS, None]})
    pq.write_table(table, project.path / "hub.parquet", row_group_size=50)
    expected = tokens_of(project, "clean.jsonl")
    for name in [*files, "hub.parquet"]:
        assert tokens_of(project, name) == expected, name


def test_parquet_with_chats_and_what_is_wrong_with_it(project):
    chats = [
        {"messages": [{"role": "user", "content": a}, {"role": "assistant", "content": b}]}
        for a, b in itertools.pairwise(TEXTS)
    ]
    project.write("chats.jsonl", "\n".join(map(json.dumps, chats)))
    file = project.path / "chats.parquet"
    pq.write_table(pa.Table.from_pylist(chats), file, compression="zstd")
    expected = tokens_of(project, "chats.jsonl", messages_field="messages")
    assert tokens_of(project, file.name, messages_field="messages") == expected
    command = ["prepare", "a.toml", "--set=data.train=chats.parquet", "--set=data.text_field=text"]
    assert 'chats.parquet:1: no field "text"' in project.refused(*command)
    broken = pa.array([*map(str.encode, TEXTS), b"caf\xe9"]).view(pa.string())
    pq.write_table(pa.table({"text": broken}), file)
    assert f"chats.parquet:{len(broken)}: the row holds bytes" in project.refused(*command)
    file.write_bytes(file.read_bytes()[:-100])
    assert "is no whole Parquet file" in project.refused(*command)


def test_invalid_bytes_in_parquet_can_be_replaced(project):
    broken = pa.array([b"caf\xe9 au lait", *map(str.encode, TEXTS)]).view(pa.string())
    pq.write_table(pa.table({"text": broken}), project.path / "broken.parquet")
    pq.write_table(pa.table({"text": ["caf\ufffd au lait", *TEXTS]}), project.path / "good.parquet")
    refusal = project.refused("prepare", "a.toml", "--set=data.train=broken.parquet")
    assert 'data.invalid_utf8 = "replace"' in refusal
    replaced = tokens_of(project, "broken.parquet", invalid_utf8="replace")
    assert replaced == tokens_of(project, "good.parquet")


def test_files_may_name_their_text_differently(project):
    project.write("all.jsonl", "\n".join(json.dumps({"text": text}) for text in TEXTS))
    project.write("mixed/a.csv", 'id,Body\n1,"{}"'.format(TEXTS[0].replace('"', '""')))
    both = [json.dumps({"body": "not this", "content": text}) for text in TEXTS[1:9]]
    project.write("mixed/b.jsonl", "\n".join(both))
    pq.write_table(pa.table({"text": TEXTS[9:]}), project.path / "mixed/c.parquet")
    names = ["text", "content", "body"]
    assert tokens_of(project, "mixed", text_field=names) == tokens_of(project, "all.jsonl")
    too_few = sets({"data.train": "mixed", "data.text_field": names[:2]})
    assert 'no field "text" or "content"' in project.refused("prepare", "a.toml", *too_few)


def test_a_task_scores_the_same_from_any_format(project, finished):
    items = [
        {"q": text[:40], "choices": ["a, b", 'the "c"'], "answer": at % 2}
        for at, text in enumerate(TEXTS[:20])
    ]
    project.write("t.jsonl", "\n".join(map(json.dumps, items)))
    pq.write_table(pa.Table.from_pylist(items), project.path / "t.parquet")
    with (project.path / "t.csv").open("w", newline="") as file:
        rows = [[item["q"], json.dumps(item["choices"]), item["answer"]] for item in items]
        csv.writer(file).writerows([items[0], *rows])
    scored = set()
    for name in ("t.jsonl", "t.parquet", "t.csv"):
        task = {"kind": "multiple_choice", "path": name, "prompt": "{q}"}
        flags = sets({f"evaluate.tasks.t.{key}": value for key, value in task.items()})
        project.run("evaluate", "a.toml", *flags, "--model", finished.run_dir, f"--out=of-{name}")
        scored.add((project.path / f"of-{name}/items/t.jsonl").read_text())
    assert len(scored) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_from_a_windows_editor(project, encoding):
    project.write("w.toml", CONFIG.replace("5e-3", "1").replace("\n", "\r\n").encode(encoding))
    assert project.json("run", "w.toml", "--dry-run")["settings"]["optimizer.lr"] == 1.0


def test_prepare_counts_what_it_passes_over(project):
    texts = list(dict.fromkeys(TEXTS))
    project.write("mixed/a.jsonl", as_lines([*texts, texts[0], " "]) + '{"text": "cut\n')
    project.write("mixed/photo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    project.write("valid.jsonl", as_lines([*texts[1:3], "Not in there"]))
    data = {"train": "mixed", "validation": "valid.jsonl", "bad_records": "skip"}
    seen = prepared(project, **data)
    assert seen["skipped"] == {
        "bad_records": 1,
        "empty_records": 1,
        "binary_files": 1,
        "repeated_headers": 0,
        "duplicates": 0,
    }
    assert seen["validation"]["also_in_train"] == 2
    assert seen["train"]["bytes_per_token"] == seen["train"]["bytes"] / seen["train"]["tokens"]
    seen = prepared(project, **data, drop_duplicates=True)
    assert (seen["skipped"]["duplicates"], seen["validation"]["also_in_train"]) == (3, 0)
    assert seen["train"]["documents"] == len(texts) - 2
    assert "photo.png:3: holds a zero byte" in project.refused(
        "prepare", "a.toml", "--set=data.train=mixed/photo.png", "--set=data.invalid_utf8=replace"
    )
    project.write("mixed/b.txt", "One stray \0 in a text")
    assert "b.txt:1: holds a zero byte" in project.refused(
        "prepare", "a.toml", "--set=data.train=mixed/b*"
    )


def test_weights_decide_what_a_model_learns(project):
    project.write("digits.txt", " ".join(str(number * 7919 % 10_000) for number in range(400)))
    project.write("valid.txt", " ".join(str(number * 104_729 % 10_000) for number in range(200)))
    flags = sets({"data.train": ["corpus", "digits.txt"], "data.validation": "valid.txt"})

    def loss(name, weights):
        result = project.json(
            "run", "a.toml", *flags, f"--name={name}", f"--set=data.weights={weights}"
        )
        return result["metrics"]["validation.loss"]

    assert loss("mostly", [1, 9]) < loss("little", [9, 1]) < loss("none", [1, 0])
    assert "which has 2" in project.refused("run", "a.toml", *flags, "--set=data.weights=[1]")


def test_a_large_corpus_survives_an_interruption_and_is_not_read_again(project):
    text = project.write("corpus/prose.txt", "".join(f"{at} {PROSE}" for at in range(200)))
    command = ["prepare", "a.toml", "--set=tokenizer.sample_bytes=100000"]
    process = project.start(*command)
    wait_for(lambda: any(project.path.glob("runs/.data/.train-*/index.json")), process)
    process.send_signal(signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    assert "going on after the finished shards" in project.run(*command).stderr
    [resumed] = project.path.glob("runs/.data/train-*")
    unbroken = Path(project.json(*command, "--set=data.cache_dir=other")["train"]["folder"])
    assert (resumed / "index.json").read_text() == (unbroken / "index.json").read_text()

    def bytes_read():
        counting = ["sh", "-c", '"$@" >&2; grep rchar /proc/$$/io', "sh"]
        return int(project.run(*command, under=counting).stdout.split()[1])

    assert bytes_read() < text.stat().st_size / 10
    before = text.stat()
    with text.open("r+b") as file:
        file.write(b"X")
    os.utime(text, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.json(*command, "--dry-run")["stages"]["prepare"] != "up to date"

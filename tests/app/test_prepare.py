import gzip
import json
import subprocess
from pathlib import Path

import h5py
import sentencepiece
from support import PROSE, finish, read_shards, sets, train_sentencepiece

AWKWARD = "\tif x:\r\n        y  = '漢字 😀 \u2581' \n"


def documents_in(folder, processor):
    tokens, starts = read_shards(folder)
    documents = [tokens[a:b] for a, b in zip(starts, [*starts[1:], len(tokens)], strict=True)]
    assert {document[-1] for document in documents} == {processor.eos_id()}
    return [document[:-1] for document in documents]


def test_h5py_and_sentencepiece_read_the_documents_back(project):
    texts = [
        AWKWARD,
        *(text for text in PROSE[:60_000].split("\n\n") if text.strip()),
        PROSE[:50_000],
    ]
    records = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    project.write("train.jsonl.gz", gzip.compress(records.encode()))
    project.write("valid.txt", AWKWARD)
    settings = {"data.train": "train.jsonl.gz", "data.validation": "valid.txt"}
    data = project.json("prepare", "a.toml", *sets(settings))

    model = next(project.path.glob("runs/.data/*/tokenizer.model"))
    processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
    documents = documents_in(data["train"]["folder"], processor)
    assert processor.decode(documents) == texts
    assert documents[1:] == processor.encode(texts[1:])
    assert data["train"]["bytes"] == sum(len(text.encode()) for text in texts)
    assert processor.decode(documents_in(data["validation"]["folder"], processor)) == [AWKWARD]
    with h5py.File(Path(data["train"]["folder"]) / "shard-00000.h5") as shard:
        assert dict(shard.attrs) == {"format_version": 1, "vocabulary": 500, "end_of_text": 1}
        assert shard["tokens"].dtype == "uint16"


def test_a_users_tokenizer_with_ids_past_65535(project):
    processor = train_sentencepiece(project.path / "big.model", 67_000)
    text = PROSE[:40_000] + " " + processor.id_to_piece(65_535) + processor.id_to_piece(65_536)
    project.write("corpus/prose.txt", text)
    project.write("valid.txt", "Some other text")
    settings = sets({"tokenizer.path": "big.model", "data.validation": "valid.txt"})
    [document] = documents_in(
        project.json("prepare", "a.toml", *settings)["train"]["folder"], processor
    )
    assert document == processor.encode(text)
    assert document[-2:] == [65_535, 65_536]

    project.run("train", "a.toml", *settings, "--steps=1")
    ids = project.json("tokenize", "runs/a", stdin=b"Two  words")
    assert ids == processor.encode("Two  words")
    decoded = project.run("tokenize", "runs/a", "--decode", stdin=json.dumps(ids).encode())
    assert decoded.stdout == processor.decode(ids)


def test_content_decides_whether_to_prepare_again(project):
    def prepares(*arguments):
        return "tokenizing" in project.run("prepare", "a.toml", *arguments).stderr

    assert prepares()
    assert not prepares("--lr=1", "--name=b")
    file = (project.path / "corpus/prose.txt").rename(project.path / "corpus/renamed.txt")
    file.touch()
    assert not prepares()
    file.write_text(file.read_text().replace("the", "teh", 1))
    assert prepares()

    train_sentencepiece(project.path / "t.model", 600)
    assert prepares("--set=tokenizer.path=t.model")
    assert not prepares("--set=tokenizer.path=t.model")
    train_sentencepiece(project.path / "t.model", 601)
    assert prepares("--set=tokenizer.path=t.model")


def test_prepares_at_once_give_one_result(project):
    project.write("corpus/prose.txt", PROSE)
    processes = [project.start("prepare", "a.toml", "--json") for _ in range(4)]
    results = [finish(process) for process in processes]
    assert len({result.stdout for result in results}) == 1
    log = "".join(result.stderr for result in results)
    assert log.count("tokenizer: training") == 1
    assert log.count("train tokens: tokenizing") == 1
    assert len([path for path in project.path.glob("runs/.data/*") if path.is_dir()]) == 3


def test_outputs_inside_the_corpus_folder_are_never_corpus(project):
    everything = ["--set=data.train=.", "--set=data.cache_dir=cache"]
    before = project.json("prepare", "a.toml", *everything)
    assert before["train"]["documents"] == 1
    project.run("run", "a.toml", *everything, "--steps=2")
    project.run("evaluate", "a.toml", *everything, "--model=runs/a")
    project.run("run", "a.toml", *everything, "--steps=3", "--restart")
    after = project.json("prepare", "a.toml", "--set=data.train=.", "--name=b")
    assert after["train"]["bytes"] == before["train"]["bytes"]


def test_a_damaged_shard_is_rebuilt(project):
    folder = project.json("prepare", "a.toml")["train"]["folder"]
    tokens = read_shards(folder)
    shard = Path(folder) / "shard-00000.h5"
    shard.write_bytes(shard.read_bytes()[:3000])
    assert "is damaged; rebuilding" in project.run("prepare", "a.toml").stderr
    assert read_shards(folder) == tokens
    with h5py.File(shard, "r+") as opened:
        opened["tokens"][-5] += 1
    assert "is damaged; rebuilding" in project.run("prepare", "a.toml").stderr
    assert read_shards(folder) == tokens


NO_LOCKS = """
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>
int flock(int file, int operation) { errno = ENOLCK; return -1; }
int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  if (command == F_OFD_SETLK || command == F_OFD_SETLKW) return flock(file, 0);
  return syscall(SYS_fcntl, file, command, va_arg(rest, void*));
}
"""


def test_a_file_system_without_locks(project):
    library = project.path / "no_locks.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, project.write("a.c", NO_LOCKS)], check=True
    )
    env = {"LD_PRELOAD": str(library)}
    assert "cannot lock" in project.run("prepare", "a.toml", env=env).stderr
    readers = [project.start("train", "a.toml", "--steps=2", f"--name={n}", env=env) for n in "xyz"]
    for reader in readers:
        assert "train tokens: cached" in finish(reader).stderr

"""Which files become the corpus, archives among them, and what is said of the others."""

import bz2
import gzip
import json
import lzma
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from support import PROSE, read_shards, sets

TEXTS = [text for text in PROSE[:30_000].split("\n\n") if text.strip()]
RECORDS = "".join(json.dumps({"text": text}) + "\n" for text in TEXTS)
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "a" * 64 + "\nsize 123\n"


def prepare(project, train, **data):
    settings = {f"data.{key}": value for key, value in (data | {"train": train}).items()}
    result = project.run("prepare", "a.toml", "--json", *sets(settings))
    return json.loads(result.stdout), result.stderr


def tokens_of(project, train, **data):
    return read_shards(prepare(project, train, **data)[0]["train"]["folder"])


@pytest.mark.parametrize(("extension", "module"), [("xz", lzma), ("bz2", bz2)])
def test_xz_and_bzip2_also_in_several_streams(project, extension, module):
    project.write("a.jsonl", RECORDS)
    packed = module.compress(RECORDS[:999].encode()) + module.compress(RECORDS[999:].encode())
    name = project.write(f"a.jsonl.{extension}", packed).name
    assert tokens_of(project, name) == tokens_of(project, "a.jsonl")
    project.write(name, packed[:-200])
    error = project.json("prepare", "a.toml", f"--set=data.train={name}", code=2)["error"]
    assert f"{name}: cannot be unpacked" in error


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar", "bztar"])
def test_an_archive_gives_what_its_folder_gives(project, kind):
    project.write("set/züge.jsonl", RECORDS)
    expected = tokens_of(project, "set")
    project.write("set/.hidden.txt", "Not this.")
    project.write("set/__MACOSX/a.txt", "Nor this.")
    project.write("set/picture.png", b"\x89PNG\0\0")
    archive = shutil.make_archive(project.path / "packed/a", kind, project.path / "set")
    assert tokens_of(project, archive) == expected
    assert tokens_of(project, "packed/*" + archive.partition("packed/a")[2]) == expected

    project.write("set/züge.jsonl", RECORDS + "{broken\n")
    shutil.make_archive(project.path / "packed/a", kind, project.path / "set")
    error = project.refused("prepare", "a.toml", f"--set=data.train={archive}")
    assert f"/züge.jsonl:{len(TEXTS) + 1}: not valid JSON" in error


def test_a_changed_letter_in_a_tar_gz_fails_its_checksum(project):
    project.write("set/a.txt", "Some words. " * 500)
    tar = Path(shutil.make_archive(project.path / "a", "tar", project.path / "set"))
    stored = gzip.compress(tar.read_bytes(), compresslevel=0)
    project.write("a.tar.gz", stored.replace(b"words", b"wards", 1))
    error = project.refused("prepare", "a.toml", "--set=data.train=a.tar.gz")
    assert "a.tar.gz: the compressed data is damaged" in error


def test_a_folder_search_skips_archives_and_says_how_to_read_them(project):
    expected = tokens_of(project, "corpus")
    project.write("more/a.jsonl", RECORDS)
    shutil.make_archive(project.path / "corpus/more", "zip", project.path / "more")
    project.write("corpus/more.xz", lzma.compress(RECORDS.encode()))
    assert tokens_of(project, "corpus") == expected
    assert "corpus/more.xz, corpus/more.zip; to read them" in prepare(project, "corpus")[1]


def test_arrow_files_and_saved_datasets(project):
    from datasets import Dataset, DatasetDict

    project.write("a.jsonl", RECORDS)
    expected = tokens_of(project, "a.jsonl")
    dataset = Dataset.from_dict({"text": TEXTS, "id": range(len(TEXTS))})
    DatasetDict(train=dataset).save_to_disk(project.path / "saved", num_shards={"train": 3})
    assert tokens_of(project, "saved/train/*.arrow") == expected
    project.write("saved/train/cache-1.arrow", b"left by a map")
    assert tokens_of(project, "saved/train") == expected
    assert "such as saved/train" in project.refused("prepare", "a.toml", "--set=data.train=saved")
    assert "name that folder" in project.refused("prepare", "a.toml", "--set=data.train=saved/t*/")
    next(project.path.glob("saved/train/data-*")).unlink()
    assert "is missing" in project.refused("prepare", "a.toml", "--set=data.train=saved/train")
    table = pa.table({"text": TEXTS})
    with pa.ipc.new_file(project.path / "a.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=20)
    assert tokens_of(project, "a.arrow") == expected


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.parquet", "a.jsonl.gz", "a.zip"])
def test_a_git_lfs_pointer_is_named_as_one(project, name):
    project.write(name, POINTER)
    error = project.refused("prepare", "a.toml", f"--set=data.train={name}")
    assert f"{name}: is a Git LFS pointer" in error


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_so_is_one_in_a_model(project, published, name):
    shutil.copytree(published("gpt2"), project.path / "model")
    project.write(f"model/{name}", POINTER)
    assert f"{name}: is a Git LFS pointer" in project.refused("generate", "model")


def test_files_are_counted_by_extension_and_odd_ones_get_a_warning(project):
    project.write("corpus/a.md~", "An old draft.")
    project.write("corpus/b.SVG", "<svg/>")
    project.write("corpus/sheet.txt", "id\ttext\r\n1\tone\r\n2\ttwo\r\n".encode("utf-16"))
    (project.path / "corpus/gone.txt").symlink_to("nowhere")
    report, log = prepare(project, "corpus", exclude="*.bak")
    assert report["extensions"]["svg"] == {"files": 1, "bytes": 6}
    assert (report["extensions"]["txt"]["files"], report["extensions"]["~"]["files"]) == (2, 1)
    assert "plain text too: corpus/a.md~, corpus/b.SVG" in log
    assert "corpus/sheet.txt: looks like a table" in log
    assert "skipping 1 link to nothing, such as corpus/gone.txt" in log
    assert "*.bak matches nothing" in log


def test_what_deploy_and_report_write_is_no_corpus(copy):
    before = prepare(copy, ".")[0]["extensions"]
    shutil.copytree(copy.run_dir, copy.path / "runs/b")
    copy.run("deploy", "slurm", "a.toml")
    copy.run("export", "runs/a", "--out=merged")
    assert "not a URL" in copy.refused("export", "runs/a", "--out=s3://bucket/merged")
    copy.run("report", "runs/a", "runs/b")
    assert (copy.path / "report/report.html").exists()
    assert prepare(copy, ".")[0]["extensions"] == before


def test_an_excluded_link_to_nothing_gives_no_warning(project):
    (project.path / "corpus/loop").symlink_to("loop")
    assert "to nothing" in project.run("prepare", "a.toml").stderr
    assert (
        "warning" not in project.run("prepare", "a.toml", "--set=data.exclude=corpus/loop").stderr
    )


def test_of_several_text_fields_the_first_with_text_counts(project):
    project.write("a.jsonl", RECORDS)
    blanks = [None, "", " "]
    mixed = [{"text": blanks[at % 3], "content": text} for at, text in enumerate(TEXTS)]
    project.write("b.jsonl", "\n".join(map(json.dumps, [{"text": TEXTS[0]}, *mixed[1:]])))
    fields = ["text", "content"]
    assert tokens_of(project, "b.jsonl", text_field=fields) == tokens_of(project, "a.jsonl")


def test_a_row_like_the_header_is_counted(project):
    project.write("corpus/a.csv", "text\nfirst\ntext\nthird\n")
    report, log = prepare(project, "corpus")
    assert report["skipped"]["repeated_headers"] == 1
    assert "repeat their table's header" in log


def test_a_lone_surrogate_can_be_replaced(project):
    project.write("a.jsonl", RECORDS + json.dumps({"text": "\ud83d \\ud83d 😀 \ude00"}))
    project.write("b.jsonl", RECORDS + json.dumps({"text": "\ufffd \\ud83d 😀 \ufffd"}))
    assert 'data.invalid_utf8 = "replace"' in project.refused(
        "prepare", "a.toml", "--set=data.train=a.jsonl"
    )
    reports = [prepare(project, name, invalid_utf8="replace")[0] for name in ("a.jsonl", "b.jsonl")]
    for split in ("train", "validation"):
        assert read_shards(reports[0][split]["folder"]) == read_shards(reports[1][split]["folder"])


def test_a_table_past_the_column_limit_says_so(project):
    project.write("a.csv", "a," * 70_000 + "text\n")
    assert "over 65536 columns" in project.refused("prepare", "a.toml", "--set=data.train=a.csv")


def test_a_chmod_does_not_stop_prepare(project):
    toggle = "while :; do chmod 600 corpus/prose.txt; chmod 644 corpus/prose.txt; done"
    with subprocess.Popen(["sh", "-c", toggle], cwd=project.path) as toggling:
        try:
            assert prepare(project, "corpus")[0]["train"]["tokens"] > 0
        finally:
            toggling.kill()

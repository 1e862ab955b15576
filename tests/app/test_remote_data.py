"""Data in a bucket or on a web server gives the run of the same local files."""

import functools
import gzip
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from stores import IS_REAL, KEY_ID, SECRET, assert_holds_no_secret
from support import PROSE, assert_same_run, read_shards, rewind, sets

CORPUS = PROSE[:25_000]


def tokens_of(project, train, **settings):
    folders = project.json("prepare", "a.toml", *sets({"data.train": train} | settings))
    return [read_shards(folders[split]["folder"]) for split in ("train", "validation")]


def test_a_run_records_its_versions_and_resumes_offline(project, bucket, finished):
    bucket.put("web/prose.txt", CORPUS)
    command = ["run", "a.toml", f"--set=data.train={bucket.url}/web"]
    log = project.run(*command).stderr
    assert_same_run(project.run_dir, finished.run_dir)
    sources = json.loads((project.run_dir / "manifest.json").read_text())["sources"]
    (version,) = sources[f"{bucket.url}/web"]
    etag = bucket.client.head_object(Bucket=bucket.name, Key="web/prose.txt")["ETag"]
    assert (version["url"], version["tag"]) == (f"{bucket.url}/web/prose.txt", etag.strip('"'))

    rewind(project.run_dir, 20)
    bucket.link.state = "down"
    offline = project.run("run", "runs/a").stderr
    assert "using the copy in the cache" in offline
    assert_same_run(project.run_dir, finished.run_dir)
    assert_holds_no_secret(project.path, log, offline)


def test_a_run_keeps_to_its_versions_when_the_source_changes(project, bucket, finished):
    bucket.put("web/prose.txt", CORPUS)
    command = ["run", "a.toml", f"--set=data.train={bucket.url}/web/*.txt"]
    project.run(*command)
    bucket.put("web/more.txt", "More text.")
    rewind(project.run_dir, 20)
    shutil.rmtree(project.path / "runs/.data")
    assert "web/more.txt is new" in project.run(*command).stderr
    assert_same_run(project.run_dir, finished.run_dir)

    bucket.put("web/prose.txt", CORPUS + "!")
    assert "keeps to the versions that it has read" in project.run(*command).stderr
    shutil.rmtree(project.path / "runs/.data")
    error = project.run(*command, code=2).stderr
    assert "cannot be downloaded any more" in error
    assert "data.train names other content" in error
    assert "has changed" not in project.run(*command, "--restart", "--steps=1").stderr


@pytest.mark.parametrize(
    "pattern", ["d", "d/", "d/*.txt", "d/**/*.jsonl.gz", "d/?/b*", "d/a b+c%20&é=.txt", "d/[ax]*"]
)
def test_a_pattern_finds_what_it_finds_in_a_folder(project, bucket, pattern):
    names = ["a b+c%20&é=.txt", "a.txt", "a/b.txt", "x/y/z.jsonl.gz", ".hidden.txt", "x/.git/c.txt"]
    for index, name in enumerate([*names, "../d-other/e.txt"]):
        text = PROSE[index * 9000 :][:9000]
        content = gzip.compress(json.dumps({"text": text}).encode()) if "gz" in name else text
        file = project.write("d/" + name, content).resolve()
        bucket.put(str(file.relative_to(project.path)), content)
    assert tokens_of(project, f"{bucket.url}/{pattern}") == tokens_of(project, pattern)


def test_validation_and_excluded_files_stay_out_of_training(project, bucket):
    for index, name in enumerate(["d/a.txt", "d/held.txt", "d/skip/b.txt"]):
        bucket.put(name, project.write(name, PROSE[index * 9000 :][:9000]).read_bytes())
    found, expected = (
        tokens_of(
            project,
            f"{root}d",
            **{"data.validation": f"{root}d/held.txt", "data.exclude": f"{root}d/skip"},
        )
        for root in (bucket.url + "/", "")
    )
    assert found == expected
    assert b"skip/b.txt" not in bucket.link.sent


def test_a_listing_of_several_pages(project, bucket):
    texts = {f"d/{index:04}.txt": f"{index} " + PROSE[index * 40 :][:40] for index in range(1030)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bucket.put, texts, texts.values()))
    for name, text in texts.items():
        project.write(name, text)
    assert tokens_of(project, f"{bucket.url}/d") == tokens_of(project, "d")


def test_a_download_goes_on_where_it_broke_off_and_damage_is_repaired(project, bucket):
    text = (PROSE * 9)[:3_000_000].encode()
    bucket.put("big.txt", text)
    command = ["preview", "a.toml", f"--set=data.train={bucket.url}/big.txt", "--limit=1"]
    project.run("prepare", "a.toml")
    command += sets({"tokenizer.path": str(next(project.path.glob("runs/.data/tokenizer-*")))})
    bucket.link.cut_after = 2_000_000
    assert "the same command goes on from what has arrived" in project.run(*command, code=1).stderr
    bucket.link.state = "up"
    project.run(*command)
    assert bucket.link.bytes_back < 1.1 * len(text)
    (file,) = project.path.glob("runs/.data/downloads/*big.txt")
    assert file.read_bytes() == text
    file.write_bytes(text[:-1] + b"?")
    assert "is damaged; downloading it again" in project.run(*command).stderr
    assert file.read_bytes() == text


def test_keys_come_from_a_profile_in_the_usual_files(project, bucket, monkeypatch):
    bucket.put("a.txt", CORPUS)
    keys = f"[other]\naws_access_key_id=x\n[team]\r\n# ours\r\naws_access_key_id = {KEY_ID}\r\n"
    project.write("home/.aws/credentials", f"\ufeff{keys}aws_secret_access_key={SECRET}\r\n")
    project.write("home/.aws/config", f"[profile team]\nendpoint_url = {bucket.link.url}\n")
    for name in [*bucket.env, "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"]:
        if name.startswith("AWS_"):
            monkeypatch.delenv(name)
    command = ["prepare", "a.toml", f"--set=data.train={bucket.url}/a.txt"]
    home = {"HOME": str(project.path / "home")}
    assert (
        "AWS_PROFILE names taem"
        in project.run(*command, env=home | {"AWS_PROFILE": "taem"}, code=2).stderr
    )
    project.run(*command, env=home | {"AWS_PROFILE": "team"})
    assert f"Credential={KEY_ID}/".encode() in bucket.link.sent
    assert SECRET.encode() not in bucket.link.sent


def test_what_is_not_there_is_named(project, bucket):
    def error_for(url, **env):
        return project.run("prepare", "a.toml", f"--set=data.train={url}", code=2, env=env).stderr

    assert f"found no file at {bucket.url}/*.txt" in error_for(f"{bucket.url}/*.txt")
    assert "NoSuchBucket; check the bucket's name" in error_for("s3://not-there/a")
    if IS_REAL:
        bucket.put("a.txt", CORPUS)
        assert "check the AWS keys" in error_for(f"{bucket.url}/a.txt", AWS_SECRET_ACCESS_KEY="x")
        assert "no keys were found" in error_for(f"{bucket.url}/a.txt", AWS_ACCESS_KEY_ID="")


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("data.train=https://me:hunter2@127.0.0.1/a.txt", "holds a password"),
        ("data.train=https://127.0.0.1/a.txt?X-Amz-Signature=hunter2", "holds a password"),
        ("run.mirror=s3://me:hunter2@bucket/a", "must be a URL like"),
        ("data.train=gs://bucket/a.txt", "has a scheme other than"),
        ("data.train=https://127.0.0.1/*.txt", "a web server has no listing"),
        ("data.train=hf://owner/name", "must be like hf://datasets/"),
        ("run.dir=s3://bucket/a", "run.mirror keeps a copy"),
    ],
)
def test_a_bad_url_is_refused_without_its_secret(project, setting, problem):
    error = project.refused("run", "a.toml", f"--set={setting}")
    assert problem in error
    assert "hunter2" not in error


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send_head(self):
        if self.path != "/moved.txt":
            return super().send_head()
        self.send_response(302)
        self.send_header("Location", "/corpus/prose.txt")
        self.end_headers()


@pytest.fixture
def web(project, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Files, directory=project.path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_on_a_web_server(project, web):
    for name in ("corpus/prose.txt?download=true", "moved.txt"):
        assert tokens_of(project, f"{web}/{name}") == tokens_of(project, "corpus")
    project.write("corpus/prose.txt", PROSE[:20_000])
    assert tokens_of(project, f"{web}/moved.txt") == tokens_of(project, "corpus")
    for name, problem in [("b.txt", "status 404"), ("corpus/", "sends a web page")]:
        assert (
            problem
            in project.run("prepare", "a.toml", f"--set=data.train={web}/{name}", code=2).stderr
        )


def test_a_web_file_that_has_grown_is_not_blamed_on_the_network(project, web):
    command = ["train", "a.toml", f"--set=data.train={web}/corpus/prose.txt"]
    project.run(*command, "--set=train.pause_at=0.1", code=75)
    project.write("corpus/prose.txt", PROSE[:26_000])
    shutil.rmtree(project.path / "runs/.data/downloads")
    assert "names other content than before" in project.run(*command, code=2).stderr


def test_a_task_in_several_objects_scores_as_one_file(copy, bucket):
    lines = [
        json.dumps({"text": line}) + "\n"
        for line in CORPUS.splitlines()
        if line[-1:].isalpha() and " " in line
    ][:20]
    copy.write("t.jsonl", "".join(lines))
    bucket.put("t/1.jsonl", "".join(lines[:7]))
    bucket.put("t/2.jsonl", "".join(lines[7:]))
    local, remote = (
        copy.json(
            "evaluate",
            "a.toml",
            *sets({"evaluate.tasks.t.kind": "last_word", "evaluate.tasks.t.path": path}),
        )["metrics"]
        for path in ("t.jsonl", f"{bucket.url}/t/*.jsonl")
    )
    assert remote == local
    assert remote["t.items"] == 20

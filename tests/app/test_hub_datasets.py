"""hf://datasets/ against a hub of our own on loopback, which huggingface_hub reads too."""

import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import HfFileSystem, constants
from support import PROSE, ROOT, read_shards, sets

TOKEN = "hf_secret"
PAGE = 3


def parquet(records):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), file)
    return file.getvalue()


def texts(part):
    return [{"text": PROSE[part * 6000 + at * 300 :][:300]} for at in range(20)]


def entry_of(path, content):
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    entry = {"type": "file", "path": path, "size": len(content), "oid": blob}
    if path.endswith(".parquet"):
        lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        entry |= {"oid": "0" * 40, "lfs": lfs}
    return entry


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        hub.paths.append(url.path)
        if hub.is_down or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(503 if hub.is_down else 401)
        _, owner, name, *rest = url.path.removeprefix("/api")[1:].split("/")
        verb, revision, *path = map(unquote, rest or ["revision", "main"])
        commit, path = hub.refs.get(revision, revision), "/".join(path)
        if f"{owner}/{name}" != hub.name or commit not in hub.commits:
            return self.answer(404, **{"X-Error-Code": "RevisionNotFound"})
        if verb == "revision":
            return self.answer(200, {"id": hub.name, "sha": commit})
        files = hub.commits[commit]
        if verb == "tree":
            return self.send_tree(files, path and path + "/", url)
        return self.answer(200, files[path]) if path in files else self.answer(404)

    do_HEAD = do_GET

    def send_tree(self, files, folder, url):
        query = parse_qs(url.query)
        folders = {path[:at] for path in files for at, mark in enumerate(path) if mark == "/"}
        entries = [{"type": "directory", "path": path, "oid": "1" * 40} for path in sorted(folders)]
        entries += [entry_of(*file) for file in files.items()]
        entries = [entry for entry in entries if entry["path"].startswith(folder)]
        if query["recursive"][0].lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"][len(folder) :]]
        if not entries:
            return self.answer(404, **{"X-Error-Code": "EntryNotFound"})
        first = int(query.get("cursor", [0])[0])
        link = (
            f"<{self.server.url}{url.path}?recursive={query['recursive'][0]}&cursor={first + PAGE}>"
        )
        more = {"Link": link + '; rel="next"'} if first + PAGE < len(entries) else {}
        return self.answer(200, entries[first : first + PAGE], **more)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.name, self.commits, self.refs, self.paths, self.is_down = "org/set", {}, {}, [], False

    def commit(self, files, ref="main"):
        self.refs[ref] = hashlib.sha1(bytes(len(self.commits))).hexdigest()
        self.commits[self.refs[ref]] = files


FILES = {f"data/train-{part}.parquet": parquet(texts(part)) for part in range(5)}
FILES |= {
    "README.md": b"A card.",
    ".gitattributes": b"*",
    "data/test é.txt": PROSE[-9000:].encode(),
}


@pytest.fixture
def hub(monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.commit(FILES)
        variables = {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "HF_HUB_OFFLINE": "0"}
        for name, value in (variables | {"no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
        server.shutdown()


def prepare(project, train, **options):
    return project.run("prepare", "a.toml", "--json", *sets({"data.train": train}), **options)


def tokens_of(project, train):
    return read_shards(json.loads(prepare(project, train).stdout)["train"]["folder"])


@pytest.mark.parametrize(
    "pattern",
    [
        "/data/train-*.parquet",
        "/**/*.txt",
        "/data/test é.txt",
        "@v1/data/*",
        "@refs/convert/parquet/*/*",
    ],
)
def test_a_url_names_the_files_that_huggingface_hub_finds(project, hub, pattern):
    hub.commit({"data/old.txt": PROSE[:9000].encode()}, "v1")
    hub.commit({"default/0000.parquet": parquet(texts(7))}, "refs/convert/parquet")
    url = "hf://datasets/org/set" + pattern
    theirs = HfFileSystem(endpoint=hub.url, skip_instance_cache=True)
    for path in theirs.glob(url):
        with theirs.open(path, block_size=0) as file:
            project.write("local/" + path.rpartition("/")[2], file.read())
    assert tokens_of(project, url) == tokens_of(project, "local")


def test_a_whole_repository_is_read_without_its_card(project, hub):
    assert tokens_of(project, "hf://datasets/org/set") == tokens_of(
        project, "hf://datasets/org/set/data"
    )


def test_a_run_gets_its_own_commit_again_and_works_offline(project, hub):
    command = [
        "train",
        "a.toml",
        "--steps=4",
        "--set=data.train=hf://datasets/org/set/data/train-*",
    ]
    project.run(*command, "--set=train.pause_at=0.5", code=75)
    hub.commit(FILES | {"README.md": b"Another card."})
    hub.paths.clear()
    assert "warning" not in project.run(*command, "--dry-run").stderr
    assert not any("resolve" in path for path in hub.paths)

    hub.commit(FILES | {"data/train-0.parquet": parquet(texts(9))})
    next(project.path.glob("runs/.data/downloads/*train-0.parquet")).unlink()
    assert "train-0.parquet was replaced" in project.run(*command, "--dry-run").stderr
    assert (
        "HF_HUB_OFFLINE" in project.run(*command, "--dry-run", env={"HF_HUB_OFFLINE": "1"}).stderr
    )
    hub.is_down = True
    assert "resuming" in project.run(*command).stderr
    assert not any(
        TOKEN.encode() in file.read_bytes() for file in project.path.rglob("*.*") if file.is_file()
    )


def test_what_the_hub_refuses_or_lacks(project, hub):
    url = "hf://datasets/org/set"
    assert (
        "needs HF_TOKEN"
        in prepare(project, url, code=2, env={"HF_TOKEN": "", "HF_HOME": "/none"}).stderr
    )
    assert (
        "has no dataset org/set with the revision v9"
        in prepare(project, url + "@v9", code=2).stderr
    )
    assert "found no file" in prepare(project, url + "/dta/*", code=2).stderr
    hub.commit({"default/partial-train/0000.parquet": parquet(texts(0))}, "refs/convert/parquet")
    assert "only the first 5 GB" in prepare(project, url + "@~parquet/default").stderr


def test_a_shipped_task_fetches_its_items_unless_it_is_given_a_path(project, hub, published):
    hub.name = "baber/piqa"
    item = {"goal": "Boil", "sol1": "ice", "sol2": "heat", "label": 1}
    hub.commit({"piqa_validation.parquet": parquet([item] * 3)})
    command = ["evaluate", ROOT / "configs/tasks/piqa.toml", f"--model={published('gpt2')}"]
    assert project.json(*command)["metrics"]["piqa.items"] == 3
    assert "typo.jsonl is not a file" in project.refused(
        *command, "--set=evaluate.tasks.piqa.path=typo.jsonl"
    )

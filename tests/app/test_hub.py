"""Downloads from a hub of our own, on loopback. As on the real one, weights lie elsewhere."""

import contextlib
import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from adapters import save_adapter
from huggingface_hub import hf_hub_download, scan_cache_dir
from support import finish, summary

COMMIT = "c0ffee" + "0" * 34
TOKEN = "hf_secret"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, headers=None, body=b"", cut=False):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.server, self.command, self.path, dict(self.headers)))
        if hub.refusals and (refusal := hub.refusals.pop(0)):
            return self.answer(*refusal)
        if self.server is hub.storage:
            return self.send_weights((hub.folder / self.path[1:]).read_bytes())
        model, rest = self.path.removeprefix("/cache")[1:].split("/resolve/")
        revision, name = map(unquote, rest.split("/"))
        if model == "tiny":
            return self.answer(307, {"Location": "/org" + self.path})
        if model != "org/tiny" or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(401)
        if revision not in ("main", "refs/pr/1", COMMIT) or not (hub.folder / name).exists():
            return self.answer(404)
        content = (hub.folder / name).read_bytes()
        headers = {"X-Repo-Commit": hub.commit}
        if not name.endswith(".safetensors"):
            digest = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            if not self.path.startswith("/cache"):
                headers |= {"X-Linked-Etag": f'"{digest}"', "Location": "/cache" + self.path}
                return self.answer(307, headers, b"Temporary Redirect")
            return self.answer(200, headers | {"ETag": f'"{digest}"'}, content)
        headers["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
        headers["X-Linked-Size"] = len(content)
        return self.answer(302, headers | {"Location": f"{url_of(hub.storage)}/{name}"})

    do_HEAD = do_GET

    def send_weights(self, content):
        faults = self.server.hub.faults
        fault = faults.pop(0) if faults else None
        if fault == "busy":
            return self.answer(503, body=b"busy")
        if fault == "wrong":
            content = content[:-1] + bytes([content[-1] ^ 1])
        first = 0 if fault == "no ranges" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        return self.answer(206 if first else 200, body=content[first:], cut=fault == "cut")


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class Hub:
    def __init__(self, project, folder, stack):
        self.folder, self.commit, self.requests, self.faults = folder, COMMIT, [], []
        self.refusals = []  # for the next requests: a status with its headers, or None
        self.front, self.storage = (self.serve(stack) for _ in range(2))
        self.project, self.cache = project, project.path / "hf" / "hub"
        self.env = {
            "HF_ENDPOINT": url_of(self.front),
            "HF_HOME": str(self.cache.parent),
            "HF_HUB_CACHE": "",
            "HF_TOKEN": TOKEN,
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }

    def serve(self, stack):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.hub = self
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    def generate(self, name="org/tiny", code=0, **env):
        return self.project.run("generate", name, "--max-tokens=8", code=code, env=self.env | env)

    def weight_requests(self):
        return [headers for server, _, _, headers in self.requests if server is self.storage]


@pytest.fixture
def hub(project, published):
    with contextlib.ExitStack() as stack:
        yield Hub(project, published("llama3"), stack)


def test_planning_for_another_machine_downloads_no_weights(hub):
    plan = ["bench", "a.toml", "--dry-run", "--set=model.pretrained=org/tiny", "--set=lora.rank=4"]
    plan += ["--device=auto", "--set=run.processes=8", "--set=run.max_gpu_memory=1000GiB"]
    assert hub.project.json(*plan, env=hub.env)["trainable_parameters"] > 0
    assert hub.requests
    assert not hub.weight_requests()


@pytest.mark.parametrize("name", ["org/tiny", "tiny", "org/tiny@refs/pr/1", f"org/tiny@{COMMIT}"])
def test_a_name_is_downloaded_once_and_then_works_offline(hub, name):
    expected = hub.generate(hub.folder).stdout
    assert hub.generate(name).stdout == expected
    assert hub.weight_requests()
    assert TOKEN not in str(hub.weight_requests())

    hub.requests.clear()
    assert hub.generate(name).stdout == expected
    assert {method for _, method, _, _ in hub.requests} == {"HEAD"}
    hub.requests.clear()
    assert hub.generate(name, HF_HUB_OFFLINE="1").stdout == expected
    assert hub.requests == []


def test_the_cache_is_shared_with_huggingface_hub(hub):
    options = {"cache_dir": hub.cache, "token": TOKEN, "endpoint": url_of(hub.front)}
    hub.generate()
    for file in hub.folder.iterdir():
        cached = hf_hub_download("org/tiny", file.name, local_files_only=True, **options)
        with open(cached, "rb") as content:
            assert content.read() == file.read_bytes()
    assert scan_cache_dir(hub.cache).warnings == []


@pytest.mark.parametrize("faults", [["busy", "cut"], ["cut", "no ranges"], ["wrong"]])
def test_failures_are_tried_again(hub, faults):
    hub.faults = list(faults)
    result = hub.generate()
    assert "trying again" in result.stderr
    assert result.stdout == hub.generate(hub.folder).stdout
    assert any("Range" in headers for headers in hub.weight_requests()) == ("cut" in faults)


def test_wrong_bytes_never_enter_the_cache(hub):
    hub.faults = ["wrong"] * 5
    assert "does not match its checksum" in hub.generate(code=1).stderr
    assert list(hub.cache.glob("*/snapshots/*/*.safetensors")) == []
    assert hub.generate().stdout == hub.generate(hub.folder).stdout


def test_a_commit_that_is_a_path_is_refused(hub):
    hub.commit = "../../../escaped"
    assert "lacks the commit" in hub.generate(code=1).stderr
    assert not hub.cache.exists()


def test_refusals_say_what_to_do(hub):
    assert "needs HF_TOKEN" in hub.generate(code=2, HF_TOKEN="").stderr
    assert "no such model or revision" in hub.generate("org/tiny@v9", code=2).stderr
    assert "HF_HUB_OFFLINE" in hub.generate(code=2, HF_HUB_OFFLINE="1").stderr
    hub.requests.clear()
    assert "check the path" in hub.generate("corpus/typo", code=2).stderr
    assert hub.requests == []


def test_the_cache_serves_when_the_hub_is_down(hub):
    expected = hub.generate().stdout
    hub.front.shutdown()
    hub.front.server_close()
    result = hub.generate()
    assert (result.stdout, "using the cached" in result.stderr) == (expected, True)


def test_tokenize_needs_no_weights_and_processes_share_a_download(hub, project):
    assert project.json("tokenize", "org/tiny", stdin=b"The", env=hub.env)
    assert hub.weight_requests() == []
    for process in [project.start("generate", "org/tiny", env=hub.env) for _ in range(3)]:
        finish(process)
    assert len(hub.weight_requests()) == len(list(hub.folder.glob("*.safetensors")))


def test_a_name_serves_as_pretrained_and_for_evaluate(hub, project):
    project.run("run", "a.toml", "--set=model.pretrained=org/tiny", "--steps=9", env=hub.env)
    project.run("evaluate", "runs/a", "--model=org/tiny", env=hub.env)
    before, after = (summary(project.path / "runs" / name) for name in ("a-eval/org--tiny", "a"))
    assert after["metrics"]["validation.loss"] < before["metrics"]["validation.loss"]


def test_an_adapter_names_its_base_on_the_hub(hub):
    hub.project.run(
        "train",
        "a.toml",
        "--steps=2",
        "--set=model.pretrained=org/tiny",
        "--set=lora.rank=2",
        env=hub.env,
    )
    config = json.loads((hub.project.run_dir / "model/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("org/tiny", COMMIT)
    expected = hub.generate("runs/a").stdout
    shutil.rmtree(hub.cache)
    assert hub.generate("runs/a").stdout == expected


def test_an_adapter_on_the_hub(hub):
    adapter = save_adapter(hub.folder, hub.project.path / "adapter")
    expected, hub.folder = hub.generate(adapter).stdout, adapter
    assert hub.generate().stdout == expected
    assert hub.generate(HF_HUB_OFFLINE="1").stdout == expected


@pytest.mark.parametrize("status", [401, 503])
@pytest.mark.parametrize("answered", [0, 2])
def test_the_cache_serves_when_the_hub_answers_with_an_error(hub, status, answered):
    expected = hub.generate().stdout
    hub.refusals = [None] * answered + [(status, {})] * 99
    result = hub.generate()
    assert (result.stdout, "using the cached" in result.stderr) == (expected, True)


@pytest.mark.parametrize("headers", [{"Retry-After": 1}, {"RateLimit": '"api";r=0;t=1'}])
def test_a_rate_limit_is_waited_for(hub, headers):
    hub.refusals = [(429, headers)]
    assert "status 429; trying again in 1 s" in hub.generate().stderr


def test_variables_are_read_as_huggingface_hub_reads_them(hub):
    home = {"HOME": str(hub.project.path), "HF_TOKEN": ""}
    hub.project.write("secret", TOKEN + "\n")
    hub.generate(**home, HF_TOKEN_PATH="~/secret", HF_HUB_CACHE="~/new")
    hub.generate(**home, HUGGING_FACE_HUB_TOKEN=TOKEN, HUGGINGFACE_HUB_CACHE="~/old")
    assert {path.parent.name for path in hub.project.path.glob("*/models--*")} == {"new", "old"}
    assert "401" in hub.generate(code=2, HF_HUB_DISABLE_IMPLICIT_TOKEN="1").stderr
    assert "forbids" in hub.generate(code=2, HF_HUB_OFFLINE="", TRANSFORMERS_OFFLINE="1").stderr

"""A project with n.toml, whose nightly scores any model on a.toml's text and two tasks."""

import contextlib
import http.server
import json
import threading

from support import PROSE, strict_json

MARKUP = "</script><img src=x onerror=alert(1)> & "

CONFIG = """\
extends = "a.toml"
[evaluate.tasks.order]
kind = "multiple_choice"
path = "order.jsonl"
prompt = "{start}"
[evaluate.tasks.prose]
kind = "perplexity"
path = "order.jsonl"
text_field = "start"
"""


def write_nightly(project, gates=""):
    """The task is to tell a text from its reverse, which a model learns within a few steps."""
    words = PROSE[30_000:34_000].split()
    items = []
    for at in range(0, 400, 5):
        start, end = " ".join(words[at : at + 3]), " ".join(words[at + 3 : at + 5])
        items.append({"start": MARKUP + start, "choices": [end[::-1], end], "answer": 1})
    project.write("order.jsonl", "".join(json.dumps(item) + "\n" for item in items))
    project.write("n.toml", CONFIG + gates)
    return project.path / "runs/n-nightly"


def gate(metric, **rules):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"metric": metric, **rules}.items()]
    return "\n".join(["[[nightly.gates]]", *lines, ""])


def models(**sources):
    return [f"--set=nightly.models.{name}={source}" for name, source in sources.items()]


def history(folder):
    return [strict_json(line) for line in (folder / "history.jsonl").read_text().splitlines()]


def junit_cases(folder):
    from junitparser import JUnitXml

    return [case for suite in JUnitXml.fromfile(str(folder / "junit.xml")) for case in suite]


def failures(record):
    return {
        check["metric"] or check["rule"]: check["message"]
        for check in record["checks"]
        if not check["passed"]
    }


@contextlib.contextmanager
def serving(answer):
    """A server's URL. `answer` goes from a request and its body to a status and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def respond(self):
            status, body = answer(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = respond

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

"""An S3 server on loopback, behind a link that a test can break. It is moto, or SeaweedFS with
TRAINYARD_TEST_S3=seaweedfs, which also checks signatures."""

import contextlib
import json
import os
import socket
import threading
import uuid

from daemons import eventually, running
from jobs import free_port

KEY_ID, SECRET = "AKIDOFTESTS", "s3cr3t/of+the/tests"
IS_REAL = os.environ.get("TRAINYARD_TEST_S3") == "seaweedfs"


def client_of(port):
    import boto3
    from botocore.config import Config

    options = Config(
        retries={"total_max_attempts": 1}, request_checksum_calculation="when_required"
    )
    keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
    url = f"http://127.0.0.1:{port}"
    return boto3.client("s3", "us-east-1", endpoint_url=url, config=options, **keys)


def seaweedfs(folder, port):
    keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
    identity = {"name": "tests", "credentials": keys, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-s3", f"-s3.port={port}"]
    command += [f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-volume.max=9999"]
    command += ["-master.volumeSizeLimitMB=200", "-master.electionTimeout=1s"]
    ports = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    return command + [f"-{name}={free_port()}" for name in [*ports, "s3.port.grpc"]]


@contextlib.contextmanager
def s3_server(folder):
    port = free_port()
    moto = ["moto_server", "--host", "127.0.0.1", "--port", port]

    def takes_objects():
        with contextlib.suppress(Exception):
            client_of(port).create_bucket(Bucket="probe")
        with contextlib.suppress(Exception):
            return client_of(port).put_object(Bucket="probe", Key="a", Body=b"a")

    with running(folder, *(seaweedfs(folder, port) if IS_REAL else moto)):
        eventually(takes_objects, seconds=120)
        yield port


class Link:
    """Passes connections on to a port. Its state is "up", "down", or "silent" for a hang."""

    def __init__(self, target):
        self.target, self.state = target, "up"
        self.sent = bytearray()  # the start of each block towards the server
        self.bytes_back = 0
        self.cut_after = None  # so many more bytes from the server, and the link goes down
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.target))
                for ends in ((near, far, False), (far, near, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source, sink, is_back):
        with contextlib.suppress(OSError), source:
            while (block := source.recv(1 << 16)) and self.state != "down":
                if self.state == "silent":
                    continue
                sink.sendall(block)
                if not is_back:
                    self.sent += block[:999]
                    continue
                self.bytes_back += len(block)
                if self.cut_after is not None and self.bytes_back > self.cut_after:
                    self.state, self.cut_after = "down", None
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Bucket:
    def __init__(self, port):
        self.client, self.name, self.link = client_of(port), uuid.uuid4().hex, Link(port)
        self.client.create_bucket(Bucket=self.name)
        self.url = f"s3://{self.name}"
        self.env = {
            "AWS_ENDPOINT_URL": self.link.url,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "no_proxy": "127.0.0.1",
        }

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def names(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return [
            item["Key"].removeprefix(prefix) for page in pages for item in page.get("Contents", [])
        ]

    def whole_steps(self, prefix):
        names = self.names(prefix + "/")
        return sorted(int(name[5:11]) for name in names if name.endswith("/.complete"))


def assert_holds_no_secret(folder, *outputs):
    texts = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    for text in [*texts, *(output.encode() for output in outputs)]:
        assert SECRET.encode() not in text
        assert KEY_ID.encode() not in text

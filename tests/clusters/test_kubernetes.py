"""The files against a real API server and its controllers, on loopback. No pod runs."""

import contextlib
import json
import subprocess

import pytest
from daemons import eventually, running
from deployed import EVERY_JOB, FULL_KUBERNETES, deploy
from jobs import free_port
from support import Project


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, key, config = free_port(), folder / "key.pem", folder / "config"
    subprocess.run(["openssl", "genrsa", "-out", key], check=True)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")

    def call(*arguments, check=True):
        command = [
            "kubectl",
            f"--kubeconfig={config}",
            f"--cache-dir={folder}",
            *map(str, arguments),
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert not check or (result.returncode, result.stderr) == (0, "")
        return result.stdout

    call(
        "config",
        "set-cluster",
        "own",
        f"--server=https://127.0.0.1:{port}",
        "--insecure-skip-tls-verify",
    )
    call("config", "set-credentials", "admin", "--token=token")
    call("config", "set-context", "own", "--cluster=own", "--user=admin", "--namespace=team")
    call("config", "use-context", "own")
    with contextlib.ExitStack() as servers:
        servers.enter_context(
            running(
                folder,
                "etcd",
                f"--data-dir={folder}/etcd",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peers}",
            )
        )
        servers.enter_context(
            running(
                folder,
                "kube-apiserver",
                f"--etcd-servers={etcd}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--secure-port={port}",
                f"--cert-dir={folder}",
                f"--token-auth-file={folder}/tokens",
                "--service-account-issuer=own",
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
                "--service-cluster-ip-range=10.0.0.0/24",
            )
        )
        eventually(lambda: call("get", "--raw=/readyz", check=False) == "ok")
        servers.enter_context(
            running(
                folder,
                "kube-controller-manager",
                f"--kubeconfig={config}",
                "--secure-port=0",
                "--leader-elect=false",
                "--controllers=job,serviceaccount",
            )
        )
        call("create", "namespace", "team")
        # The strictest level, so that the API server also judges the pods' privileges.
        call(
            "label",
            "namespace",
            "team",
            *(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")),
        )
        call("create", "priorityclass", "batch", "--value=1")
        eventually(lambda: call("get", "serviceaccount", "default", check=False))
        yield call


def test_the_api_server_accepts_all_and_the_failure_policy_works(kubectl, tmp_path):
    def pods(phase):
        listed = kubectl(
            "get",
            "pods",
            "-l=job-name=d-train",
            f"--field-selector=status.phase={phase}",
            "-o=json",
        )
        return {pod["spec"]["hostname"]: pod for pod in json.loads(listed)["items"]}

    def status():
        return json.loads(kubectl("get", "job", "d-train", "-o=json"))["status"]

    def fail_first_pod(code):
        pod = eventually(lambda: pods("Pending").get("d-train-0"))
        state = {"name": "trainyard", "state": {"terminated": {"exitCode": code}}}
        patch = json.dumps({"status": {"phase": "Failed", "containerStatuses": [state]}})
        kubectl(
            "patch",
            "pod",
            pod["metadata"]["name"],
            "--subresource=status",
            "--type=merge",
            f"--patch={patch}",
        )

    project = Project(tmp_path)
    deploy(project, "kubernetes", FULL_KUBERNETES + EVERY_JOB)
    deploy(project, "kubernetes", "", "--name=least", out="least")
    created = kubectl(
        "apply", "--validate=strict", "-f", tmp_path / "out", "-f", tmp_path / "least"
    )
    assert created.count(" created") == 10

    second = eventually(lambda: pods("Pending").get("d-train-1"))
    assert second["spec"]["subdomain"] == "d-train"
    assert second["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] == "1"
    fail_first_pod(75)
    eventually(lambda: "d-train-0" in pods("Pending"))
    assert "failed" not in status()
    fail_first_pod(2)
    assert eventually(lambda: status().get("conditions"))[0]["reason"] == "PodFailurePolicy"

"""tracking.mlflow against a real `mlflow server` on loopback."""

import contextlib
import os
import signal
import uuid

import pytest
import requests
from daemons import eventually, running
from deployed import SWEEP
from jobs import ENDLESS, free_port, training
from stores import Link
from support import finish, logged, rewind, summary

TRACKED = "--set=tracking.mlflow=true"
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    command = ["mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]

    def is_up():
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health").ok

    store = f"--backend-store-uri=sqlite:///{folder}/runs.db"
    with running(folder, *command, store, cwd=folder, env=os.environ | QUIET):
        eventually(is_up)
        yield port


class Experiment:
    def __init__(self, port):
        self.api, self.link = f"http://127.0.0.1:{port}/api/2.0/mlflow/", Link(port)
        self.name = f"team's & é {uuid.uuid4()}"

    def get(self, path, **query):
        return requests.get(self.api + path, query).json()

    def runs(self):
        """By name, with their params, tags and latest metrics as dictionaries."""
        experiment = self.get("experiments/get-by-name", experiment_name=self.name).get(
            "experiment"
        )
        query = {"experiment_ids": [experiment["experiment_id"]] if experiment else []}
        found = requests.post(self.api + "runs/search", json=query).json().get("runs", [])
        runs = {
            run["info"]["run_name"]: run["info"]
            | {
                kind: {one["key"]: one["value"] for one in run["data"].get(kind, [])}
                for kind in ("params", "tags", "metrics")
            }
            for run in found
        }
        assert len(runs) == len(found)
        return runs

    def assert_has_log(self, run, run_dir, but=()):
        lines = logged(run_dir)
        for key in {key for line in lines for key in line} - {"step", *but}:
            points = self.get("metrics/get-history", run_id=run["run_id"], metric_key=key)[
                "metrics"
            ]
            expected = [(line["step"], line[key]) for line in lines if key in line]
            assert sorted((point["step"], point["value"]) for point in points) == expected, key


@pytest.fixture
def mlflow(port, monkeypatch):
    experiment = Experiment(port)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", experiment.link.url)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", experiment.name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with experiment.link.listener:
        yield experiment


def test_a_resumed_run_is_one_run_with_each_point_once(project, mlflow):
    command = ["run", "a.toml", "--steps=400", TRACKED]  # more points than a batch takes
    project.run(*command, "--set=train.pause_at=0.5", code=75)
    assert mlflow.runs()["a"]["status"] == "KILLED"
    project.run(*command, "--set=train.log_every=2")
    run = mlflow.runs()["a"]
    assert (run["status"], run["params"]["optimizer.lr"]) == ("FINISHED", "0.005")
    mlflow.assert_has_log(run, project.run_dir)
    for name, value in summary(project.run_dir)["metrics"].items():
        assert run["metrics"]["final/" + name] == value

    rewind(project.run_dir, 300)
    project.run(*command, "--set=train.log_every=2")
    mlflow.assert_has_log(
        mlflow.runs()["a"], project.run_dir, but=["train.seconds", "train.tokens_per_s"]
    )


def test_points_arrive_during_the_run_and_after_an_outage(project, mlflow):
    def has_loss():
        return "train.loss" in mlflow.runs().get("a", {"metrics": {}})["metrics"]

    with training(
        project, "train", "a.toml", *ENDLESS, TRACKED, "--set=train.log_every=20"
    ) as process:
        eventually(has_loss)
        assert mlflow.runs()["a"]["status"] == "RUNNING"
        mlflow.link.state = "down"
        eventually(lambda: "will be sent later" in (project.run_dir / "train.log").read_text())
        mlflow.link.state = "up"
        process.send_signal(signal.SIGTERM)
        finish(process, code=75)
    mlflow.assert_has_log(mlflow.runs()["a"], project.run_dir)


@pytest.mark.parametrize("outage", ["down", "silent"])
def test_a_run_ends_well_without_the_server_which_gets_it_later(project, mlflow, outage):
    mlflow.link.state = outage
    assert "MLflow is not up to date" in project.run("run", "a.toml", TRACKED).stderr
    mlflow.link.state = "up"
    assert "train: skipped" in project.run("run", "a.toml", TRACKED).stderr
    assert mlflow.runs()["a"]["status"] == "FINISHED"
    mlflow.assert_has_log(mlflow.runs()["a"], project.run_dir)


def test_trials_nest_under_their_sweep(project, mlflow):
    project.write("s.toml", 'extends = "a.toml"\nsweep.early_stop = true\n' + SWEEP)
    project.run("sweep", "s.toml", TRACKED, "--set=sweep.parallel=2")
    runs = mlflow.runs()
    parent = runs.pop("s-sweep")
    assert parent["status"] == "FINISHED"
    assert sorted(run["tags"]["trainyard.status"] for run in runs.values()) == [
        "finished",
        "pruned",
        "pruned",
    ]
    for name, run in runs.items():
        assert run["tags"]["mlflow.parentRunId"] == parent["run_id"]
        mlflow.assert_has_log(run, project.path / "runs/s-sweep/trials" / name)


def test_a_run_that_diverges_or_fails_is_failed(project, mlflow):
    project.run("run", "a.toml", TRACKED, "--lr=1e20", code=1)
    limited = ["bash", "-c", 'ulimit -f 100; exec "$@"', "bash"]
    project.run("run", "a.toml", TRACKED, "--name=b", under=limited, code=1)
    runs = mlflow.runs()
    assert [runs[name]["tags"]["trainyard.status"] for name in "ab"] == ["diverged", "failed"]
    assert {run["status"] for run in runs.values()} == {"FAILED"}


def test_the_token_goes_to_the_server_and_nowhere_else(project, mlflow):
    log = project.run(
        "train", "a.toml", "--steps=1", TRACKED, env={"MLFLOW_TRACKING_TOKEN": "t0k3n"}
    ).stderr
    assert b"Authorization: Bearer t0k3n" in mlflow.link.sent
    assert "t0k3n" not in log + str(mlflow.runs()) + (project.run_dir / "train.log").read_text()


def test_tracking_needs_a_server(project):
    for uri in ("", "file:./mlruns"):
        error = project.refused("run", "a.toml", TRACKED, env={"MLFLOW_TRACKING_URI": uri})
        assert "set MLFLOW_TRACKING_URI" in error

"""Runs a .gitlab-ci.yml's jobs as GitLab would: each in a clean checkout, with only the artifacts
and the cache that it declares."""

import itertools
import os
import re
import shlex
import shutil
import string
import subprocess
from pathlib import Path

import yaml
from support import TRAINYARD


def copy_paths(source, target, paths, excluded=()):
    dropped = {file for pattern in excluded for file in source.glob(pattern)}
    for path in paths:
        assert not Path(path).is_absolute()
        for file in [source / path, *(source / path).rglob("*")]:
            if file.is_file() and file not in dropped:
                copied = target / file.relative_to(source)
                copied.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copied)


def holds(condition, variables):
    terms = [
        re.fullmatch(r'\$(\w+) ([=!]=) "(.*)"', term).groups() for term in condition.split(" && ")
    ]
    return all((variables[name] == value) == (sign == "==") for name, sign, value in terms)


def instances(job):
    """The variables of each job that this one stands for."""
    if "parallel" not in job:
        return [{}]
    ((name, values),) = job["parallel"]["matrix"][0].items()
    return [{name: value, "CI_NODE_INDEX": str(at)} for at, value in enumerate(values, start=1)]


class Runner:
    def __init__(self, repository, scratch, api=""):
        self.repository, self.scratch, self.api = repository, scratch, api
        self.jobs = yaml.safe_load((repository / ".gitlab-ci.yml").read_text())
        self.stages = self.jobs.pop("stages")
        self.cache = scratch / "cache"
        self.numbers = itertools.count()
        self.pipelines = itertools.count()

    def run_pipeline(self, source, commit="c1", watch=lambda name, process, folder: None):
        """Returns each attempt's job and exit code. `watch` may disturb one that is running."""
        self.artifacts = self.scratch / f"artifacts-{next(self.pipelines)}"
        self.variables = {
            "CI_PIPELINE_SOURCE": source,
            "CI_COMMIT_SHA": commit,
            "CI_COMMIT_REF_SLUG": "main",
            "CI_API_V4_URL": self.api,
            "CI_PROJECT_ID": "7",
            "CI_JOB_TOKEN": "token",
        }
        attempts, failed = [], False
        for stage in self.stages:
            is_blocked = failed
            for name, job in self.jobs.items():
                rules = (rule for rule in job["rules"] if holds(rule["if"], self.variables))
                when = next(rules, {"when": "never"}).get("when", "on_success")
                if job["stage"] == stage and (
                    when == "always" or (when == "on_success" and not is_blocked)
                ):
                    for own in instances(job):
                        codes = self.run_job(name, own, watch)
                        attempts += [(name, code) for code in codes]
                        failed |= codes[-1] != 0
        return attempts

    def run_job(self, name, own=None, watch=lambda *_: None):
        retry = self.jobs[name]["retry"]
        codes = [self.attempt(name, own or {}, watch)]
        while codes[-1] in retry["exit_codes"] and len(codes) <= retry["max"]:
            codes.append(self.attempt(name, own or {}, watch))
        return codes

    def attempt(self, name, own, watch):
        job = self.jobs[name]
        folder = shutil.copytree(self.repository, self.scratch / f"job-{next(self.numbers)}")
        variables = self.variables | own
        variables |= {key: given["value"] for key, given in job.get("variables", {}).items()}
        cache = job.get("cache", {"key": "none", "paths": []})
        cached = self.cache / string.Template(cache["key"]).substitute(variables)
        copy_paths(cached, folder, cache["paths"])
        for needed in job["dependencies"]:
            for archive in sorted((self.artifacts / needed).glob("*")):
                copy_paths(archive, folder, ["."])

        path = f"{Path(TRAINYARD).parent}:{os.environ['PATH']}"
        lines = shlex.quote("\n".join(job["script"]))
        wrapped = (
            f"set -o pipefail; set -o errexit\n: | eval {lines}\nexit 0"  # as gitlab-runner does
        )
        script = ["bash", "-c", wrapped]
        with subprocess.Popen(
            script, cwd=folder, env=os.environ | variables | {"PATH": path}, start_new_session=True
        ) as process:
            watch(name, process, folder)

        if process.returncode == 0 or cache.get("when") == "always":
            shutil.rmtree(cached, ignore_errors=True)
            copy_paths(folder, cached, cache["paths"])
        artifacts = job["artifacts"]
        if process.returncode == 0 or artifacts.get("when") == "always":
            archive = (
                self.artifacts
                / name
                / string.Template(artifacts.get("name", "artifacts")).substitute(variables)
            )
            shutil.rmtree(archive, ignore_errors=True)
            copy_paths(folder, archive, artifacts["paths"], artifacts.get("exclude", []))
            copy_paths(
                folder, self.artifacts / f"{name}-reports", artifacts.get("reports", {}).values()
            )
        shutil.rmtree(folder)
        return process.returncode

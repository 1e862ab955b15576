"""What the tests of `deploy` share."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml
from nights import gate
from support import TRAINYARD

# It would do harm in YAML, a shell, a container's arguments or a unit.
AWKWARD = 'no: it\'s "$(touch harm)" `touch harm` $HOME $$ %h \\ #\n- é\u2028'

SWEEP = '[sweep.matrix]\n"optimizer.lr" = [1e-2, 3e-3, 1e-4]\n'
NIGHTLY = gate("validation.bits_per_byte", max_regression=0.02)
EVERY_JOB = f'{SWEEP}[nightly]\ntime_zone = "Europe/Berlin"\nmodels.main = "runs/d"\n{NIGHTLY}'

FULL_KUBERNETES = f"""\
[run]
device = "cuda"
[deploy]
hosts = 2
gpus = 8
memory = "200GB"
image = "team/trainyard:1"
env.NOTE = {json.dumps(AWKWARD)}
[deploy.kubernetes]
namespace = "team"
secret = "tokens"
pull_secret = "registry"
priority_class = "batch"
storage_class = "nfs"
node_selector = {{ "nvidia.com/gpu.present" = "true", rack = "012" }}
tolerations = [{{ key = "spot", value = "yes", effect = "NoExecute", tolerationSeconds = 60 }}]
"""


def deploy(project, place, text="", *flags, out="out"):
    """Writes d.toml and deploys it. The run goes to runs/d."""
    project.write("d.toml", 'extends = "a.toml"\n' + text)
    return project.json("deploy", place, "d.toml", "--out", out, *flags)


def awkward_prompt():
    return f"--set=evaluate.sample_prompt={json.dumps(AWKWARD)}"


def validate(tool, *arguments):
    result = subprocess.run(
        [Path(sys.executable).parent / tool, *arguments],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def manifest(project, file, kind):
    objects = yaml.safe_load_all((project.path / "out" / file).read_text())
    return next(one for one in objects if one["kind"] == kind)


def start_container(project, job, index=0, **overridden):
    """As the kubelet would, with the project as the volume."""

    def expanded(text):
        return re.sub(r"\$(\$|\(\w+\))", lambda found: "$" if found[1] == "$" else "?", text)

    (container,) = job["spec"]["template"]["spec"]["containers"]
    env = {one["name"]: expanded(one.get("value", str(index))) for one in container["env"]}
    env |= {
        "JOB_COMPLETION_INDEX": str(index),
        "PATH": f"{Path(TRAINYARD).parent}:{os.environ['PATH']}",
    }
    words = map(expanded, container["command"] + container["args"])
    pipe = subprocess.PIPE
    return subprocess.Popen(
        words,
        cwd=project.path,
        env=os.environ | env | overridden,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
    )

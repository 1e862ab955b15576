"""Scores a model on one task, and reads the per-item results."""

import json

from support import ROOT, sets, strict_json


def write_lines(project, name, records):
    return str(project.write(name, "".join(json.dumps(record) + "\n" for record in records)))


def task_options(task, name="t"):
    return sets({f"evaluate.tasks.{name}.{key}": value for key, value in task.items()})


def score(project, model, task, *arguments):
    project.write("e.toml", 'run.device = "cpu"')
    command = ["evaluate", "e.toml", f"--model={model}", "--out=out", *task_options(task)]
    metrics = project.json(*command, *arguments)["metrics"]
    lines = (project.path / "out/items/t.jsonl").read_text().splitlines()
    return metrics, [strict_json(line) for line in lines]


def shipped(project, model, name, records, *arguments):
    path = write_lines(project, "t.jsonl", records)
    options = task_options({"path": path}, name)
    config = ROOT / "configs/tasks" / f"{name.split('_')[0]}.toml"
    metrics = project.json(
        "evaluate", config, f"--model={model}", "--out=shipped", *options, *arguments
    )
    lines = (project.path / f"shipped/items/{name}.jsonl").read_text().splitlines()
    return metrics["metrics"], [json.loads(line) for line in lines]

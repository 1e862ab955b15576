"""A project with s.toml, whose sweep goes to runs/s-sweep."""

import csv

MATRIX = """
[sweep]
parallel = 2
[sweep.matrix]
"optimizer.lr" = [1e-2, 3e-3, 1e-4]
"train.batch_size" = [6, 12]
"""

# Each would do harm in HTML, CSV, OpenMetrics or a path.
HOSTILE = [
    '=HYPERLINK("x"),[a]/../b',
    '</script><img src=x onerror=alert(1)>\\\n"é\x1b[31m',
]


def write_sweep(project, text=MATRIX):
    project.write("s.toml", 'extends = "a.toml"\n' + text)
    return project.path / "runs/s-sweep"


def results(folder):
    with (folder / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def without_timings(rows):
    varying = {"train.seconds", "train.tokens_per_s", "train.peak_gib", "train.energy_kwh"}
    return [{key: row[key] for key in row.keys() - varying} for row in rows]


def launches(folder):
    """How often each trial has started to train."""
    return {
        log.parent.name: log.read_text().count("batches of")
        for log in folder.glob("trials/*/train.log")
    }

"""bench --profile"""

import json
import os

import pytest
from jobs import processes


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_table_adds_up_to_the_trace(project, device):
    result = project.json("bench", "a.toml", f"--device={device}", processes(2), "--profile")
    table = {row["work"]: row for row in result["profile"]}
    assert sum(row["percent"] for row in table.values()) == pytest.approx(100)
    assert table["attention"]["calls"] == table["attention gradient"]["calls"] == 2
    assert table["attention"]["tflops"] > 0

    events = json.loads((project.path / "bench-trace.json").read_text())["traceEvents"]
    if device == "cpu":
        traced = [event for event in events if event["name"] == "attention"]
        listed = table["attention"]["ms"]
    else:
        traced = [e for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
        listed = sum(row["ms"] for row in table.values())
        assert table["adamw"]["gb_per_s"] > 0
    steps = 3
    assert sum(event["dur"] for event in traced) / 1e3 == pytest.approx(steps * listed, rel=1e-3)


def test_a_trace_with_no_place_is_refused_before_the_steps(project):
    os.mkfifo(project.path / "pipe")
    for place in ("missing/trace.json", "corpus", "a.toml/trace.json", "pipe"):
        assert "--out" in project.refused("bench", "a.toml", "--profile", "--out", place)
    assert "--profile" in project.refused("bench", "a.toml", "--out", "trace.json")

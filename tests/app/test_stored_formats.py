"""What a release has stored opens whole, at another path."""

import subprocess

import pytest
from nights import history
from support import (
    ROOT,
    Project,
    assert_same_but_for_rounding,
    logged,
    read_shards,
    summary,
    weights,
)


@pytest.fixture(params=["formats-1"])
def stored(request, tmp_path):
    archive = ROOT / f"tests/fixtures/{request.param}.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", tmp_path], check=True)
    return Project(tmp_path)


def test_shards_are_used_as_they_are(stored):
    assert stored.run("prepare", "a.toml", "--name=new").stderr.count(": cached for") == 3
    splits = stored.json("prepare", "a.toml")
    starts = [read_shards(splits[split]["folder"])[1] for split in ("train", "validation")]
    assert sum(map(len, starts)) == 200


def test_a_checkpoint_resumes_to_the_end_of_the_unbroken_run(stored):
    paused = stored.path / "runs/paused"
    before = logged(paused)
    stored.run("run", "a.toml", "--name=paused")
    assert logged(paused)[:10] == before
    assert_same_but_for_rounding(paused, stored.run_dir)


def test_a_run_is_up_to_date_and_its_model_scores_the_same(stored):
    assert set(stored.json("run", "runs/a", "--dry-run")["stages"].values()) == {"up to date"}
    again = stored.json("evaluate", "a.toml", "--model=runs/a")["metrics"]
    for metric in ("validation.loss", "end.perplexity"):
        assert again[metric] == pytest.approx(summary(stored.run_dir)["metrics"][metric], rel=1e-4)


def test_a_sweep_keeps_its_trials(stored):
    trials = sorted(stored.path.glob("runs/a-sweep/trials/*"))
    before = [(weights(trial), logged(trial)) for trial in trials]
    ranked = stored.json("sweep", "a.toml")["trials"]
    assert sorted(trial["trial"] for trial in ranked) == [trial.name for trial in trials]
    assert [(weights(trial), logged(trial)) for trial in trials] == before


def test_a_history_goes_on_from_its_baseline(stored):
    folder = stored.path / "runs/a-nightly"
    before = history(folder)
    stored.run("nightly", "a.toml", "--night=3")
    *kept, tonight = history(folder)
    assert kept == before
    assert tonight["baseline"]["validation.loss"] == before[0]["metrics"]["validation.loss"]

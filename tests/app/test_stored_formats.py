"""What a release has stored opens whole, at another path."""

import shutil
import subprocess

import pytest
from nights import history
from support import (
    ROOT,
    Project,
    assert_same_but_for_rounding,
    logged,
    read_shards,
    snapshot,
    summary,
    weights,
)


def unpack(name, folder):
    archive = ROOT / f"tests/fixtures/{name}.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", folder], check=True)
    return Project(folder)


@pytest.fixture(params=["formats-1", "tuning-1"])
def stored(request, tmp_path):
    return unpack(request.param, tmp_path)


@pytest.fixture
def chats(tmp_path):
    return unpack("chats-1", tmp_path)


@pytest.fixture
def tuning(tmp_path):
    return unpack("tuning-1", tmp_path)


def test_shards_are_used_as_they_are(stored):
    assert stored.run("prepare", "a.toml", "--name=new").stderr.count(": cached for") == 3
    splits = stored.json("prepare", "a.toml")
    starts = [read_shards(splits[split]["folder"])[1] for split in ("train", "validation")]
    assert sum(map(len, starts)) == 200


@pytest.mark.parametrize("stored", ["formats-1", "sharded-2", "tuning-1"], indirect=True)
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


@pytest.mark.parametrize(
    ("name", "has_shards"), [("right", True), ("right", False), ("weighted", True)]
)
def test_a_paused_fine_tuning_ends_on_the_examples_that_it_began_with(chats, name, has_shards):
    if not has_shards:
        shutil.rmtree(chats.path / "runs/.data")
    chats.run("run", f"{name}.toml")
    assert_same_but_for_rounding(chats.path / f"runs/{name}", chats.path / f"runs/{name}-unbroken")
    plan = chats.json("run", f"runs/{name}-unbroken", "--dry-run")
    assert (plan["stages"]["train"], plan["stages"]["evaluate"]) == ("up to date", "up to date")


def test_a_new_run_gets_the_corrected_examples(chats):
    old = summary(chats.path / "runs/weighted-unbroken")["metrics"]
    new = chats.json("run", "weighted.toml", "--name=new")["metrics"]
    assert new["validation.tokens"] < old["validation.tokens"]


def test_without_its_wrongly_encoded_shards_a_run_says_how_to_go_on(chats):
    shutil.rmtree(chats.path / "runs/.data")
    error = chats.json("run", "weighted.toml", code=2)["error"]
    assert "has been corrected since" in error
    chats.run("run", "weighted.toml", *error[error.index("--name") :].split())
    chats.run("run", "weighted.toml", "--name=weighted-unbroken")  # a finished run needs no shards


@pytest.mark.parametrize("name", ["lora", "dpo"])
def test_a_paused_adapter_finds_its_base_and_ends_as_the_unbroken_one(tuning, name):
    paused = tuning.path / f"runs/{name}"
    before = logged(paused)
    tuning.run("run", f"{name}.toml")
    assert logged(paused)[:5] == before
    assert_same_but_for_rounding(paused, tuning.path / f"runs/{name}-unbroken")


def test_an_export_is_up_to_date_and_scores_as_its_adapter(tuning):
    before = snapshot(tuning.path / "merged")
    tuning.run("export", "runs/lora-unbroken", "--out=merged")
    assert snapshot(tuning.path / "merged") == before
    found = tuning.json("evaluate", "lora.toml", "--model=merged", "--set=model.quantize=none")
    stored = summary(tuning.path / "runs/lora-unbroken")["metrics"]
    assert found["metrics"]["validation.loss"] == pytest.approx(stored["validation.loss"], rel=1e-4)


def test_a_tpe_sweep_keeps_its_proposals_and_adds_one(tuning):
    before = {trial.name for trial in tuning.path.glob("runs/tpe-sweep/trials/*")}
    ranked = tuning.json("sweep", "tpe.toml", "--set=sweep.samples=12")["trials"]
    assert len(ranked) == 12
    assert before < {trial["trial"] for trial in ranked}

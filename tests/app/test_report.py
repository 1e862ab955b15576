"""What `report` prints, read by other people's parsers."""

import json
import statistics

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from sweeps import HOSTILE, results, write_sweep


def test_text_stays_text_in_csv(hostile):
    prompts = {row["evaluate.sample_prompt"] for row in results(hostile.sweep_dir)}
    assert prompts == {"'" + HOSTILE[0], HOSTILE[1]}


def test_prometheus_reads_the_metrics_with_their_labels(hostile):
    families = text_string_to_metric_families((hostile.sweep_dir / "metrics.txt").read_text())
    samples = {family.name: family.samples for family in families}["trainyard_validation_loss"]
    assert {sample.labels["evaluate_sample_prompt"] for sample in samples} == set(HOSTILE)
    expected = {row["trial"]: float(row["validation.loss"]) for row in results(hostile.sweep_dir)}
    assert {sample.labels["trial"]: sample.value for sample in samples} == expected
    own = next(hostile.sweep_dir.glob("trials/*/metrics.txt")).read_text()
    assert "trainyard_step" in [family.name for family in text_string_to_metric_families(own)]


def test_markdown_and_the_terminal_get_no_markup(hostile):
    markdown = hostile.run("report", hostile.sweep_dir, "--format=markdown").stdout
    assert r"\</script\>\<img" in markdown
    assert len(markdown.split("\n\n")[0].splitlines()) == 2 + 4
    assert "\x1b" not in hostile.run("report", hostile.sweep_dir, "--format=text").stdout


def test_seeds_are_reported_as_mean_and_spread(hostile):
    groups = hostile.json("report", hostile.sweep_dir, "--format=json")["groups"]
    scores = [float(row["validation.bits_per_byte"]) for row in results(hostile.sweep_dir)[:2]]
    assert [group["seeds"] for group in groups] == [2, 2]
    assert groups[0]["mean"] == pytest.approx(statistics.mean(scores))
    assert groups[0]["deviation"] == pytest.approx(statistics.stdev(scores))


def test_a_lucky_seed_and_a_trial_without_final_scores_do_not_win(hostile, tmp_path):
    project = hostile.copied_to(tmp_path / "copy")
    folder = project.path / "runs/s-sweep"
    first, second, third, fourth = (row["trial"] for row in results(folder))
    for trial, change in [(second, {"status": "diverged"}), (third, {"evaluation": None})]:
        file = folder / "trials" / trial / "summary.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | change | {"self_checksum": None}))
    ranks = [(trial["trial"], trial["rank"]) for trial in project.json("report", folder)["trials"]]
    assert ranks == [(fourth, 1), (first, 2), (third, None), (second, None)]


def test_a_report_replaces_nothing_of_the_users(swept, tmp_path):
    project = swept.copied_to(tmp_path / "copy")
    mine = project.write("runs/best.toml", "mine")
    best = project.path / "runs/s-sweep/best.toml"
    before = best.read_text()
    project.run("report", "runs")
    project.run("report", "runs/s-sweep", "--metric=train.seconds")
    assert (mine.read_text(), best.read_text()) == ("mine", before)
    assert "is a file" in project.refused("report", "runs", "--out=corpus/prose.txt")


def test_any_runs_compare_with_warnings_where_they_should_not(copy):
    other = ["--set=tokenizer.vocab_size=400", "--set=data.validation_fraction=0.2"]
    copy.run("run", "a.toml", *other, "--name=b", "--set=run.time_limit=0.001s", code=75)
    report = copy.json("report", "runs", "--out=both.html")
    assert [(run["trial"], run["rank"]) for run in report["trials"]] == [("a", 1), ("b", None)]
    assert report["trials"][1]["settings"] == {
        "tokenizer.vocab_size": 400,
        "data.validation_fraction": 0.2,
    }
    assert len(report["warnings"]) == 2
    assert "validation data differs" in (copy.path / "both.html").read_text()
    assert "use validation.bits_per_byte" in copy.refused(
        "report", "runs/a", "runs/b", "--metric=validation.loss"
    )
    assert "no run has it" in copy.refused("report", "runs/a", "--metric=loss")
    assert "is no run, sweep or evaluation" in copy.refused("report", "corpus")


@pytest.mark.parametrize("file", ["manifest.json", "summary.json", "metrics.jsonl", "config.toml"])
def test_one_damaged_trial_does_not_spoil_the_report(swept, tmp_path, file):
    project = swept.copied_to(tmp_path / "copy")
    next(project.path.glob(f"runs/s-sweep/trials/*/{file}")).write_bytes(b'{"step": "\xff"}\n[')
    statuses = [trial["status"] for trial in project.json("report", "runs/s-sweep")["trials"]]
    assert len(statuses) == 6
    assert statuses[:5] == ["finished"] * 5


def test_a_base_shares_a_table_with_its_fine_tune(copy):
    tuning = ["run", "a.toml", "--name=tuned", "--steps=30", "--set=model.pretrained=runs/a"]
    copy.run(*tuning, "--lr=0.5")
    base = copy.json("evaluate", "a.toml", "--model=runs/a")
    ranking = copy.json("report", "runs/tuned", "runs/a-eval")
    assert [trial["trial"] for trial in ranking["trials"]] == ["a", "tuned"]
    assert ranking["trials"][0]["metrics"] == base["metrics"]
    assert ranking["warnings"] == []
    assert "pretrained" in (copy.path / "report/best.toml").read_text()
    copy.run("evaluate", "a.toml", "--model=runs/a", "--set=data.validation_fraction=0.2")
    assert "scored on different tokens" in copy.run("report", "runs/tuned", "runs/a-eval").stdout


def test_a_repeated_seed_counts_once(copy):
    copy.run("run", "a.toml", "--name=again")
    assert "Over the seeds" not in copy.run("report", "runs").stdout
    copy.run("run", "a.toml", "--name=other", "--set=run.seed=2")
    ranking = copy.json("report", "runs")
    scores = {trial["metrics"][ranking["metric"]] for trial in ranking["trials"]}
    (group,) = ranking["groups"]
    assert group["seeds"] == len(scores) == 2
    assert group["mean"] == pytest.approx(sum(scores) / 2)


@pytest.mark.parametrize("columns", [40, 80])
def test_the_text_keeps_to_the_terminal_and_loses_nothing(copy, columns):
    prompt = "Ångström" * 20
    other = ["--set=model.size=tiny", "--steps=1", f"--set=evaluate.sample_prompt={prompt}"]
    copy.run("run", "a.toml", "--name=b", *other)
    command = ["report", "runs", "--format=text"]
    whole = copy.run(*command, env={"COLUMNS": ""}).stdout
    text = copy.run(*command, env={"COLUMNS": str(columns)}).stdout
    assert max(map(len, text.splitlines())) <= columns < len(whole.splitlines()[0])
    assert set(whole.split()) - set(text.split()) == {prompt}
    assert prompt in "".join(text.split())


def test_a_best_value_at_the_edge_is_pointed_out(swept, project):
    (warning,) = swept.json("report", swept.sweep_dir, "--dry-run")["warnings"]
    assert "optimizer.lr, 0.01, lies at the upper edge" in warning
    # The best rate is inside, and no weight decay is less than 0.
    matrix = "optimizer.lr = [1e-5, 1e-2, 3.0]\noptimizer.weight_decay = [0, 20, 40]"
    write_sweep(project, "[sweep.matrix]\n" + matrix)
    assert project.json("sweep", "s.toml", "--steps=30")["warnings"] == []

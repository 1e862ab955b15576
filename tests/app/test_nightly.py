"""Real evaluations, night after night. A run's earlier checkpoints serve as worse models."""

import json
import shutil
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from jobs import ENDLESS, assert_all_end, children_of, training
from nights import MARKUP, failures, gate, history, junit_cases, models, serving, write_nightly
from pages import opened
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from support import checkpoint, finish, logged, summary, wait_for

BITS = "validation.bits_per_byte"


def night(project, name, source, *flags, code=0):
    result = project.json(
        "nightly", "n.toml", f"--night={name}", *models(main=source), *flags, code=code
    )
    assert result["status"] == ("failed" if code else "passed")
    return result["models"]["main"]


def with_weights(source, folder, change):
    from safetensors.numpy import load_file, save_file

    shutil.copytree(source, folder)
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] = change(weights["lm_head.weight"])
    save_file(weights, folder / "model.safetensors")
    return folder


def test_a_series_of_nights(project, finished, browser):
    steps = [checkpoint(finished.run_dir, step) for step in (60, 50, 40, 30)]
    folder = write_nightly(project)
    ungated = project.json(
        "nightly",
        "n.toml",
        "--set=nightly.dir=ungated",
        *models(**dict(zip("abcd", steps, strict=True))),
    )
    bits = [record["metrics"][BITS] for record in ungated["models"].values()]
    assert bits[0] == pytest.approx(summary(finished.run_dir)["metrics"][BITS])
    # No single step down is beyond this, and nor are the first two together.
    allowed = 1.01 * max(bits[2] / bits[0] - 1, *(b / a - 1 for a, b in pairwise(bits)))
    write_nightly(project, gate(BITS, max_regression=allowed))

    assert "there is no baseline" in failures(night(project, 1, steps[0], code=3))[BITS]
    assert night(project, 1, steps[0], "--accept")["accepted"]
    for name, model in enumerate(steps[:3], start=2):
        night(project, name, model)
    for name in (5, 6):
        record = night(project, name, steps[3], code=3)
        assert record["baseline"][BITS] == bits[0]
    assert [line["status"] for line in history(folder)] == ["passed"] * 4 + ["failed"] * 2

    assert [case.result[0].text for case in junit_cases(folder) if case.result] == [
        failures(record)[BITS]
    ]
    families = text_string_to_metric_families((folder / "metrics.txt").read_text())
    values = {family.name: family.samples[0].value for family in families}
    assert (values["trainyard_validation_bits_per_byte"], values["trainyard_nightly_passed"]) == (
        bits[3],
        0,
    )
    ended = datetime.fromisoformat(record["time"]).timestamp()
    assert values["trainyard_nightly_timestamp_seconds"] == int(ended)
    assert "failed 1 of 2 checks" in (folder / "summary.md").read_text()
    page_text = (folder / "report.html").read_text()
    (folder / "report.html").unlink()
    project.run("report", folder)
    assert (folder / "report.html").read_text() == page_text
    with opened(browser, folder) as page:
        chart = "Chart.getChart(document.querySelector('#trends canvas')).data.datasets"
        drawn = page.evaluate(f"{chart}.map((line) => line.data)")
        assert drawn[:2] == [[bits[0], *bits, bits[3]], [bits[0]] * 6]
        allowed = record["checks"][-1]["limit"]
        assert drawn[2] == pytest.approx([bits[0] * (1 + allowed)] * 6)
        page.check("#all-scores")
        assert page.locator("#trends canvas").count() > 5

    night(project, 7, steps[3], "--accept")
    assert night(project, 8, steps[3])["baseline"][BITS] == bits[3]
    assert len(list((folder / "scores").iterdir())) == 3


def test_task_gates_test_the_items_from_a_committed_baseline(project, finished, browser):
    from scipy import stats

    def items(record, task):
        lines = (folder / "scores" / record["scores"] / f"items/{task}.jsonl").read_text()
        return [json.loads(line) for line in lines.splitlines()]

    gates = gate("order.accuracy", max_regression=0) + gate("prose.bits_per_byte", max_regression=0)
    folder = write_nightly(project, '[nightly]\nbaseline = "baseline.json"\n' + gates)
    good = night(project, 1, finished.run_dir, "--accept")
    assert good["metrics"]["train.tokens"] == summary(finished.run_dir)["metrics"]["train.tokens"]
    before = {task: items(good, task) for task in ("order", "prose")}
    committed = (project.path / "baseline.json").read_bytes()
    shutil.rmtree(folder)

    inverted = with_weights(finished.run_dir / "model", project.path / "inverted", lambda w: -w)
    bad = night(project, 2, inverted, code=3)
    pairs = {task: list(zip(before[task], items(bad, task), strict=True)) for task in before}
    flips = [a["accuracy"] - b["accuracy"] for a, b in pairs["order"]]
    lost, gained = flips.count(1), flips.count(-1)
    losses = [a["log_likelihood"] - b["log_likelihood"] for a, b in pairs["prose"]]
    expected = [
        stats.binomtest(lost, lost + gained, alternative="greater").pvalue,
        stats.ttest_1samp(losses, 0, alternative="greater").pvalue,
    ]
    assert [check["p"] for check in bad["checks"][1:]] == pytest.approx(
        expected, rel=1e-6, abs=1e-12
    )
    assert set(failures(bad)) == {"order.accuracy", "prose.bits_per_byte"}
    with opened(browser, folder) as page:
        listed = page.locator("#flips details[open] tbody tr").all_inner_texts()
        assert (len(listed), sum("\tlost\t" in row for row in listed)) == (lost + gained, lost)
        assert all(MARKUP in row for row in listed)

    changed = night(project, 3, finished.run_dir, "--set=evaluate.tasks.order.limit=70", code=3)
    assert list(failures(changed)) == ["order.accuracy"]
    assert "other evaluation data" in failures(changed)["order.accuracy"]
    assert (project.path / "baseline.json").read_bytes() == committed


def test_missing_and_broken_models_fail_and_call_the_webhook_once(project, finished, swept):
    calls = []

    def hook(request, body):
        calls.append((request.path, request.headers["Content-Type"], json.loads(body)))
        return (503 if len(calls) == 1 else 200), b""

    folder = write_nightly(project, gate("validation.bits", max=99, models=["sweep"]))
    nan = with_weights(finished.run_dir / "model", project.path / "nan", lambda w: w * float("nan"))
    command = [
        "nightly",
        "n.toml",
        "--accept",
        *models(gone="runs/<b>&", nan=nan, sweep=swept.sweep_dir),
    ]
    with serving(hook) as url:
        env = {"TRAINYARD_WEBHOOK": url + "/secret"}
        logs = [project.run(*command, code=3, env=env).stderr for _ in range(2)]
        (project.path / "order.jsonl").unlink()
        project.refused(*command, env=env)

    gone, broken, sweep = history(folder)
    assert "does not exist" in failures(gone)["evaluated"]
    assert "not finite" in failures(broken)["evaluated"]
    assert list(failures(sweep)) == ["validation.bits"]
    assert "trials/" in sweep["source"]
    assert not (folder / "baseline.json").exists()
    assert "runs/<b>&" in junit_cases(folder)[0].result[0].text
    assert [body["status"] for _, _, body in calls] == ["failed", "failed", "error"]
    assert calls[1][:2] == ("/secret", "application/json")
    assert "runs/&lt;b>&amp;" in calls[1][2]["text"]
    assert "secret" not in "".join(logs)


def test_a_run_is_scored_while_it_trains_and_a_damaged_checkpoint_is_passed_over(project):
    write_nightly(project)
    with training(project, "train", "a.toml", ENDLESS[0], "--set=checkpoint.keep=2", past_step=35):
        record = night(project, 1, "runs/a")
    scored = logged(project.run_dir)[record["step"] - 1]
    assert record["metrics"]["validation.loss"] == pytest.approx(scored["train.loss"], rel=0.5)

    *_, older, newest = sorted(project.run_dir.glob("checkpoints/step-*"))
    (newest / "model.safetensors").write_bytes((older / "model.safetensors").read_bytes())
    assert night(project, 2, "runs/a")["source"].endswith(older.name)
    assert newest.exists()


def test_a_config_trains_afresh_each_night_and_survives_kills_and_double_firing(project):
    folder = write_nightly(project, "[nightly]\nkeep = 1\n")
    command = [
        "nightly",
        "n.toml",
        *models(main="a.toml"),
        "--steps=400",
        "--set=checkpoint.keep=1",
    ]

    def under_way(*flags):
        process = project.start(*command, *flags)
        saved = set(folder.glob("runs/*/*/checkpoints/step-*"))
        wait_for(lambda: set(folder.glob("runs/*/*/checkpoints/step-*")) - saved, process)
        return process

    killed = under_way("--night=1")
    children = children_of(killed)
    killed.kill()
    assert_all_end(children)
    stopped = under_way()
    stopped.terminate()
    finish(stopped, code=75)
    for twin in [project.start(*command, "--night=1") for _ in range(2)]:
        finish(twin)
    (run,) = folder.glob("runs/*/main-*")
    assert run.parent.name == "1"
    assert [line["step"] for line in logged(run)] == list(range(1, 401))

    project.run(*command, "--night=2")
    first, second = history(folder)
    assert (first["weights"], first["metrics"][BITS]) == (
        second["weights"],
        second["metrics"][BITS],
    )
    assert [path.name for path in folder.glob("runs/*")] == ["2"]


def test_a_night_is_named_in_its_time_zone(project):
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):  # never on the same date
        before = datetime.now(ZoneInfo(zone)).date()
        plan = project.json("nightly", "a.toml", "--dry-run", f"--set=nightly.time_zone={zone}")
        assert plan["night"] in (str(before), str(datetime.now(ZoneInfo(zone)).date()))


def test_what_is_refused(project):
    write_nightly(project, gate(BITS, max=9, models=["other"]))
    assert "not in nightly.models" in project.refused("nightly", "n.toml")
    assert "no nightly folder" in project.refused("nightly", "a.toml", "--set=nightly.dir=corpus")
    assert "--night" in project.refused("nightly", "a.toml", "--night=../x")
    assert "no known zone" in project.refused(
        "nightly", "a.toml", "--set=nightly.time_zone=Europe/Berlim"
    )
    project.write("runs/a-nightly/baseline.json", "<<<<<<< HEAD")
    assert "--accept" in project.refused("nightly", "a.toml")


def test_gates_that_hardly_hold_and_a_lost_history_give_warnings(project, finished):
    def warnings(*flags):
        return project.run("nightly", "n.toml", *models(main=finished.run_dir), *flags).stderr

    write_nightly(project)
    assert "there is no [[nightly.gates]]" in warnings("--dry-run")
    folder = write_nightly(project, gate("validation.loss", max_regression=2))
    assert "allows 200% worse" in warnings("--accept", "--night=1")
    assert "the history has no night" not in warnings("--night=2")
    (folder / "history.jsonl").unlink()
    assert "the history has no night since 1 was accepted" in warnings("--night=3")


def test_the_run_of_another_config_with_the_same_name_gets_a_warning(finished, tmp_path):
    project = finished.copied_to(tmp_path / "copy")
    project.write("other/a.toml", (project.path / "a.toml").read_text())
    shutil.copytree(project.path / "corpus", project.path / "other/corpus")
    assert "another project" in project.run("nightly", "other/a.toml", "--dry-run").stderr
    assert "another project" not in finished.run("nightly", "a.toml", "--dry-run").stderr


def test_without_the_ratchet_a_rollback_passes(project, finished):
    write_nightly(project, gate(BITS, max_regression=0))
    accepted = checkpoint(finished.run_dir, 30)
    night(project, 1, accepted, "--accept")
    night(project, 2, finished.run_dir)
    night(project, 3, accepted, code=3)
    record = night(project, 4, accepted, "--set=nightly.ratchet=false")
    assert record["baseline"][BITS] == record["metrics"][BITS]


def test_a_regression_that_may_be_noise_is_a_warning(project, finished, browser):
    folder = write_nightly(project, gate("order.accuracy", max_regression=0))
    night(project, 1, finished.run_dir, "--accept")
    worse = with_weights(finished.run_dir / "model", project.path / "worse", lambda w: -w)
    assert night(project, 2, worse, "--set=nightly.significance=0")["checks"][1]["p"] > 0
    text = (folder / "summary.md").read_text()
    assert "passed, with 1 warning" in text
    assert "| WARNING |" in text
    (warned,) = (case for case in junit_cases(folder) if case.result)
    assert warned.is_skipped
    assert warned.result[0].text.startswith("warning: ")
    with opened(browser, folder) as page:
        assert (
            page.locator("#headline.warning, #checks td.warning, #nights td.warning").count() == 3
        )


def test_a_dry_run_refuses_only_gates_that_can_never_pass(project, finished):
    write_nightly(
        project,
        '[evaluate.tasks.word]\nkind = "last_word"\npath = "order.jsonl"\ntext_field = "start"\n',
    )
    config = (project.path / "n.toml").read_text()
    metrics = night(project, 1, finished.run_dir)["metrics"]
    project.write("n.toml", config + "".join(gate(name, min=0) for name in metrics))
    project.run("nightly", "n.toml", "--dry-run")
    project.write("n.toml", config + gate("train.loss", max=1))
    of_checkpoint = models(main=checkpoint(finished.run_dir, 10))
    assert "is no finished run" in project.refused("nightly", "n.toml", "--dry-run", *of_checkpoint)
    for name in ("order.perplexity", "ordre.accuracy", "train.lr", "validation.bpb"):
        project.write("n.toml", config + gate(name, min=0, max=1))
        assert f"gives no metric {name}" in project.refused("nightly", "n.toml", "--dry-run")


def test_a_night_with_an_older_date_is_not_the_latest(project, finished, browser):
    folder = write_nightly(project, gate(BITS, max_regression=0))
    night(project, "2020-01-05", finished.run_dir, "--accept")
    night(project, "2020-01-04", checkpoint(finished.run_dir, 10), code=3)
    assert "2020-01-05 passed" in (folder / "summary.md").read_text()
    assert project.json("report", folder)["night"] == "2020-01-05"
    with opened(browser, folder) as page:
        names = page.locator("#nights tbody td:first-child").all_inner_texts()
        assert names == ["2020-01-05", "2020-01-04"]
    night(project, "2999-01-01", finished.run_dir)
    today = project.json("nightly", "n.toml", *models(main=finished.run_dir), env={"TZ": "AAA+12"})
    assert project.json("report", folder)["night"] == today["night"]

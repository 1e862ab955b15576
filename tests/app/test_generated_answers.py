"""Tasks of the kind "generate", with lm-evaluation-harness as the judge, and their scorers."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest
from nights import MARKUP, failures, gate, models
from pages import opened
from scoring import score, shipped, task_options, write_lines
from support import PROSE, checkpoint, sets, summary

WORDS = PROSE[:3000].split()
TASK = {"kind": "generate", "prompt": "{q}", "max_tokens": 10, "path": "t.jsonl"}


def questions(count=12, answer="x"):
    return [{"q": " ".join(WORDS[at : at + 2 + at % 5]), "answer": answer} for at in range(count)]


def half_right(project, model, task, records):
    """The same items, of which each second has the model's own output as its answer."""
    write_lines(project, "t.jsonl", records)
    _, items = score(project, model, task)
    for record, item in list(zip(records, items, strict=True))[::2]:
        record["answer"] = item["output"].strip() or "x"
    return write_lines(project, "t.jsonl", records)


@pytest.mark.parametrize(
    "options",
    [
        {"stop": ["e", " a"]},
        {"fewshot": 2, "description": "Go on.\n\n"},
        {"fewshot": 2, "description": "Go on.", "chat": True},
    ],
    ids=["stop", "fewshot", "chat"],
)
def test_outputs_and_scores_equal_the_harnesss(project, chat_model, options):
    from harness import score_with_harness

    task = TASK | options | {"fewshot_path": write_lines(project, "shots.jsonl", questions(3))}
    task["path"] = half_right(project, chat_model, task, questions())
    metrics, items = score(project, chat_model, task)
    theirs, outputs = score_with_harness(str(chat_model), task, "cpu", batch_size=1)
    assert [item["output"] for item in items] == outputs
    assert 0 < metrics["t.exact_match"] < 1
    assert metrics == pytest.approx({"t.items": 12} | {f"t.{key}": theirs[key] for key in theirs})


def test_a_long_prompt_is_cut_as_the_harness_cuts_it(project, published):
    from harness import score_with_harness

    records = [{"q": " ".join(WORDS[:200]), "answer": "x"}]
    task = TASK | {"path": write_lines(project, "t.jsonl", records)}
    _, [item] = score(project, published("gpt2"), task)
    assert [item["output"]] == score_with_harness(str(published("gpt2")), task, "cpu", 1)[1]
    log = project.run(
        "evaluate", "e.toml", "--model", published("gpt2"), *task_options(task)
    ).stderr
    assert "1 of 1 prompts lose their start" in log


@pytest.fixture(scope="module")
def parrot(published, tmp_path_factory):
    """A model that has learnt to follow each of these questions with its text."""
    from support import Project

    texts = ["So 3.\n#### 1,200.", "It is $18.", "#### 7\n#### 8", "No idea", "PARIS É"]
    project = Project(tmp_path_factory.mktemp("parrot"))
    pairs = [
        {"prompt": f"Question: {at}\nAnswer:", "completion": " " + text}
        for at, text in enumerate(texts)
    ]
    files = {"data.train": write_lines(project, "a.jsonl", pairs)}
    files["data.validation"] = write_lines(project, "b.jsonl", pairs)
    settings = {"model.pretrained": str(published("smollm2")), "train.batch_size": 5}
    project.run("train", "a.toml", "--steps=150", "--lr=2e-2", *sets(files | settings))
    return project.run_dir


def test_gsm8k_extracts_and_compares_as_the_harness_does(project, parrot):
    import lm_eval
    import yaml
    from lm_eval.api.metrics import exact_match_hf_evaluate
    from lm_eval.filters.extraction import RegexFilter

    answers = ["2 and 3 make\n#### 1200", "#### 18", "#### 8", "#### 0"]
    records = [{"question": at, "answer": answer} for at, answer in enumerate(answers)]
    options = task_options({"fewshot": 0, "max_tokens": 40, "fewshot_path": "t.jsonl"}, "gsm8k")
    _, items = shipped(project, parrot, "gsm8k", records, *options)
    assert [item["exact_match"] for item in items] == [1, 0, 0, 0]
    assert [item["exact_match_flexible"] for item in items] == [1, 1, 1, 0]

    config = yaml.safe_load((Path(lm_eval.__file__).parent / "tasks/gsm8k/gsm8k.yaml").read_text())
    ignored = config["metric_list"][0]["regexes_to_ignore"]
    for name, way in zip(
        ["exact_match", "exact_match_flexible"], config["filter_list"], strict=True
    ):
        extract = RegexFilter(
            way["filter"][0]["regex_pattern"], way["filter"][0].get("group_select", 0)
        )
        for item, answer in zip(items, answers, strict=True):
            [found] = extract.apply([[item["output"]]], [{}])
            assert item[name] == exact_match_hf_evaluate(found, [answer], ignored)["exact_match"]


def test_answers_may_be_numbers_lists_and_of_another_case(project, parrot):
    answers = {1: 18, 3: ["yes", "No idea"], 4: "Paris é"}
    write_lines(project, "t.jsonl", [{"q": at, "answer": value} for at, value in answers.items()])
    task = TASK | {"prompt": "Question: {q}\nAnswer:", "max_tokens": 40}
    for options, expected in [
        ({}, [0, 1, 0]),
        ({"ignore_case": True}, [0, 1, 1]),
        ({"extract": r"\$(\d+)"}, [1, 0, 0]),
    ]:
        _, items = score(project, parrot, task | options)
        assert [item["exact_match"] for item in items] == expected


@pytest.mark.parametrize("processes", [2, 3])
def test_ranks_give_the_same_outputs(project, published, processes):
    for count in (1, 20):
        write_lines(project, "t.jsonl", questions(count))
        alone = score(project, published("gpt2"), TASK, "--set=run.threads=1")
        options = sets({"run.threads": 1, "run.processes": processes})
        assert score(project, published("gpt2"), TASK, *options) == alone


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ({"answer": None}, {}, "t.jsonl:1: the answer is null"),
        ({"answer": []}, {}, "t.jsonl:1: the answer is []"),
        ({}, {"answer": "gold"}, "q, answer"),
        ({}, {"extract": "(a"}, "a regular expression"),
        ({}, {"extract": "\ba"}, "single quotes"),
        ({}, {"ignore": [",", "\bthe\b"]}, "single quotes"),
        ({}, {"stop": [""]}, "holds an empty string"),
        ({}, {"choices": "c"}, "has no effect"),
        ({}, {"scorer_timeout": "1s"}, "without scorer"),
        ({}, {"scorer": ["python3 grade.py"]}, "There is no shell"),
        ({}, {"scorer": ["./a.toml"]}, "must be executable"),
    ],
)
def test_a_bad_task_is_refused_before_training(project, record, options, message):
    write_lines(project, "t.jsonl", [{"q": "q", "answer": "a"} | record])
    assert message in project.refused("run", "a.toml", *task_options(TASK | options))


GRADE = """\
import json, sys
for line in sys.stdin:
    item = json.loads(line)
    assert item["prompt"] == item["record"]["q"]
    print(len(item["output"]) * float(item["record"]["weight"]) * float(sys.argv[1]))
"""


def test_a_scorer_runs_beside_its_config_and_counts_as_an_input(copy):
    def evaluates(config):
        return "evaluate: skipped" not in copy.run("run", config).stderr

    copy.write("sub/t.csv", "q,weight\nThe value,1\n$(touch x); `y`,3\n")
    copy.write("sub/grade it.py", GRADE)
    task = TASK | {"path": "t.csv", "scorer": [sys.executable, "grade it.py", "0.5"]}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in task.items())
    copy.write("sub/a.toml", f'extends = "../a.toml"\n[evaluate.tasks.t]\n{lines}')
    assert evaluates("sub/a.toml")
    [file] = (copy.run_dir / "items").iterdir()
    first, second = [json.loads(line) for line in file.read_text().splitlines()]
    scores = [len(first["output"]) * 0.5, len(second["output"]) * 1.5]
    assert [first["score"], second["score"]] == scores
    metrics = summary(copy.run_dir)["metrics"]
    assert metrics["t.score"] == sum(scores) / 2
    assert "t.exact_match" not in metrics

    assert not evaluates("runs/a")
    copy.write("sub/grade it.py", GRADE.replace("print(", "print(1 + "))
    assert evaluates("runs/a")
    assert summary(copy.run_dir)["metrics"]["t.score"] == metrics["t.score"] + 1


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 1; echo 1; exit 4", "exited with 4"),
        ("kill -TERM $$; echo 1; echo 1", "was killed by SIGTERM"),
        ("echo 1", "wrote 1 number for 2 items"),
        ("seq 3", "wrote 3 numbers for 2 items"),
        ("echo 1; echo nan", 'wrote "nan" where a number for item 1 was due'),
        (r"printf '\377\033'", "where a number for item 0 was due"),
        ("sleep 999 & echo $! > child; wait", "has not ended after 2s"),
    ],
)
def test_a_failed_scorer_fails_its_task_and_keeps_the_outputs(project, published, script, message):
    write_lines(project, "t.jsonl", questions(2))
    options = task_options(TASK | {"scorer": ["sh", "-c", script], "scorer_timeout": "2s"})
    project.write("e.toml", 'run.device = "cpu"')
    command = ["evaluate", "e.toml", f"--model={published('gpt2')}", "--out=out", *options]
    error = project.json(*command, code=1)["error"]
    assert error.startswith("the task t failed: its scorer")
    assert message in error
    assert not (project.path / "out/summary.json").exists()
    assert (project.path / "out/items/t.unscored.jsonl").read_text().count('"output"') == 2
    if (project.path / "child").exists():
        status = Path("/proc", (project.path / "child").read_text().strip(), "status")
        time.sleep(0.1)
        assert not status.exists() or "zombie" in status.read_text()


def test_a_report_of_task_scores_alone_says_how_to_rank_them(project, published):
    write_lines(project, "t.jsonl", [{"q": "q", "answer": "a"}])
    score(project, published("smollm2"), TASK)
    assert "give --metric one of t.exact_match" in project.run("report", "out").stdout


def test_a_sweep_ranks_by_a_score(project):
    write_lines(project, "t.jsonl", [record | {"weight": 1} for record in questions()])
    project.write("grade.py", GRADE)
    fixed = {key: value for key, value in TASK.items() if key != "max_tokens"}
    task = task_options(fixed | {"scorer": [sys.executable, "grade.py", "1"]})
    sweep = sets({"sweep.metric": "t.score", "train.steps": 10})
    matrix = "--set=sweep.matrix={evaluate.tasks.t.max_tokens=[2, 9, 5]}"
    trials = project.json("sweep", "a.toml", *task, *sweep, matrix)["trials"]
    scores = [trial["metrics"]["t.score"] for trial in trials]
    assert scores == sorted(set(scores), reverse=True)


def test_a_nightly_gates_outputs_and_shows_those_that_flipped(project, finished, browser):
    from scipy import stats

    def night(name, model, *flags, code=0):
        command = ["nightly", "n.toml", f"--night={name}", *models(main=model), *flags]
        record = project.json(*command, code=code)["models"]["main"]
        lines = (folder / "scores" / record["scores"] / "items/t.jsonl").read_text().splitlines()
        return record, [json.loads(line) for line in lines]

    records = [{"q": MARKUP + record["q"], "answer": "x", "weight": 1} for record in questions(40)]
    half_right(project, finished.run_dir, TASK, records)
    project.write("grade.py", GRADE.replace("print(", 'print(item["exact_match"] + '))
    task = TASK | {"answer": "answer", "scorer": [sys.executable, "grade.py", "0.001"]}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in task.items())
    gates = gate("t.exact_match", max_regression=0) + gate("t.score", max_regression=0)
    project.write("n.toml", f"nightly.baseline = 'b.json'\n[evaluate.tasks.t]\n{lines}{gates}")
    folder = project.path / "runs/n-nightly"
    _, before = night(1, finished.run_dir, "--accept")
    bad, now = night(2, checkpoint(finished.run_dir, 10), code=3)

    pairs = list(zip(before, now, strict=True))
    flips = [a["exact_match"] - b["exact_match"] for a, b in pairs]
    lost, gained = flips.count(1), flips.count(-1)
    losses = [a["score"] - b["score"] for a, b in pairs]
    expected = [
        stats.binomtest(lost, lost + gained, alternative="greater").pvalue,
        stats.ttest_1samp(losses, 0, alternative="greater").pvalue,
    ]
    assert [check["p"] for check in bad["checks"][1:]] == pytest.approx(
        expected, rel=1e-6, abs=1e-12
    )
    assert "t.exact_match" in failures(bad)
    with opened(browser, folder) as page:
        table = page.locator("#flips details", has_text="t.exact_match")
        assert table.locator("th").all_text_contents()[-2:] == ["output before", "output now"]
        at = flips.index(1)
        cells = table.locator("tbody tr").first.locator("td").all_text_contents()
        outputs = [before[at]["output"], now[at]["output"]]
        assert cells == [str(at), "lost", records[at]["q"], " " + records[at]["answer"], *outputs]

    shutil.rmtree(folder)  # the committed baseline alone still serves the test
    assert night(3, checkpoint(finished.run_dir, 10), code=3)[0]["checks"] == bad["checks"]

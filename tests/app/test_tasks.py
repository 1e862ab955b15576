"""Tasks, with lm-evaluation-harness as the judge."""

import json
import math
import random
import zipfile
from pathlib import Path

import pytest
import torch
import yaml
from published import load
from scoring import score, shipped, task_options, write_lines
from support import PROSE, sets, summary
from transformers import AutoTokenizer

LINES = [line for line in PROSE[:30_000].splitlines() if len(line.split()) > 5]
CHOICE_TASK = {"kind": "multiple_choice", "prompt": "Q: {query}\nA:", "answer": "gold"}


def questions(count=12):
    draw = random.Random(1)
    return [
        {
            "query": " ".join(draw.sample(LINES, 5 if index == 3 else 1)).strip(),
            "choices": ["é", "A", "B", " ".join(draw.choice(LINES).split()[:4])][: 3 + index % 2],
            "gold": index % 3,
        }
        for index in range(count)
    ]


def assert_agree(project, model, task):
    from harness import score_with_harness

    metrics, items = score(project, model, task)
    their_metrics, their_items = score_with_harness(str(model), task, "cpu", batch_size=8)
    for item, theirs in zip(items, their_items, strict=True):
        ours = item.get("log_likelihoods") or [item["log_likelihood"]]
        assert ours == pytest.approx(theirs, abs=1e-3)
    assert their_metrics
    assert {name: metrics["t." + name] for name in their_metrics} == pytest.approx(
        their_metrics, rel=1e-4
    )
    return metrics


@pytest.mark.parametrize("kind", ["gpt2", "llama2", "llama3"])
@pytest.mark.parametrize(
    "options", [{"limit": 10}, {"prompt": "{query}:\n", "fewshot": 2}], ids=["plain", "fewshot"]
)
def test_multiple_choice(project, published, kind, options):
    task = CHOICE_TASK | {"path": write_lines(project, "t.jsonl", questions())} | options
    assert assert_agree(project, published(kind), task)["t.items"] == options.get("limit", 12)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["gpt2", "llama2", "llama3"])
def test_a_gpu_gives_the_scores_of_the_cpu(project, published, kind):
    task = CHOICE_TASK | {"path": write_lines(project, "t.jsonl", questions())}
    _, expected = score(project, published(kind), task)
    _, items = score(project, published(kind), task, "--device=cuda")
    for item, on_cpu in zip(items, expected, strict=True):
        assert item["log_likelihoods"] == pytest.approx(on_cpu["log_likelihoods"], abs=1e-3)


def test_an_item_is_never_its_own_example(project, published):
    task = CHOICE_TASK | {"path": write_lines(project, "t.jsonl", questions()), "fewshot": 1}
    expected = score(project, published("gpt2"), task)
    assert score(project, published("gpt2"), task | {"fewshot_path": "t.jsonl"}) == expected


@pytest.mark.parametrize("chat", [False, True])
def test_a_description_and_the_chat_template(project, chat_model, chat):
    options = {"description": "A quiz.\n\n", "chat": chat, "fewshot": 2, "limit": 5}
    path = write_lines(project, "t.jsonl", questions())
    assert_agree(project, chat_model, CHOICE_TASK | {"path": path} | options)


def test_texts_in_the_chat_template(project, chat_model):
    path = write_lines(project, "t.jsonl", [{"text": line.strip()} for line in LINES[:3]])
    assert_agree(project, chat_model, {"kind": "last_word", "path": path, "chat": True})

    _, items = score(project, chat_model, {"kind": "perplexity", "path": path, "chat": True})
    encode = AutoTokenizer.from_pretrained(chat_model).encode
    start = "<|im_start|>user\n<|im_end|>\n<|im_start|>assistant"
    expected = log_likelihood(
        chat_model, encode(f"{start}\n{LINES[0].strip()}"), len(encode(start))
    )
    assert items[0]["log_likelihood"] == pytest.approx(expected, abs=1e-3)


def test_last_word(finished, project):
    model = finished.run_dir / "model"
    options = ["--temperature=0", "--max-tokens=6"]
    texts = [line.strip() for line in LINES[:8]]
    for prompt in ("The value of", "If the", "is called in"):  # passages that it gets right
        words = project.json("generate", model, "--prompt", prompt, *options)["text"].split(" ")
        texts.append(" ".join([prompt + words[0], *words[1:2]]).rstrip())
    path = write_lines(project, "t.jsonl", [{"text": text} for text in texts])
    metrics = assert_agree(project, model, {"kind": "last_word", "path": path})
    assert 0 < metrics["t.accuracy"] < 1


@pytest.mark.parametrize("kind", ["gpt2", "smollm2", "llama3"])
def test_perplexity_over_many_windows(project, published, kind):
    texts = [PROSE[:3000], "Short é", PROSE[3000:3400]]
    path = write_lines(project, "t.jsonl", [{"text": text} for text in texts])
    assert (
        assert_agree(project, published(kind), {"kind": "perplexity", "path": path})["t.items"] == 3
    )


def log_likelihood(folder, tokens, first):
    logs = load(folder)(torch.tensor([tokens[:-1]])).logits[0].log_softmax(-1)
    return sum(logs[at - 1, tokens[at]].item() for at in range(first, len(tokens)))


def test_exactly_one_prefix_token(project, published):
    path = write_lines(project, "t.jsonl", [{"text": "The value"}, {"text": "<s>The value"}])
    _, items = score(project, published("llama3"), {"kind": "perplexity", "path": path})
    tokens = AutoTokenizer.from_pretrained(published("llama3")).encode("The value")
    expected = log_likelihood(published("llama3"), tokens, 1)
    assert [item["log_likelihood"] for item in items] == pytest.approx([expected] * 2, abs=1e-4)


def test_an_empty_answer_is_never_certain(project, published):
    record = {"query": "The value.", "choices": ["", "x"], "gold": 1}
    task = CHOICE_TASK | {"path": write_lines(project, "t.jsonl", [record])}
    metrics, [item] = score(project, published("gpt2"), task)
    assert item["log_likelihoods"][0] < -1
    assert metrics["t.accuracy_norm"] == 1


def test_answers_in_every_form(project, published):
    records = questions()
    for record in records:
        gold, choices = record["gold"], record["choices"]
        record |= {"letter": "abc"[gold], "text": choices[gold], "number": str(gold + 1)}
        record |= {"nested": {"text": choices, "label": list("WXYZ")}, "key": "WXYZ"[gold]}
        record["float"] = float(gold)
    project.write("array.json", "\ufeff" + json.dumps(records, indent=2))
    project.write("labels.lst", "".join(f"{record['gold']}\r\n" for record in records))
    task = {"kind": "multiple_choice", "prompt": "{query}", "path": "array.json"}
    for form in [
        {"answer": "gold"},
        {"answer": "letter"},
        {"answer": "float"},
        {"answer": "text"},
        {"labels": "labels.lst"},
        {"answer": "number", "choice_labels": ["1", "2", "3", "4"]},
        {"answer": "key", "choices": "nested.text", "choice_labels": "nested.label"},
        {"answer": "gold", "choices": ["choices.0", "choices.1", "choices.2"]},
    ]:
        _, items = score(project, published("gpt2"), task | form)
        assert [item["answer"] for item in items] == [record["gold"] for record in records], form


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ({"gold": 7}, {}, "t.jsonl:1: the answer 7 is none of the 2 choices"),
        ({"choices": ["1", "0"]}, {}, "set it to one"),
        ({"choices": "ab"}, {}, "must lead to a list of strings"),
        ({}, {"prompt": "{question}"}, "query, choices, gold"),
        ({}, {"prompt": "{query"}, "other braces doubled"),
        ({}, {"fewshot": 1}, "more than the 0 examples"),
        ({}, {"path": "none.jsonl"}, "is not a file"),
        ({}, {"text_field": "query"}, "has no effect"),
        ({}, {"limt": 3}, "did you mean evaluate.tasks.t.limit"),
    ],
)
def test_a_bad_task_is_refused_before_training(project, record, options, message):
    write_lines(project, "t.jsonl", [{"query": "q", "choices": ["a", "b"], "gold": 0} | record])
    task = CHOICE_TASK | {"path": "t.jsonl"} | options
    assert message in project.refused("run", "a.toml", *task_options(task))


def test_a_repeated_item_is_not_its_own_example(project, published):
    items = questions(3)
    path = write_lines(project, "t.jsonl", [*items[:2], items[0], items[2]])
    assert_agree(project, published("gpt2"), CHOICE_TASK | {"path": path, "fewshot": 1})


TABLE_TASK = CHOICE_TASK | {"choices": ["A", "B", "C"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "query,A,B,C,gold\nHow?,x,y,z,1.0\n"),
        ("t.jsonl", '{"query": "How?", "A": "x", "B": "y", "C": "z", "gold": [1]}'),
    ],
)
def test_an_index_may_be_a_float_or_in_a_list(project, published, name, content):
    project.write(name, content)
    project.write("e.toml", 'run.device = "cpu"')
    options = task_options(TABLE_TASK | {"path": name})
    result = project.run("evaluate", "e.toml", f"--model={published('gpt2')}", "--out=o", *options)
    assert json.loads((project.path / "o/items/t.jsonl").read_text())["answer"] == 1
    assert "t, 1 item\n" in result.stderr


def test_an_empty_choice_and_a_stray_quote_do_not_pass_silently(project):
    project.write("t.csv", "query,A,B,C,gold\nHow?,x,,z,0\n")
    error = project.refused("run", "a.toml", *task_options(TABLE_TASK | {"path": "t.csv"}))
    assert "t.csv:2: choice 2 is empty" in error
    project.write("t.tsv", 'query\tA\tB\tC\tgold\n"Open\tx\ty\tz\t0\nIt is 5"\tx\ty\tz\t1\n')
    log = project.run(
        "run", "a.toml", "--dry-run", *task_options(TABLE_TASK | {"path": "t.tsv"})
    ).stderr
    assert "t.tsv:2: a quoted cell holds tabs and line breaks" in log


def test_an_archive_of_items_names_the_members_that_it_skips(project, published):
    with zipfile.ZipFile(project.path / "t.zip", "w") as archive:
        archive.writestr("a.jsonl", "".join(json.dumps(item) + "\n" for item in questions()))
        archive.writestr("more.txt", "Further items.")
    options = task_options(CHOICE_TASK | {"path": "t.zip"})
    log = project.run("evaluate", "a.toml", f"--model={published('gpt2')}", *options).stderr
    assert "t.zip/more.txt: is skipped" in log


@pytest.mark.parametrize("processes", [2, 3])
def test_ranks_give_the_same_scores(project, published, processes):
    for count in (1, 150):
        task = CHOICE_TASK | {"path": write_lines(project, "t.jsonl", questions(count))}
        alone = score(project, published("gpt2"), task, "--set=run.threads=1")
        options = sets({"run.threads": 1, "run.processes": processes})
        assert score(project, published("gpt2"), task, *options) == alone


def test_a_run_is_scored_again_when_its_tasks_change(copy):
    def evaluates(*arguments):
        stderr = copy.run("run", *arguments).stderr
        assert "train: skipped" in stderr
        return "evaluate: skipped" not in stderr

    write_lines(copy, "t.jsonl", questions())
    assert evaluates("a.toml", *task_options(CHOICE_TASK | {"path": "t.jsonl"}))
    assert not evaluates("runs/a")
    write_lines(copy, "t.jsonl", questions(5))
    assert evaluates("runs/a")
    assert "trainyard_t_items 5" in (copy.run_dir / "metrics.txt").read_text()
    assert evaluates("a.toml")
    assert "t.items" not in summary(copy.run_dir)["metrics"]
    assert not (copy.run_dir / "items").exists()


def test_a_sweep_ranks_by_accuracy(project):
    task = CHOICE_TASK | {"path": write_lines(project, "t.jsonl", questions(60))}
    sweep = sets({"sweep.metric": "t.accuracy_norm", "train.steps": 10})
    matrix = "--set=sweep.matrix={optimizer.lr=[0, 0.1], evaluate.tasks.t.limit=[7, 60]}"
    trials = project.json("sweep", "a.toml", *task_options(task), *sweep, matrix)["trials"]
    scores = [trial["metrics"]["t.accuracy_norm"] for trial in trials]
    assert scores == sorted(scores, reverse=True) != sorted(scores)


def test_hellaswag_is_tidied_as_the_harness_does(project, published):
    from datasets import Dataset
    from lm_eval.tasks.hellaswag.utils import process_docs

    endings = [" [substeps] Do it.  [step] Now ", "b [title] c [x", "d", "e"]
    records = [
        {
            "activity_label": "Home",
            "ctx_a": "[header] How [title] Go",
            "ctx_b": start,
            "endings": endings,
            "label": 2,
        }
        for start in ("", "the TV")
    ]
    _, items = shipped(project, published("gpt2"), "hellaswag", records)
    tidy = write_lines(project, "tidy.jsonl", process_docs(Dataset.from_list(records)))
    task = CHOICE_TASK | {"prompt": "{query}", "path": tidy}
    assert items == score(project, published("gpt2"), task)[1]


def test_wikitext_is_tidied_as_the_harness_does(project, published):
    from lm_eval.tasks.wikitext.preprocess_wikitext import process_results, wikitext_detokenizer

    page = (
        " = = = = A = = B = = = \n The boys ' N dog 's 3 @.@ 5 @-@ m ( a [ b ] { c } ) , "
        "\" x \" ' y ' : z ; 1 @,@ 000 ! 5 ° C ? /' 1/ end . \n"
    )
    metrics, items = shipped(project, published("gpt2"), "wikitext", [{"page": page}])
    tidy = write_lines(project, "tidy.jsonl", [{"text": wikitext_detokenizer({"page": page})}])
    _, [expected] = score(project, published("gpt2"), {"kind": "perplexity", "path": tidy})
    assert items[0]["hash"] == expected["hash"]
    log, words = process_results({"page": page}, [expected["log_likelihood"]])["word_perplexity"]
    assert metrics["wikitext.word_perplexity"] == pytest.approx(math.exp(-log / words))


def test_mmlu_is_prompted_as_the_harness_does(project, chat_model):
    import lm_eval
    from datasets import Dataset
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    def records(subject, first):
        return [
            {"question": f" {line}\n", "subject": subject, "choices": list("wxyz"), "answer": at}
            for at, line in enumerate(LINES[first : first + 3])
        ]

    test, dev = records("college_physics", 0), records("college_physics", 3)
    examples = write_lines(project, "dev.jsonl", records("anatomy", 6) + dev)
    options = task_options({"fewshot": 2, "fewshot_path": examples}, "mmlu")
    _, items = shipped(project, chat_model, "mmlu", test, *options)

    folder = Path(lm_eval.__file__).parent / "tasks/mmlu/default"
    config = yaml.safe_load((folder / "mmlu_college_physics.yaml").read_text())
    config |= yaml.safe_load((folder / config.pop("include")).read_text())
    splits = {"test": Dataset.from_list(test), "dev": Dataset.from_list(dev)}
    config |= {"custom_dataset": lambda **_: splits, "num_fewshot": 2}
    theirs = lm_eval.simple_evaluate(
        HFLM(str(chat_model), device="cpu"),
        tasks=[ConfigurableTask(config=config)],
        task_manager=TaskManager(include_defaults=False),
    )["samples"]["mmlu_college_physics"]
    for item, sample in zip(items, theirs, strict=True):
        expected = [answer[0] for answer in sample["filtered_resps"]]
        assert item["log_likelihoods"] == pytest.approx(expected, abs=1e-3)
        assert item["accuracy"] == sample["acc"]


def test_the_other_shipped_tasks_read_their_published_form(project, published):
    arc = {
        "question": "Why?",
        "choices": {"text": ["a", "b"], "label": ["1", "2"]},
        "answerKey": "2",
    }
    challenge = f"--set=evaluate.tasks.arc_challenge.path={project.path / 't.jsonl'}"
    assert shipped(project, published("gpt2"), "arc_easy", [arc], challenge)[1][0]["answer"] == 1
    piqa = {"goal": "Boil", "sol1": "ice", "sol2": "heat", "label": 1}
    assert shipped(project, published("gpt2"), "piqa", [piqa])[1][0]["answer"] == 1
    assert shipped(project, published("gpt2"), "lambada", [{"text": "a b"}])[1][0]["word"] == "b"

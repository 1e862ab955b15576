"""Scores one of our tasks with lm-evaluation-harness, for tests and for compare_scores.py."""

import json
import re
from pathlib import Path
from typing import Any

import datasets
import lm_eval
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

Settings = dict[str, Any]

OUR_NAMES = {"acc": "accuracy", "acc_norm": "accuracy_norm"}


def definition(task: Settings) -> tuple[Settings, list[str]]:
    """The harness's settings for the task's kind, and its metrics."""
    if task["kind"] == "perplexity":
        settings = {
            "output_type": "loglikelihood_rolling",
            "doc_to_text": "",
            "doc_to_target": "text",
        }
        return settings, ["bits_per_byte", "word_perplexity"]
    if task["kind"] == "last_word":
        return {
            "output_type": "loglikelihood",
            "doc_to_text": lambda doc: doc["text"].rpartition(" ")[0],
            "doc_to_target": lambda doc: " " + doc["text"].rpartition(" ")[2],
        }, ["acc", "perplexity"]
    return {
        "output_type": "multiple_choice",
        "doc_to_text": lambda doc: task["prompt"].format(**doc),
        "doc_to_choice": task.get("choices", "choices"),
        "doc_to_target": task["answer"],
    }, ["acc", "acc_norm"]


def score_with_harness(
    model: str, task: Settings, device: str, batch_size: int
) -> tuple[dict[str, float], list[list[float]]]:
    """The metrics by our names, and each item's log-likelihoods. The task's file is JSON Lines."""
    with Path(task["path"]).open(encoding="utf-8") as file:
        items = datasets.Dataset.from_list([json.loads(line) for line in file])
    settings, metrics = definition(task)
    settings |= {
        "task": "ours",
        "custom_dataset": lambda **_: {"test": items},
        "test_split": "test",
        "fewshot_split": "test",
        "fewshot_config": {"sampler": "first_n"},
        "num_fewshot": task.get("fewshot", 0),
        "metric_list": [{"metric": name} for name in metrics],
    }
    # For whole documents the harness puts its prefix token before the tokenizer's own.
    adds_begin = False if task["kind"] == "perplexity" else None
    output = lm_eval.simple_evaluate(
        HFLM(
            model, dtype="float32", device=device, batch_size=batch_size, add_bos_token=adds_begin
        ),
        tasks=[ConfigurableTask(config=settings)],
        task_manager=TaskManager(include_defaults=False),
        limit=task.get("limit"),
        bootstrap_iters=1000 if task["kind"] == "multiple_choice" else 0,
    )
    scores = {
        OUR_NAMES.get(name[1], name[1]) + (name[2] or ""): value
        for key, value in output["results"]["ours"].items()
        if (name := re.fullmatch(r"(\w+?)(_stderr)?,none", key)) and not isinstance(value, str)
    }
    samples = sorted(output["samples"]["ours"], key=lambda sample: sample["doc_id"])
    return scores, [
        [answer if isinstance(answer, float) else answer[0] for answer in sample["filtered_resps"]]
        for sample in samples
    ]

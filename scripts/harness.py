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


def generation(task: Settings) -> Settings:
    """The harness extracts from the output alone, and ignores GSM8K's working in the answer."""

    def extraction(pattern: str | None, match: int) -> list[Settings]:
        step: Settings = {"function": "regex", "regex_pattern": pattern, "group_select": match}
        return [step if pattern else {"function": "remove_whitespace"}, {"function": "take_first"}]

    filters = [{"name": "none", "filter": extraction(task.get("extract"), 0)}]
    if "extract_flexible" in task:
        filters.append({"name": "flexible", "filter": extraction(task["extract_flexible"], -1)})
    metric = {
        "metric": "exact_match",
        "regexes_to_ignore": [*task.get("ignore", []), "(?s).*#### "],
        "ignore_case": task.get("ignore_case", False),
    }
    return {
        "output_type": "generate_until",
        "doc_to_text": lambda doc: task["prompt"].format(**doc),
        "doc_to_target": task.get("answer", "answer"),
        "generation_kwargs": {
            "until": task.get("stop", []),
            "max_gen_toks": task.get("max_tokens", 256),
            "do_sample": False,
        },
        "filter_list": filters,
        "metric_list": [metric],
    }


def definition(task: Settings) -> tuple[Settings, list[str]]:
    """The harness's settings for the task's kind, and its metrics."""
    if task["kind"] == "generate":
        return generation(task), []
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


def read_items(path: str) -> datasets.Dataset:
    with Path(path).open(encoding="utf-8") as file:
        return datasets.Dataset.from_list([json.loads(line) for line in file])


def score_with_harness(
    model: str, task: Settings, device: str, batch_size: int, dtype: str = "float32"
) -> tuple[dict[str, float], list[Any]]:
    """The metrics by our names, and each item's log-likelihoods or output. Files are JSON Lines."""
    splits = {"test": read_items(task["path"])}
    if "fewshot_path" in task:
        splits["train"] = read_items(task["fewshot_path"])
    own, metrics = definition(task)
    settings = {
        "task": "ours",
        "custom_dataset": lambda **_: splits,
        "test_split": "test",
        "description": task.get("description", ""),
        "fewshot_split": list(splits)[-1],
        "fewshot_config": {"sampler": "first_n"},
        "num_fewshot": task.get("fewshot", 0),
        "metric_list": [{"metric": name} for name in metrics],
    } | own
    # For whole documents the harness puts its prefix token before the tokenizer's own.
    adds_begin = False if task["kind"] == "perplexity" else None
    output = lm_eval.simple_evaluate(
        HFLM(model, dtype=dtype, device=device, batch_size=batch_size, add_bos_token=adds_begin),
        tasks=[ConfigurableTask(config=settings)],
        task_manager=TaskManager(include_defaults=False),
        limit=task.get("limit"),
        bootstrap_iters=1000 if task["kind"] in ("multiple_choice", "generate") else 0,
        apply_chat_template=task.get("chat", False),
        fewshot_as_multiturn=task.get("chat", False),
    )
    scores = {
        OUR_NAMES.get(name[1], name[1]) + ("_flexible" if name[3] else "") + (name[2] or ""): value
        for key, value in output["results"]["ours"].items()
        if (name := re.fullmatch(r"(\w+?)(_stderr)?,(?:none|(flexible))", key))
        and not isinstance(value, str)
    }
    samples = [sample for sample in output["samples"]["ours"] if sample["filter"] == "none"]
    samples.sort(key=lambda sample: sample["doc_id"])
    if task["kind"] == "generate":
        return scores, [sample["resps"][0][0] for sample in samples]
    return scores, [
        [answer if isinstance(answer, float) else answer[0] for answer in sample["filtered_resps"]]
        for sample in samples
    ]

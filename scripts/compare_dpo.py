"""Trains one epoch of DPO with Trainyard and with TRL in turns, on the same pairs.

    compare_dpo.py preferences.json HuggingFaceTB/SmolLM2-135M-Instruct

The file is a JSON list of pairs in ShareGPT's layout. Both sides train all weights, and both times
include loading, tokenizing, the reference's log-probabilities and saving the model. Ours is that of
the whole process, with its validation and a sync to the disk; TRL's leaves out starting Python and
its imports. On a CPU, TRL needs TRITON_INTERPRET=1, and its time then means nothing.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer

ROOT = Path(__file__).resolve().parent.parent
ROLES = {"human": "user", "gpt": "assistant", "system": "system"}
CONTEXT = 1024

Pair = dict[str, Any]


def trl_trainer(
    model: Any, reference: Any, tokenizer: Any, pairs: list[Pair], folder: Path, **options: Any
) -> Any:
    """With our defaults for Adam, a constant rate, and no weight decay."""
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    usual: dict[str, Any] = {
        "bf16": False,
        "gradient_checkpointing": False,
        "adam_beta2": 0.95,
        "logging_steps": 1,
    }
    usual |= {"lr_scheduler_type": "constant", "save_strategy": "no", "report_to": "none"}
    config = DPOConfig(str(folder / "trl"), max_length=CONTEXT + 1, **(usual | options))
    data = Dataset.from_list(pairs)
    return DPOTrainer(model, reference, config, train_dataset=data, processing_class=tokenizer)


def in_trls_layout(pair: Pair) -> Pair:
    parts = {
        "prompt": pair["conversations"],
        "chosen": [pair["chosen"]],
        "rejected": [pair["rejected"]],
    }
    return {
        name: [{"role": ROLES[turn["from"]], "content": turn["value"]} for turn in turns]
        for name, turns in parts.items()
    }


def time_ours(arguments: argparse.Namespace, pairs: list[Pair], folder: Path) -> float:
    (folder / "train.json").write_text(json.dumps(pairs))
    (folder / "validation.json").write_text(json.dumps(pairs[:1]))
    settings = {
        "model.pretrained": arguments.model,
        "model.context": CONTEXT,
        "data.train": "train.json",
        "data.validation": "validation.json",
        "train.batch_size": arguments.batch_size,
        "run.device": arguments.device,
        "run.dir": "run",
        "checkpoint.keep": 0,
    }
    (folder / "dpo.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    )
    start = time.monotonic()
    subprocess.check_output([arguments.trainyard, "train", folder / "dpo.toml"])
    return time.monotonic() - start


def time_trl(arguments: argparse.Namespace, pairs: list[Pair], folder: Path, at_once: int) -> float:
    on_gpu = arguments.device == "cuda"
    start = time.monotonic()
    model, reference = (
        AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32) for _ in range(2)
    )
    trainer = trl_trainer(
        model,
        reference,
        AutoTokenizer.from_pretrained(arguments.model),
        [in_trls_layout(pair) for pair in pairs],
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=at_once,
        gradient_accumulation_steps=arguments.batch_size // at_once,
        use_cpu=not on_gpu,
        bf16=on_gpu,
    )
    trainer.train()
    print(f"TRL at a micro-batch size of {at_once}: {time.monotonic() - start:.1f} s before saving")
    trainer.save_model()
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("model")
    parser.add_argument("--pairs", type=int, help="how many of the first to take; by default all")
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument(
        "--micro-batch-size", type=int, nargs="+", default=[1], help="TRL's; the fastest counts"
    )
    parser.add_argument("--trainyard", default=str(ROOT / "build" / "trainyard"))
    arguments = parser.parse_args()
    pairs = json.loads(arguments.file.read_text())[: arguments.pairs]
    with tempfile.TemporaryDirectory() as folder:
        ours = time_ours(arguments, pairs, Path(folder))
        theirs = {
            size: time_trl(arguments, pairs, Path(folder), size)
            for size in arguments.micro_batch_size
        }
    ratio = min(theirs.values()) / ours
    print(
        json.dumps({"trainyard_s": ours, "trl_s_by_micro_batch_size": theirs, "speed_ratio": ratio})
    )


if __name__ == "__main__":
    main()

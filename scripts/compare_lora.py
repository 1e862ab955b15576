"""Trains LoRA adapters for one epoch here and with peft, and prints the validation losses.

    compare_lora.py HuggingFaceTB/SmolLM2-135M-Instruct gsm8k-train.jsonl gsm8k-test.jsonl

The records have a question and an answer. Both sides take the same ones and the same learning
rates, but each tokenizes, shuffles and initializes by itself. Each --variant is a further run of
ours, with these settings.
"""

import argparse
import json
import random
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

ROOT = Path(__file__).resolve().parent.parent
PROMPT, RESPONSE = "Question: {question}\nAnswer:", " {answer}"
RANK, VALIDATION_RECORDS = 16, 100


def train_ours(arguments: argparse.Namespace, folder: Path, variant: str) -> Path:
    settings = {
        "model.pretrained": arguments.model,
        "model.quantize": "nf4" if arguments.nf4 else "none",
        "lora.rank": RANK,
        "data.train": str(folder / "train.jsonl"),
        "data.validation": str(folder / "validation.jsonl"),
        "data.prompt": PROMPT,
        "data.response": RESPONSE,
        "run.device": arguments.device,
        "train.batch_size": arguments.batch_size,
        "train.log_every": 1,
        "train.validate_every": 0,
        "optimizer.lr": arguments.lr,
        "evaluate.sample_tokens": 0,
    }
    run = Path(tempfile.mkdtemp(dir=folder))
    config = run.with_suffix(".toml")
    config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    overrides = [f"--set={setting}" for setting in [*variant.split(), f"run.dir={run}"]]
    command = [arguments.trainyard, "run", str(config), *overrides]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return run


def read_lines(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_text().splitlines()]


class Peer:
    def __init__(self, arguments: argparse.Namespace) -> None:
        options: dict[str, Any] = {"dtype": torch.float32, "device_map": arguments.device}
        if arguments.nf4:
            options["quantization_config"] = transformers.BitsAndBytesConfig(  # type: ignore[no-untyped-call]
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
            )
        base = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, **options)
        adapters = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
        self.model: Any = peft.get_peft_model(base, adapters).eval()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.model)
        self.device = arguments.device

    def summed_loss(self, record: dict[str, str]) -> tuple[torch.Tensor, int]:
        prompt = PROMPT.format(**record)
        start = len(self.tokenizer.encode(prompt))
        ids = self.tokenizer.encode(prompt + RESPONSE.format(**record) + self.tokenizer.eos_token)
        tokens = torch.tensor(ids, device=self.device)
        logits = self.model(tokens[None, :-1], logits_to_keep=len(ids) - start).logits[0]
        loss = torch.nn.functional.cross_entropy(logits, tokens[start:], reduction="sum")
        return loss, len(ids) - start

    def train(self, records: list[dict[str, str]], rates: list[float]) -> None:
        trained = [one for one in self.model.parameters() if one.requires_grad]
        optimizer = torch.optim.AdamW(trained, betas=(0.9, 0.95), weight_decay=0.1)
        records = random.Random(1).sample(records, len(records))
        for step, rate in enumerate(rates):
            losses, counts = zip(*map(self.summed_loss, records[step :: len(rates)]), strict=True)
            torch.autograd.backward(torch.stack(losses).sum() / sum(counts))
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()

    def score(self, records: list[dict[str, str]]) -> float:
        with torch.no_grad():
            losses, counts = zip(*map(self.summed_loss, records), strict=True)
        return float(sum(losses) / sum(counts))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("train", type=Path)
    parser.add_argument("validation", type=Path)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--lr", type=float, default=2e-4)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--nf4", action="store_true")
    parser.add_argument("--variant", action="append", default=[], help="as in train.precision=fp8")
    parser.add_argument("--trainyard", default=str(ROOT / "build" / "trainyard"))
    arguments = parser.parse_args()
    splits = {
        "train": read_lines(arguments.train)[: arguments.steps * arguments.batch_size],
        "validation": read_lines(arguments.validation)[:VALIDATION_RECORDS],
    }
    losses = {}
    with tempfile.TemporaryDirectory() as name:
        for split, records in splits.items():
            Path(name, f"{split}.jsonl").write_text("\n".join(map(json.dumps, records)))
        for variant in ["", *arguments.variant]:
            run = train_ours(arguments, Path(name), variant)
            metrics = json.loads((run / "summary.json").read_text())["metrics"]
            losses[f"trainyard {variant}".strip()] = metrics["validation.loss"]
        rates = [line["train.lr"] for line in read_lines(run / "metrics.jsonl")]
    torch.manual_seed(1)
    peer = Peer(arguments)
    losses["untrained"] = peer.score(splits["validation"])
    peer.train(splits["train"], rates)
    losses["peft"] = peer.score(splits["validation"])
    print(json.dumps(losses))


if __name__ == "__main__":
    main()

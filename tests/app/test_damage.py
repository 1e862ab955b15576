"""One flipped bit in any stored file: each command gives the right result, or names that file."""

import json
import re
import shutil

import pytest
from safetensors.torch import load_file, save_file
from support import Project, checkpoint, summary

CONFIG = """\
extends = "a.toml"
train.steps = 4
checkpoint = { every = 2, keep = 2 }
sweep.matrix.optimizer.lr = [1e-2]
nightly.models.main = "runs/d"
nightly.gates = [{ metric = "validation.loss", max_regression = 0.001 }]
"""
# Each command that reads the files of a place, with the field of its JSON that must stay the same.
AS_MODEL = [
    ("generate {} --max-tokens=9", "text"),
    ("tokenize {}", None),
    ("evaluate d.toml --model={}", "loss"),
    ("run a.toml --name=b --steps=1 --set=model.pretrained=./{}", "loss"),
    ("export {} --out=again", "files"),
]


def as_model(folder):
    return [(command.format(folder), field) for command, field in AS_MODEL]


COMMANDS = {
    "runs/.data": [
        ("prepare d.toml", "validation"),
        ("preview d.toml", "examples"),
        ("run d.toml --name=b", "loss"),
        ("evaluate d.toml --model=merged", "loss"),
    ],
    "runs/d/checkpoints": [
        *as_model("runs/d/checkpoints/step-000004"),
        ("train d.toml --name=b --steps=6 --set=train.from=runs/d", "loss"),
        ("run d.toml --set=checkpoint.model_dtype=bf16", "loss"),
    ],
    "runs/d/": [
        *as_model("runs/d"),
        ("run d.toml --set=evaluate.sample_tokens=3", "loss"),
        ("report runs/d", "loss"),
        ("nightly d.toml --night=2", "loss"),
    ],
    "runs/d-sweep": [
        ("report runs/d-sweep", "loss"),
        ("sweep d.toml", "loss"),
        ("generate runs/d-sweep --max-tokens=9", "text"),
    ],
    "runs/d-nightly": [("nightly d.toml --night=1", "loss"), ("nightly d.toml --night=2", "loss")],
    "merged": as_model("merged"),
}
# Configs and templates are the user's to edit, and the rest is written but never read back.
NOT_CHECKED = re.compile(
    r"/(model|merged|step-\d+)/\w*config\.json|baseline|best\.toml|config\.toml|CACHEDIR|/\.[^/]*$"
    r"|\.(log|html|csv|txt|xml|md)$|metrics\.jsonl|tfevents|step-000002|/trials/.*/(check|token|model)"
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stored"))
    project.write("d.toml", CONFIG)
    for command in ("run d.toml", "sweep d.toml", "nightly d.toml --night=1 --accept"):
        project.run(*command.split())
    project.run("export", "runs/d", "--out=merged")
    return project


def flip_a_bit(file):
    """In text, of a digit, so that the file still parses."""
    content = bytearray(file.read_bytes())
    digits = [match.start() for match in re.finditer(rb"(?<=\d)\d", content)]
    is_text = file.suffix in (".json", ".jsonl")
    content[digits[len(digits) // 2] if is_text and digits else len(content) * 3 // 4] ^= 1
    file.write_bytes(content)


def outcome(project, command, field):
    process = project.start(*command.split(), "--json")
    stdout, stderr = (stream.decode() for stream in process.communicate(b"Some words."))
    document = json.loads(stdout)
    said = stderr + stdout  # a night has a model's error in its results
    if field == "files":
        exported = project.path / "again/export.json"
        files = json.loads(exported.read_text())["files"] if exported.exists() else None
        return process.returncode, files, said
    if field == "loss":
        return process.returncode, re.findall(r'"validation.loss": ([\d.]+)', stdout), said
    return process.returncode, document.get(field) if field else document, said


@pytest.mark.parametrize("place", COMMANDS)
def test_a_flipped_bit_is_repaired_or_named(stored, tmp_path, place):
    def fresh_copy():
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        return stored.copied_to(tmp_path / "copy")

    names = [
        str(file.relative_to(stored.path)) for file in stored.path.rglob("*") if file.is_file()
    ]
    names = [name for name in names if next(filter(name.startswith, COMMANDS), None) == place]
    names = [name for name in names if not NOT_CHECKED.search("/" + name)]
    names = [name for name in names if (stored.path / name).stat().st_size > 0]
    assert len(names) >= 3
    right = [outcome(fresh_copy(), *command)[:2] for command in COMMANDS[place]]
    assert all(code == 0 and result for code, result in right), right
    for name in names:
        for command, expected in zip(COMMANDS[place], right, strict=True):
            project = fresh_copy()
            flip_a_bit(project.path / name)
            code, result, log = outcome(project, *command)
            assert (code, result) == expected or name in log, (name, command, log)
            assert code in (0, 2, 3), (name, command, log)


@pytest.mark.parametrize("folder", ["runs/a/model", "runs/a/checkpoints/step-000060"])
def test_damaged_weights_are_no_model(copy, folder):
    flip_a_bit(copy.path / folder / "model.safetensors")
    for command in (
        ["generate", folder],
        ["evaluate", "a.toml", f"--model={folder}"],
        ["run", "a.toml", "--name=b", f"--set=model.pretrained={folder}"],
    ):
        assert f"{folder}/model.safetensors: fails its checksum" in copy.refused(*command)


def test_a_damaged_model_is_written_again_from_the_last_checkpoint(copy):
    weights = copy.run_dir / "model/model.safetensors"
    intact, scores = weights.read_bytes(), summary(copy.run_dir)["metrics"]
    flip_a_bit(weights)
    assert copy.json("run", "a.toml")["metrics"]["validation.loss"] == scores["validation.loss"]
    assert weights.read_bytes() == intact


def test_configs_and_templates_stay_editable_and_weights_can_be_made_so(copy):
    for folder in (copy.run_dir / "model", checkpoint(copy.run_dir, 60)):
        config = folder / "config.json"
        config.write_text(config.read_text() + "\n")
        (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
        copy.run("generate", folder, "--chat", "--prompt=a", "--max-tokens=1")
    flip_a_bit(copy.run_dir / "model/model.safetensors")
    assert "delete checksums.json" in copy.refused("generate", "runs/a")
    (copy.run_dir / "model/checksums.json").unlink()
    copy.run("generate", "runs/a", "--max-tokens=1")


def test_weights_that_another_program_has_saved_anew_are_not_damaged(copy):
    file = copy.run_dir / "model/model.safetensors"
    save_file({name: tensor / 2 for name, tensor in load_file(file).items()}, file)
    log = copy.run("generate", "runs/a", "--max-tokens=1").stderr
    assert "warning" not in log
    assert "not checked for damage" in log


def test_a_model_that_lacks_a_file_is_written_again(copy):
    for name in ("tokenizer.json", "config.json"):
        file = copy.run_dir / "model" / name
        intact = file.read_bytes()
        file.unlink()
        copy.run("run", "a.toml")
        assert file.read_bytes() == intact

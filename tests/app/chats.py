"""Chats to fine-tune on, chat models to read them with, and what `preview` shows of them."""

import json
import shutil

from published import edit_json, make_tokenizer
from support import sets

TURN = "{{ '<|im_start|>' ~ m.role ~ '\\n' ~ CONTENT ~ '<|im_end|>\\n' }}"
HEADER = "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"


def chatml(content="m.content", before="", after=HEADER):
    return (
        before
        + "{% for m in messages %}"
        + TURN.replace("CONTENT", content)
        + "{% endfor %}"
        + after
    )


CHATML = chatml()
WITH_TOOLS = chatml(
    "(m.content or '') ~ (m.tool_calls | map(attribute='function') | list | tojson"
    " if m.tool_calls else '')",
    before="{{ tools | tojson if tools }}",
)
MARKERS = ["<|im_start|>", "<|im_end|>"]


def chat(*contents):
    """The user and the assistant in turns."""
    roles = ["user", "assistant"] * len(contents)
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def answers(*texts):
    return [f"{text}<|im_end|>" for text in texts]


def save_chat_model(source, folder, template=CHATML, markers=MARKERS):
    """A copy of published("smollm2"), whose spare rows serve the markers. EOS stays "</s>"."""
    shutil.copytree(source, folder)
    tokenizer = make_tokenizer("smollm2")
    tokenizer.add_special_tokens({"additional_special_tokens": markers})
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    edit_json(folder / "config.json", lambda fields: fields.update(max_position_embeddings=8192))
    return folder


def write_chats(project, model, records, template=None, file="chats.jsonl", **data):
    """c.toml trains and validates on the records. Without any, the file is there already."""
    if records is not None:
        project.write(file, "".join(json.dumps(record) + "\n" for record in records))
    validation = shutil.copy(project.path / file, project.path / f"held-{file}")
    data |= {"train": file, "validation": str(validation)}
    if template:
        data["chat_template"] = project.write("chat.jinja", template).name
    settings = {f"data.{key}": value for key, value in data.items()}
    settings["model.pretrained"] = str(model)
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    project.write("c.toml", 'extends = "a.toml"\n' + lines)


def preview(project, settings=None):
    """The examples of c.toml, and the log."""
    result = project.run("preview", "c.toml", "--limit=999", "--json", *sets(settings or {}))
    return json.loads(result.stdout)["examples"], result.stderr

"""Chat templates against transformers, which runs the real Jinja."""

import json
from pathlib import Path

import h5py
import pytest
from chats import CHATML, chat, preview, write_chats
from support import sets
from transformers import AutoTokenizer

CHAT = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "Is {{ this }} é?\n"},
    {"role": "assistant", "content": "Yes, it is."},
    {"role": "user", "content": "Why?"},
    {"role": "assistant", "content": "No idea."},
]
TEMPLATES = {
    "headers": """\
{{- bos_token }}
{#- The date is optional. -#}
{%- if not day is defined %}{% if strftime_now is undefined or true %}
  {%- set day = "1 Jan" %}{% endif %}
{%- endif %}
{%- if tools is not none %}{{ tools | tojson(indent=2) }}{% endif %}
{%- if messages[0]['role'] == 'system' %}
    {%- set system = messages[0].content | trim %}
    {%- set messages = messages[1:] %}
{%- endif %}
{{- day ~ ': ' ~ system | default('none') + '<|eot|>' }}
{%- for message in messages if not (message.role == 'tool' or 'tool_calls' in message) %}
    {{- '[' + message.role.upper() + ']\\n\\n' + message['content'] | trim + '<|eot|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ "[ASSISTANT]\\n\\n" }}{% endif %}
""",
    "blocks on their own lines": """\
{% for message in messages %}
    {% if message.role not in ['user', 'system'] %}
bot:
{% generation %}{{ message.content + eos_token }}{% endgeneration %}

    {% elif loop.first %}
  {{ message.content.strip(' .') }} {{ loop.index }}
    {% else %}
{{ message.get('name', 'you') | capitalize }} {{ loop.index0 % 2 == 1 }}
{{ loop.previtem.role if loop.previtem is defined }}
{{ message.content[-3:][::-1] }}
    {% endif %}
    {% if loop.last and add_generation_prompt %}
bot:
    {% endif %}
{% endfor %}
""",
    "namespaces": """\
{% set ns = namespace(turns=0) %}{% set kept = 'outer' %}
{% set names = {'user': 'U', 'assistant': 'A'} %}
{% for i in range(messages | length) %}
{% set kept = 'inner' %}
{% if messages[i].role == 'system' %}{% continue %}{% endif %}
{% set ns.turns = ns.turns + 1 %}
{{- names[messages[i].role] }}{{ ns.turns * 3 // 2 - -1 }}
{{ messages[i].content.split(' ') | join('_') | replace('?', '!') }}
{{- eos_token if messages[i].role.startswith('a') else ' ' }}
{%- endfor %}
{% if add_generation_prompt and kept == 'outer' %}A{{ (ns.turns + 1) * 3 // 2 + 1 }}
{% endif %}""",
}


def prepare(project, model, template, chat=CHAT, code=0):
    project.write("chat.jinja", template)
    for name in ("train.jsonl", "valid.jsonl"):
        project.write(name, json.dumps({"messages": chat}))
    settings = {
        "model.pretrained": str(model),
        "data.train": "train.jsonl",
        "data.validation": "valid.jsonl",
        "data.messages_field": "messages",
        "data.chat_template": "chat.jinja",
    }
    return project.json("prepare", "a.toml", *sets(settings), code=code)


@pytest.mark.parametrize("kind", ["smollm2", "llama2", "llama3"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_tokens_are_theirs_and_the_responses_are_the_targets(project, published, kind, name):
    folder = prepare(project, published(kind), TEMPLATES[name])["train"]["folder"]
    with h5py.File(Path(folder) / "shard-00000.h5") as shard:
        tokens, is_target = shard["tokens"][:], shard["is_target"][:]
    tokenizer = AutoTokenizer.from_pretrained(published(kind))
    theirs = tokenizer.apply_chat_template(CHAT, chat_template=TEMPLATES[name]).input_ids
    assert tokens.tolist() == theirs[: len(tokens)]
    assert tokenizer.decode(theirs[len(tokens) :]).strip() == ""
    end = "<|eot|>" if name == "headers" else "</s>"
    learned = tokenizer.decode(tokens[is_target == 1]).replace("_", " ")
    assert learned == f"Yes, it is.{end}No idea.{end}"


SNIPPETS = r"""
{% macro m(a, b='x', c=none) %}{{ a ~ b }}{{ c }}{% endmacro %}{{ m(1) }}{{ m(2, c=[3]) | upper }}
{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{% endmacro %}{{ down(3) }}
{% set a | trim %} {{ 1 + 1 }} x {% endset %}{{ a * 2 }}{% filter upper %}b{% endfilter %}
{% set a, b = 'x y'.split() %}{{ b }}{{ '<{}|{}>'.format(a, 1) }}{{ a in ('x',) }}
{{ d | tojson }}{{ d | tojson(indent=2) }}{{ d | tojson(ensure_ascii=true, sort_keys=true) }}
{{ d | tojson(separators=(',', ':')) }}{{ [] | tojson(indent=2) }}{{ '<a>&\'' | tojson }}
{{ d }}{{ d | string | length }}{{ ["it's", 'a"b', '\n'] }}{{ '1e-7' | float }}{{ 100.0 }}
{% for k, v in d | dictsort %}{{ k }}={{ v }};{% endfor %}{{ d.keys() | list }}
{% for k, v in d.items() if v is not none %}{{ loop.revindex }}{{ k }}{% endfor %}
{% for x in [] %}a{% else %}b{% endfor %}{% for x in 'abc' %}{{ loop.nextitem }}{% endfor %}
{% for x in range(9, 0, -3) %}{% if x < 4 %}{% break %}{% endif %}{{ x }}{% endfor %}
{{ [3, 1, 2, 1] | unique | sort(reverse=true) | join('-') }}{{ 'abc' | reverse }}
{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | first }}
{{ messages | rejectattr('name', 'defined') | list | length }}{{ [0, 1, ''] | select | list }}
{{ ['a', 'b'] | map('upper') | reject('in', ['A']) | first }}{{ '12' | int + 'x' | int(3) }}
{{ 'a\nb\n\nc' | indent(2) }}{{ 'a\nb' | indent(1, true) }}{{ 'ab cd' | title }}
{{ 'a,b,c'.rsplit(',', 1) }}{{ 'éab'.find('b') }}{{ 'aaa'.replace('a', 'b', 2) }}
{{ 'ab'.startswith(('x', 'a')) }}{{ ' a '.lstrip() ~ '|' ~ 'xax'.rstrip('x') }}
{{ 7 // -2 }}{{ -7 % 3 }}{{ 7 / 2 }}{{ 2 <= 2 }}{{ 1 == 1.0 }}{{ [1] + [2] }}
{{ d is mapping }}{{ d is iterable }}{{ 'a' is sequence }}{{ true is number }}{{ 1 is boolean }}
{{ nothing | default('a') }}{{ '' | default('b', true) }}{{ nothing }}{{ d.nothing is undefined }}
{{ 'héllo'[1:-1:2] }}{{ [1, 2, 3][-2:] }}{{ none or 0 or 'c' }}{{ 'a' 'b' }}{{ dict(a=1) }}
{% set n = namespace(a=[]) %}{% for i in range(2) %}{% set n.a = n.a + [i] %}{% endfor %}{{ n.a }}
{{ [2, 4, 3] | max }}{{ ['B', 'a'] | min }}{{ 'x' | float }}{{ '1e21' | float }}{{ 2 | float }}
"""


@pytest.mark.parametrize("snippet", SNIPPETS.strip().splitlines())
def test_the_language_is_jinjas(project, chat_model, snippet):
    values = {"z": [1, 2.5, None, True], "é": {"b": 'q"\n😀'}, "a": None}
    template, messages = f"{{% set d = {values} %}}{snippet}{CHATML}", chat("Where?", "Here.")
    write_chats(project, chat_model, [{"messages": messages}], template)
    theirs = AutoTokenizer.from_pretrained(chat_model).apply_chat_template(
        messages, chat_template=template, tokenize=False
    )
    assert preview(project)[0][0]["text"] == theirs.rstrip()


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% include 'other' %}", '"include" is misplaced or not supported'),
        ("{{ messages | batch(2) }}", "batch"),
        ("{{ messages | tojson }}", "does not show where a response ends"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deep"),
        ("{{ 65536 * 65536 + 1 }}", "up to 32 bits"),
        ("{% if true %}", "ends inside a block"),
        ("{{ 'open }}", "not closed"),
        ("{{ raise_exception('no system role') }}", "train.jsonl:1: the chat template: it refuses"),
        ("{{ 'ab' * 99999999 }}", "64 MiB"),
        ("{% for m in messages %}{{ m.contnet }}{% endfor %}", "leaves out a message"),
        (
            "{% set n = namespace(a=1) %}{% for i in range(60) %}{% set n.a = [n.a, n.a] %}"
            "{% endfor %}",
            "64 MiB",
        ),
        ("{{ " + "(" * 5000 + " }}", "too long"),
        ("{{ " + "[" * 500 + " }}", "too deep"),
        ("{% if 1 %}" * 5000, "too deep"),
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
            "too long",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_supported_is_refused_by_name(project, published, template, message):
    assert message in prepare(project, published("gpt2"), template, code=2)["error"]


def test_a_chat_needs_a_response(project, published):
    error = prepare(project, published("gpt2"), TEMPLATES["headers"], CHAT[:2], code=2)["error"]
    assert "nothing to learn" in error

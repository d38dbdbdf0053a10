"""Reading the completions of each model family."""

import importlib.util
import json
import os
import random
from pathlib import Path

import jinja2.sandbox
import pytest

from agentgym_eval import rl

FIELDS = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "price": {"type": "number"},
    "gift": {"type": "boolean"},
    "zip": {"type": ["string", "null"]},
    "floor": {"$ref": "#/$defs/Floor"},
    "limit": {"anyOf": [{"const": "all"}, {"type": "integer"}]},
    "more": {"type": "object"},
}
SCHEMA = {"type": "object", "properties": FIELDS, "$defs": {"Floor": {"enum": ["1", "2"]}}}
NAMES = ["note", "get-order_2"]


def tools(schema):
    functions = [{"name": name, "description": "Do it.", "parameters": schema} for name in NAMES]
    return [{"type": "function", "function": function} for function in functions]


def read(text):
    message = rl.parse_completion(text, tools(SCHEMA))
    calls = [(call.name, call.arguments) for call in message.calls if call.malformed is None]
    return message.spoken, calls


def bars(text):
    return text.replace("|", "\uff5c")


# RAW stands for a text as it is, and JSON for the arguments.
CALLS = [
    '<tool_call>\n{"name": "note", "arguments": JSON}\n</tool_call>',
    "<tool_call>\n<function=note>\n<parameter=text>\nRAW\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>note\n<arg_key>text</arg_key>\n<arg_value>RAW</arg_value>\n</tool_call>",
    '<|python_tag|>{"name": "note", "parameters": JSON}',
    "<function=note>JSON</function>",
    '[TOOL_CALLS][{"name": "note", "arguments": JSON}]',
    "[TOOL_CALLS]note[ARGS]JSON",
    "<|tool_call_begin|>functions.note:0<|tool_call_argument_begin|>JSON<|tool_call_end|>",
    bars("<|tool▁call▁begin|>function<|tool▁sep|>note\n```json\nJSON\n```<|tool▁call▁end|>"),
    bars("<|tool▁call▁begin|>note<|tool▁sep|>JSON<|tool▁call▁end|>"),
    bars(
        '<|DSML|invoke name="note"><|DSML|parameter name="text" string="true">RAW'
        "</|DSML|parameter></|DSML|invoke>"
    ),
    '<|tool_call>call:note{text:<|"|>RAW<|"|>}<tool_call|>',
    "<|channel|>commentary to=functions.note <|constrain|>json<|message|>JSON<|call|>",
    "<|start|>assistant to=functions.note<|channel|>commentary json<|message|>JSON<|call|>",
]
THOUGHTS = [
    "<think>SECRET</think>",
    "SECRET</think>",
    "[THINK]SECRET </think> SECRET[/THINK]",
    "<|channel>thought\nSECRET<channel|>",
    "<|channel|>analysis<|message|>SECRET<|end|><|start|>assistant<|channel|>final<|message|>",
]
TEXTS = [
    *["7", "true", "None left", 'a "b" \\ c', "{a: [1,", "é 日本", "one\n  two", "```"],
    *["<tool_call>", "</tool_call>", "</parameter> x", "</arg_value> x", "</function> x"],
    *["<think>", "</think>", "[TOOL_CALLS]", "<tool_call|>", "<|call|>", "<parameter=other>"],
]


def written(form, text):
    return form.replace("JSON", json.dumps({"text": text})).replace("RAW", text)


@pytest.mark.parametrize("form", CALLS)
def test_calls_are_read_whatever_their_text_holds(form):
    for thought in ["", *THOUGHTS]:
        for text in TEXTS:
            completion = f"{thought}On it. {written(form, text)}{written(form, 'b')}"
            assert read(completion) == ("On it.", [("note", {"text": t}) for t in (text, "b")])


@pytest.mark.parametrize("form", CALLS)
def test_a_call_that_is_cut_short_is_neither_spoken_nor_run(form):
    for text in TEXTS:
        completion = written(form, f"a {text} b CUT").partition("CUT")[0]
        assert read(completion) == ("", [])
        assert rl.parse_completion(completion, tools(SCHEMA)).calls


@pytest.mark.parametrize("thought", THOUGHTS)
def test_reasoning_is_kept_but_not_spoken_and_makes_no_calls(thought):
    assert "SECRET" in rl.parse_completion(f"{thought}Hello", []).text
    for inner in ["x", "use <tool_call> tags", written(CALLS[0], "a")]:
        message = rl.parse_completion(thought.replace("SECRET", inner) + "Hello", tools(SCHEMA))
        assert (message.spoken, message.calls) == ("Hello", ())


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("zip", "94110", "94110"),
        ("zip", "null", None),
        ("text", "null", "null"),
        ("text", '"a"', '"a"'),
        ("floor", "2", "2"),
        ("gift", "True", True),
        ("limit", "5", 5),
        ("more", "{'a': [None]}", {"a": [None]}),
    ],
)
def test_unquoted_values_take_their_types_from_the_schema(key, text, value):
    for form in CALLS[1:3]:
        assert read(form.replace("text", key).replace("RAW", text))[1] == [("note", {key: value})]


@pytest.mark.parametrize("text", ["a<parameter=count>1", "a</parameter></function></tool_call>b"])
def test_a_value_that_can_be_read_two_ways_is_not_run(text):
    assert read(written(CALLS[1], text)) == ("", [])


def test_a_call_quoted_in_a_broken_call_is_not_run():
    quoted = written(CALLS[1], "a")
    assert read(f'<tool_call>{{"name": "note", "arguments": {{"text": "{quoted} b') == ("", [])


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("[note(text='</think>'), note()]", [("note", {"text": "</think>"}), ("note", {})]),
        ("[note('a')]", []),
        ('{"name": "note", "parameters": {}}; {"name": "note"}', [("note", {})] * 2),
        ('{"name": "made_up", "parameters": {}}', [("made_up", {})]),
        ('{"name": "made_up", "parameters": {', []),
    ],
)
def test_calls_without_a_tag_are_not_spoken(text, calls):
    assert read(text) == ("", calls)


def random_call(rng):
    text = " ".join(rng.choices(TEXTS, k=rng.randint(1, 3)))
    values = {
        "text": text,
        "count": rng.randint(-9, 999),
        "price": rng.randint(1, 999) / 8,
        "gift": rng.random() < 0.5,
        "zip": rng.choice(["94110", None]),
        "more": {"list": [text, 1, None, {"on": True}]},
    }
    keys = rng.sample(sorted(values), rng.randint(0, len(values)))
    return rng.choice(NAMES), {key: values[key] for key in keys}


# A template's name, what its prompt ends with, and how many calls it shows in one turn.
TRL = [
    *[(name, "<|im_start|>assistant", 3) for name in ("qwen2_5", "qwen3", "qwen3_5_think")],
    *[(name, "<|im_start|>assistant", 3) for name in ("qwen3_6", "qwen3_coder", "qwen3_coder_v2")],
    *[(name, "assistant<|end_header_id|>", 1) for name in ("llama3_1", "llama3_2")],
    *[(name, "[/INST]", 3) for name in ("mistral_7b_v0_3", "mistral_nemo", "mistral_large_4")],
    *[(name, "<|assistant|>", 3) for name in ("glm4moe", "glm4_7", "glm5_3")],
    *[(f"deepseek{v}", bars("<|Assistant|>"), 3) for v in ("v3", "v3_v5", "v4_1_flash")],
    *[(name, "<|turn>model", 3) for name in ("gemma4", "gemma4_v2", "gemma4_v10")],
    ("gptoss", "<|start|>assistant", 1),
]
# TRL lacks Kimi's. To add them, name llama.cpp's models/templates folder in AGENTGYM_TEMPLATES.
LLAMA_CPP = []
if "AGENTGYM_TEMPLATES" in os.environ:
    LLAMA_CPP = [(f"Kimi-K2-{v}", "assistant<|im_middle|>", 3) for v in ("Instruct", "Thinking")]


@pytest.mark.templates
@pytest.mark.parametrize(("name", "prompt_end", "most"), TRL + LLAMA_CPP)
def test_calls_rendered_by_a_real_template_are_read_back(name, prompt_end, most):
    if name.startswith("Kimi"):
        folder = Path(os.environ["AGENTGYM_TEMPLATES"])
    else:
        folder = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
    jinja = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value, **how: json.dumps(
        value, **{"ensure_ascii": False} | how
    )
    jinja.globals.update(strftime_now=str, bos_token="", eos_token="</s>")
    template = jinja.from_string((folder / f"{name}.jinja").read_text())
    rng = random.Random(0)
    for _ in range(200):
        calls = [random_call(rng) for _ in range(rng.randint(1, most))]
        turn = {"role": "assistant", "content": "", "tool_calls": []}
        turn["reasoning_content"] = turn["thinking"] = "SECRET"
        for tool, arguments in calls:
            if name in ("deepseekv3", "deepseekv3_v5"):  # these take JSON text
                arguments = json.dumps(arguments)
            function = {"name": tool, "arguments": arguments}
            turn["tool_calls"].append({"id": "abcdefghi", "type": "function", "function": function})
        rendered = template.render(messages=[{"role": "user", "content": "ASK"}, turn])
        completion = rendered.partition("ASK")[2].partition(prompt_end)[2]
        assert read(completion) == ("", calls), completion


@pytest.mark.parametrize(
    "text",
    [
        'Let me check. {"name": "note", "arguments": {}}',
        'Sure. [note(text="a")]',
        "<|tool_calls_section_begin|>functions.note:0<|tool_call_argument_begin|>{}",
        "note<arg_key>text</arg_key><arg_value>a</arg_value></tool_call>",
        "call:note{}<tool_call|>",
        "note[ARGS]{}",
        '<tool_call {"name": "note", "arguments": {}}',
    ],
)
def test_part_of_a_call_is_not_spoken(text):
    message = rl.parse_completion(text, tools(SCHEMA))
    assert (message.spoken, [call.malformed is None for call in message.calls]) == ("", [False])


def test_seeds_reasoning_is_not_spoken():
    assert rl.parse_completion("<seed:think>Hm.</seed:think>Hi", tools(SCHEMA)).spoken == "Hi"

"""Splits a model's raw completion into reasoning, words and tool calls."""

import re
from collections.abc import Sequence

from ..message import Call, Json, Message, storable
from .call_forms import BARE, FORMS, PYTHON, UNREADABLE, Form, Read, Schemas

_THINK_END = r"</(?:seed:)?think(?:ing)?>"
_REASONING = (
    rf"<(?:seed:)?think(?:ing)?>(.*?)(?:{_THINK_END}|\Z)",
    r"\[THINK\](.*?)(?:\[/THINK\]|\Z)",  # Mistral
    r"◁think▷(.*?)(?:◁/think▷|\Z)",  # Kimi
    r"<\|channel>(?:thought)?(.*?)(?:<channel\|>|\Z)",  # Gemma
    # gpt-oss
    r"<\|channel\|>(?!final|commentary)(?:\w*<\|message\|>)?"
    r"(.*?)(?:<\|end\|>|(?=<\|start\|>|<\|channel\|>)|\Z)",
)
# Where the prompt opens the reasoning, the completion only closes it.
_REASONING_END = rf"{_THINK_END}|\[/THINK\]|◁/think▷|<channel\|>"
# Tokens around calls and turns, which say nothing themselves.
_FRAMES = (
    r"<\|start\|>assistant|<\|channel\|>[^{]{0,40}?<\|message\|>|<\|(?:end|return|call)\|>",
    r"<\|(?:im_end|eot_id|eom_id|observation)\|>|<turn\|>|<\|tool_response>|</s>\s*\Z",
    r"<\|tool_calls_section_(?:begin|end)\|>",
    "<\uff5c(?:tool▁calls▁(?:begin|end)|end▁of▁sentence)\uff5c>",
    "</?\uff5cDSML\uff5c ?(?:function_|tool_)?calls>",
)
_OPENING = "|".join(form.opening for form in FORMS)
_MARK = (
    f"(?s)(?P<call>{_OPENING})|(?P<reasoning>{'|'.join(_REASONING)})"
    f"|(?P<reasoning_end>{_REASONING_END})|(?P<frame>{'|'.join(_FRAMES)})"
)
_VALUE_END = "</parameter>|</arg_value>|</\uff5cDSML\uff5c"
# What is left of a call whose opening is missing or broken.
_REMAINS = r"</?tool_call\b|<arg_key>|\[ARGS\]|<\|tool_call_argument_begin\|>|tool▁sep"
_JSON_NAME = r"""["']name["']\s{0,9}:\s{0,9}["']([\w-]+)"""


def parse_completion(text: str, tools: Sequence[Json]) -> Message:
    """Parse a completion into a message. An unreadable call stays a call, and gets an error."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    text = storable(text)
    marks = re.compile(_MARK)
    thoughts = words = ""
    calls: list[Call] = []
    has_thought = False
    at = 0
    while at < len(text):
        if not calls and not words.strip():
            calls, at = _bare_calls(text, at, schemas)
        mark = marks.search(text, at)
        between = text[at : mark.start() if mark else len(text)]
        if calls and re.search(_VALUE_END, between):
            # A value held the whole end of a call, so the call was read short.
            calls[-1] = Call(calls[-1].name, malformed=between)
        if not calls or calls[-1].malformed is None:  # or else it may be the rest of that call
            words += between
        if not mark:
            break
        at = mark.end()
        if mark["call"]:
            found, at = _calls(text, mark, schemas)
            if calls and calls[-1].malformed is not None:
                # It may be only quoted in an argument of the broken call.
                found = [Call(call.name, malformed=text[mark.end() : at]) for call in found]
            calls += found
            if not has_thought and re.search(_THINK_END, found[-1].malformed or ""):
                thoughts, words = thoughts + words, ""
        elif mark["reasoning"]:
            if not has_thought and mark[0].startswith("<think"):
                thoughts, words = thoughts + words, ""  # the prompt may have opened it before
            thoughts += "".join(group for group in mark.groups()[2:] if group)
            has_thought = True
        elif mark["reasoning_end"]:
            if not has_thought:
                calls = []  # a call that is only thought about is not made
            thoughts, words = thoughts + words, ""
            has_thought = True
    if not calls:
        calls = _stray_call(words, schemas)
        words = "" if calls else words
    if calls:
        words = words.strip()
    if thoughts:
        # `Message.spoken` leaves out just this form, so nothing inside may close it early.
        words = f"<think>{re.sub('</(?=think)', '< /', thoughts)}</think>{words}"
    return Message("assistant", words, tuple(calls))


def _stray_call(words: str, schemas: Schemas) -> list[Call]:
    """A malformed call, if words hold part of one, or an untagged one after other text."""
    shapes = rf"""{_JSON_NAME}["'],\s*["'](?:parameters|arguments)["']|\[(\w+)\("""
    named = (found[1] or found[2] for found in re.finditer(shapes, words))
    name = next((name for name in named if name in schemas), None)
    if name or re.search(_REMAINS, words):
        return [Call(name or "unreadable", malformed=words.strip())]
    return []


def _read(form: Form, text: str, at: int, schemas: Schemas) -> Read | None:
    """Read what follows a form's opening. Its closing may be missing: it is often a stop string."""
    head = re.compile(form.head).match(text, at)
    if not head:
        return None
    try:
        calls, at = form.read(head.groupdict().get("name", ""), text, head.end(), schemas)
    except UNREADABLE:
        return None
    closing = rf"\s*(?:{form.closing}|\Z|(?={_OPENING}|{'|'.join(_FRAMES)}))"
    end = re.compile(closing).match(text, at)
    return (calls, end.end()) if end else None


def _calls(text: str, opening: re.Match[str], schemas: Schemas) -> Read:
    """The calls that start at an opening, or one malformed call if no form fits."""
    at = opening.end()
    forms = [form for form in FORMS if re.compile(form.opening).match(text, opening.start())]
    name = ""
    body = at
    for form in forms:
        found = _read(form, text, at, schemas)
        if found:
            return found
        head = re.compile(form.head).match(text, at)
        if head and not name:
            name = head.groupdict().get("name", "")
            body = head.end()
    ends = "|".join(f"{form.closing}|{form.opening}" for form in forms)
    block = text[at:body] + re.split(ends, text[body:], maxsplit=1)[0]
    json_name = re.search(_JSON_NAME, block)
    if json_name and not name:
        name = json_name[1]
    if name not in schemas:  # it may be a mere mention of the tag in reasoning
        block = re.split(_REASONING_END, block, maxsplit=1)[0]
    return [Call(name or "unreadable", malformed=block.strip())], at + len(block)


def _bare_calls(text: str, at: int, schemas: Schemas) -> Read:
    """Calls with no tag. A tool's name, or a call's very keys, tell them from an answer."""
    python_name = re.compile(r"\s*\[(\w+)\(").match(text, at)
    if python_name and python_name[1] in schemas:
        unreadable = [Call(python_name[1], malformed=text[at:].strip())], len(text)
        return _read(PYTHON, text, at, schemas) or unreadable
    if not re.compile(BARE.head + r"\s*[{\[]\s*[{\"']").match(text, at):
        return [], at
    shape = rf"""{BARE.head}[\s\[{{]*{_JSON_NAME}["'],\s*["'](?:parameters|arguments)["']"""
    has_shape = re.compile(shape).match(text, at)
    found = _read(BARE, text, at, schemas)
    if found:
        return found if has_shape or any(call.name in schemas for call in found[0]) else ([], at)
    name = re.compile(_JSON_NAME).search(text, at)
    if name and (has_shape or name[1] in schemas):
        return [Call(name[1], malformed=text[at:].strip())], len(text)
    return [], at

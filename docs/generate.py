"""Write the generated parts of the reference pages: run `python docs/generate.py`.

A part stands between `<!-- generated: NAME -->` and `<!-- end generated -->`, where NAME is a key
of `PARTS`. Its text comes from the commands' help, the JSON Schemas and the public docstrings, so
correct it there.
"""

import importlib
import inspect
import json
import re
from functools import cached_property
from pathlib import Path

import click
from click.testing import CliRunner

from agentgym_command import main

PART = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end generated -->)", re.DOTALL)

# Each public module, under the name that the manual imports it as.
MODULES = {
    "ag": "agentgym_eval",
    "gate": "agentgym_eval.gate",
    "rl": "agentgym_eval.rl",
    "traces": "agentgym_eval.traces",
    "worlds": "agentgym_eval.worlds",
    "generator": "agentgym_eval.generator",
    "knowledge": "agentgym_eval.knowledge",
    "sandbox": "agentgym_eval.sandbox",
}

# Users are handed these and never make them, so their constructors are not shown.
RESULT_CLASSES = {
    "Baseline",
    "BlockingChat",
    "Chat",
    "Run",
    "Trial",
    "Turn",
    "Comparison",
    "Verdict",
}

# The members of these are listed. Those of other classes are mostly for the SDK's own use.
CLASSES_WITH_MEMBERS = {"AgentEnv", "Chat", "Run", "Sampler", "Trial", "VectorEnv"}

# Every grader has these fields, and the page on graders explains them once.
COMMON_GRADER_FIELDS = {"name", "required", "weight", "dimension"}


def one_line(text):
    """Join the lines of a text, and escape what Markdown would take for HTML."""
    pieces = " ".join(text.split()).split("`")
    pieces[::2] = [outside_code.replace("<", "&lt;") for outside_code in pieces[::2]]
    return "`".join(pieces)


def table(header, rows):
    if not rows:
        return ""
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        cells = [one_line(cell).replace("|", r"\|") for cell in row]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)


def paragraphs(*texts):
    return "\n\n".join(text for text in texts if text)


def prose(text):
    """Turn a docstring into Markdown. An indented or preformatted paragraph stays as it is."""
    shown = []
    for paragraph in text.split("\n\n"):
        if paragraph.startswith(("  ", "\b", ">>>")):
            preformatted = paragraph.removeprefix("\b\n")
            shown.append(f"```text\n{preformatted}\n```")
        else:
            shown.append(one_line(paragraph))
    return paragraphs(*shown)


def command_section(command, name):
    context = click.Context(command, info_name=name)
    if isinstance(command, click.Group):
        sections = []
        for child in command.list_commands(context):
            sections.append(command_section(command.get_command(context, child), f"{name} {child}"))
        return paragraphs(*sections)

    rows = []
    for parameter in command.params:
        record = parameter.get_help_record(context)
        if record and isinstance(parameter, click.Option):
            rows.append([f"`{record[0]}`", record[1]])
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    return paragraphs(
        f"## {name}",
        f"`{usage}`",
        prose(inspect.cleandoc(command.help or "")),
        table(["Option", "Meaning"], rows),
    )


def read_schema(kind):
    return json.loads(CliRunner().invoke(main, ["schema", kind], catch_exceptions=False).stdout)


def type_name(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "const" in schema or "enum" in schema:
        values = schema.get("enum", [schema.get("const")])
        return " or ".join(f"`{json.dumps(value)}`" for value in values)
    choices = schema.get("anyOf", schema.get("oneOf"))
    if choices:
        names = [type_name(choice) for choice in choices if choice.get("type") != "null"]
        return " or ".join(dict.fromkeys(names))
    if schema.get("type") == "array":
        item = type_name(schema.get("items", {}))
        return f"list of ({item})" if " or " in item else f"list of {item}"
    if schema.get("type") == ["string", "number"]:
        return "text"
    if isinstance(schema.get("type"), list):
        return " or ".join(schema["type"])
    return schema.get("type", "any")


def field_table(schema):
    fields = schema["properties"]
    if fields.keys() >= COMMON_GRADER_FIELDS:
        fields = {name: fields[name] for name in fields if name not in COMMON_GRADER_FIELDS}
    rows = []
    for name, field in fields.items():
        default = ""
        if name in schema.get("required", []):
            default = "required"
        elif field.get("default") not in (None, "", [], {}):
            default = f"`{json.dumps(field['default'])}`"
        rows.append([f"`{name}`", type_name(field), default, field.get("description", "")])
    return table(["Field", "Type", "Default", "Meaning"], rows)


def task_fields():
    """The fields of a task, and then those of each type that is nested in it."""
    schema = read_schema("task")
    types = schema["$defs"]
    task = types.pop(type_name(schema["anyOf"][0]))
    sections = [field_table(task)]
    for name, nested in types.items():
        if "properties" in nested:
            sections += [f"**{name}**", prose(nested.get("description", "")), field_table(nested)]
    return paragraphs(*sections)


def signature(function):
    """A signature without annotations, which would name private modules."""
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "self" or parameter.name.startswith("_"):
            continue
        default = parameter.default
        is_literal = isinstance(default, str | int | float | tuple | None)
        if default is not parameter.empty and not is_literal:
            default = ...
        shown.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(shown)).replace("=Ellipsis", "=...")


def docstring(value):
    """Render a docstring, with a table for each section such as `Args:`."""
    text = inspect.cleandoc(value.__doc__ or "")
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):
        return ""  # A dataclass without a docstring gets its signature as one.
    shown = []
    for paragraph in text.split("\n\n"):
        heading, _, body = paragraph.partition(":\n")
        if heading in ("Args", "Keyword Args", "Attributes"):
            entries = re.findall(r"^    (\S[^:\n]*):(.*(?:\n     .*)*)", body, re.MULTILINE)
            rows = [[f"`{name}`", meaning] for name, meaning in entries]
            shown.append(table(["Name", "Meaning"], rows))
        else:
            shown.append(prose(paragraph))
    return paragraphs(*shown)


def member_table(owner):
    """The public methods and properties of a class that have a docstring."""
    rows = []
    for name, member in list(vars(owner).items()):
        is_method = inspect.isfunction(member)
        is_property = isinstance(member, property | cached_property)
        if name.startswith("_") or not (is_method or is_property) or not member.__doc__:
            continue
        label = name + signature(member) if is_method else name
        if inspect.iscoroutinefunction(member):
            label = f"await {label}"
        rows.append([f"`{label}`", inspect.cleandoc(member.__doc__).split("\n\n")[0]])
    return table(["Member", "Meaning"], rows)


def api_section(prefix, name, value):
    heading = f"### {prefix}.{name}"
    if not callable(value):
        return paragraphs(heading, f"`{value}`")
    is_exception = inspect.isclass(value) and issubclass(value, BaseException)
    parts = [heading]
    if not is_exception and name not in RESULT_CLASSES:
        parts.append(f"`{name}{signature(value)}`")
    parts.append(docstring(value))
    if name in CLASSES_WITH_MEMBERS:
        parts.append(member_table(value))
    return paragraphs(*parts)


def python_api():
    sections = []
    for prefix, module_name in MODULES.items():
        module = importlib.import_module(module_name)
        sections.append(f"## {module_name}")
        for name in sorted(module.__all__, key=str.lower):
            sections.append(api_section(prefix, name, getattr(module, name)))
    return paragraphs(*sections)


PARTS = {
    "commands": lambda: command_section(main, "agentgym"),
    "task fields": task_fields,
    "suite fields": lambda: field_table(read_schema("suite")),
    "python api": python_api,
}


def render_part(found):
    opening, name, closing = found.groups()
    return f"{opening}\n{PARTS[name]()}\n\n{closing}"


def stale_pages():
    """Return the new text of each page whose generated parts are out of date."""
    stale = {}
    for page in sorted((Path(__file__).resolve().parent / "reference").glob("*.md")):
        old = page.read_text()
        new = PART.sub(render_part, old)
        if new != old:
            stale[page] = new
    return stale


if __name__ == "__main__":
    for page, text in stale_pages().items():
        page.write_text(text)
        print(f"Wrote {page}")

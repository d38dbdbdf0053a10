"""An expression is a name or a literal, then any filters: user.name | default: "you" | upper"""

from .errors import TemplateError
from .filters import FILTERS


def evaluate(expression, context):
    head, *calls = expression.split("|")
    value = _atom(head.strip(), context)
    for call in calls:
        name, _, argument = (part.strip() for part in call.partition(":"))
        if name not in FILTERS:
            raise TemplateError(f"unknown filter {name!r}")
        value = FILTERS[name](value, _atom(argument, context)) if argument else FILTERS[name](value)
    return value


def _atom(text, context):
    if text[:1] in ("'", '"'):
        return text[1:-1]
    if text.isdigit():
        return int(text)
    value = context
    for step in text.split("."):
        value = value.get(step) if isinstance(value, dict) else getattr(value, step, None)
    return value

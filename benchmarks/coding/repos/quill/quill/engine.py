from .errors import TemplateError
from .expressions import evaluate
from .filters import escape
from .parser import parse


class Engine:
    """Renders templates that are known by name, and so can include one another."""

    def __init__(self, templates):
        self.templates = templates

    def render(self, name, context):
        return self._named(name, dict(context))

    def _named(self, name, context):
        if name not in self.templates:
            raise TemplateError(f"no template named {name!r}")
        return self._nodes(parse(self.templates[name]), context)

    def _nodes(self, nodes, context):
        return "".join(getattr(self, "_" + kind)(context, *fields) for kind, *fields in nodes)

    def _text(self, context, text):
        return text

    def _value(self, context, expression):
        return escape(evaluate(expression, context))

    def _if(self, context, condition, then, otherwise):
        return self._nodes(then if evaluate(condition, context) else otherwise, context)

    def _for(self, context, name, items, body):
        parts = []
        for item in evaluate(items, context) or ():
            context[name] = item
            parts.append(self._nodes(body, context))
        return "".join(parts)

    def _include(self, context, name):
        return self._named(name, context)


def render(source, **context):
    return Engine({"": source}).render("", context)

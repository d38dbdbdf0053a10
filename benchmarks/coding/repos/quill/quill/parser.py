"""Tokens into a tree. A node is a tuple that starts with its kind."""

from .errors import TemplateError
from .lexer import tokenize


def parse(source):
    return _body(tokenize(source), None, ())[0]


def _body(tokens, opener, closers):
    """The nodes up to one of the closing tags, and that tag's token."""
    nodes = []
    for token in tokens:
        if token.kind != "block":
            nodes.append((token.kind, token.text))
            continue
        word, _, rest = token.text.partition(" ")
        if word in closers:
            return nodes, token
        if word not in _BLOCKS:
            raise TemplateError(f"unexpected tag {word!r}", token.line)
        nodes.append(_BLOCKS[word](tokens, token, rest.strip()))
    if opener:
        raise TemplateError(f"{opener.text!r} is never closed", opener.line)
    return nodes, None


def _if(tokens, opener, condition):
    then, closer = _body(tokens, opener, ("else", "endif"))
    otherwise = _body(tokens, opener, ("endif",))[0] if closer.text == "else" else []
    return ("if", condition, then, otherwise)


def _for(tokens, opener, header):
    name, found, items = header.partition(" in ")
    if not found:
        raise TemplateError("write: for NAME in ITEMS", opener.line)
    return ("for", name.strip(), items.strip(), _body(tokens, opener, ("endfor",))[0])


def _include(tokens, opener, name):
    return ("include", name.strip("\"'"))


_BLOCKS = {"if": _if, "for": _for, "include": _include}

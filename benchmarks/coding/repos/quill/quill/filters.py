import html


class Safe(str):
    """Text that is HTML already."""


def escape(value):
    if isinstance(value, Safe):
        return value
    return Safe(html.escape(str(value or "")))


def truncate(text, length):
    return text if len(text) <= length else text[:length] + "..."


def join(items, separator=", "):
    return Safe(separator.join(str(item) for item in items))


FILTERS = {
    "default": lambda value, fallback: fallback if value is None else value,
    "join": join,
    "length": len,
    "safe": Safe,
    "title": lambda text: str(text).title(),
    "truncate": truncate,
    "upper": lambda text: str(text).upper(),
}

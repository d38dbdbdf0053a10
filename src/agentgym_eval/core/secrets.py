"""Keep keys out of everything that we store or print."""

import json
import os
import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# "task-" and "risk-" start no key. What looks like a word's end may be an escape: of JSON, of `repr` or of a URL.
_NO_WORD_BEFORE = [r"(?<![\w-]sk-)", r"(?<=\\[bfnrt]sk-)", r"(?<=\\u\w{4}sk-)", r"(?<=\\x\w\wsk-)", r"(?<=%\w\wsk-)"]
_KEY_SHAPE = re.compile(rf"sk-(?:{'|'.join(_NO_WORD_BEFORE)})[\w*-]{{16,}}", re.ASCII)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_in_use: set[str] = set()


def remember(*secrets: str) -> None:
    """Hide these values from now on. Short ones are placeholders, and would match ordinary words."""
    for secret in secrets:
        if len(secret) >= 8 and not secret.isalpha():
            # A tool's result is JSON, and is escaped once more inside a stored trial.
            _in_use.update([secret, _escaped(secret), _escaped(_escaped(secret))])


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def remember_environment() -> None:
    """Hide the keys that an agent's own code may read from the environment."""
    remember(*(value for name, value in os.environ.items() if is_secret_name(name) and len(value) >= 16))


def remember_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if re.search(r"key|token|secret|auth|cookie", name, re.IGNORECASE) or re.fullmatch(r"[\w+=-]{24,}", value):
            remember(*value.split())


def redact(text: str) -> str:
    for secret in tuple(_in_use):
        text = text.replace(secret, "[redacted]")
    return _KEY_SHAPE.sub("[redacted]", text)


def redact_json(text: str) -> str:
    """Only inside strings, since a number that holds a key's digits must stay a number."""
    return text if redact(text) == text else _JSON_STRING.sub(lambda string: redact(string[0]), text)

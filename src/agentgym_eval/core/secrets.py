"""Keep keys out of everything that we store or print."""

import os
import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_KEY_SHAPE = re.compile(r"sk-(?<![\w-]sk-)[\w*-]{16,}")
_in_use: set[str] = set()


def remember(*secrets: str) -> None:
    """Hide these values from now on. Short ones are placeholders, and would match ordinary words."""
    _in_use.update(secret for secret in secrets if len(secret) >= 8 and not secret.isalpha())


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

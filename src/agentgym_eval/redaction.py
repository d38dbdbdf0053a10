"""Keep keys out of everything that we store or print.

A key is known by its value, from a model's settings or the environment, or else by its shape.
"""

import base64
import json
import math
import os
import re
import string
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import orjson

HIDDEN = "[redacted]"

# Names of environment variables, as upper-case words between underscores.
_PASSWORD_NAME = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|_PASS|[A-Z\d]_PWD)\d*_")
_KEY_NAME = re.compile(
    r"(KEYS?|TOKEN|SECRETS?|CREDENTIALS?|_PAT|_AUTH|_AUTHORIZATION|_COOKIE|_WEBHOOK)\d*_"
)
_KEY_OF_DATA = re.compile(
    r"_(PARTITION|SORT|PRIMARY|FOREIGN|UNIQUE|RANGE|ROW|SHARD|INDEX|LOOKUP|JOIN|GROUP|"
    r"CACHE|OBJECT|S3|ROUTING|IDEMPOTENCY|DEDUP|PROJECT|ISSUE|PUBLIC)_?KEYS?(?=_)"
)
_ABOUT_A_KEY = re.compile(
    r"(?<!WEBHOOK)_(FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|EMAIL|"
    r"ID|ENV|VAR|TYPE|MODE|METHOD|PROVIDER|PREFIX|FIELD|COLUMN|REGION|VERSION)_$"
)

_SHAPE = "|".join(
    [
        r"sk-(?:proj|ant|or-v1|svcacct|admin|lf)-[\w*-]{16,}",
        # Unlike a product code, a key has a long unbroken part.
        r"sk-[\w*-]{0,40}?[A-Za-z\d*]{16}[\w*-]*",
        r"(?:[sr]k_live|[sr]k_test|whsec|gh[pousr]|hf|gsk|npm|r8|lsv2_pt|lsv2_sk)"
        r"_[A-Za-z\d]{20}\w*",
        r"(?:xai|pplx|tvly)-[A-Za-z\d]{20,}",
        r"(?:github_pat_|glpat-|pypi-AgE|xox[abeprs]-\d)[\w-]{20,}",
        r"A[KS]IA[A-Z\d]{16}\b",
        r"AIza[\w-]{35}",
        r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]*",
    ]
)
# A key starts a word, so "task-" holds none. It may also follow an escape of JSON, `repr` or a URL.
_WORD_START = r"(?:(?<![\w-])|(?<=\\[bfnrt])|(?<=\\u\w{4})|(?<=\\x\w\w)|(?<=%\w\w))"
_SHAPE_ANYWHERE = re.compile(_SHAPE.encode())
_SHAPED_KEY = re.compile(f"{_WORD_START}(?:{_SHAPE})", re.ASCII)
_WORD_BYTES = (string.ascii_letters + string.digits + "_*.-").encode()
_MASK = bytes(ord("w" if byte in _WORD_BYTES else " ") for byte in range(256))
_LONG_WORD = b"w" * 20

# Keys that are known by what stands before them, which is the first group. Each pattern is paired
# with a text that any match contains, since looking for that first is far quicker.
_URL_PASSWORD = re.compile(r"""(://[^\s/:@"'\\]*:)(?![$<{\[])([^\s/"'\\?#,]+)(?=@[\w\[])""")
_TOKEN = r"(?=[\w.~+/%-]*\d)[\w.~+/%-]{16,}=*"
_QUOTED_KEY = re.compile(rf"""((?i:api[_-]?key)\\*["']?\s?[=:]\s?\\*["']?){_TOKEN}""")
_INTRODUCED = [
    ("@", _URL_PASSWORD),
    ("B", re.compile(rf"(Bearer ){_TOKEN}")),
    (
        "B",
        re.compile(
            r"(Basic )(?=[A-Za-z\d+/]*[a-z][A-Z\d][A-Za-z\d+/]*[a-z][A-Z\d])[A-Za-z\d+/]{12,}=*"
        ),
    ),
    (
        "=",
        re.compile(
            r"(=)(?:(?<=(?i:api_key|api-key|_secret)=)|(?<=(?i:apikey)=)|(?<=access_token=))"
            + _TOKEN
        ),
    ),
    ("=", re.compile(rf"([?&]key=){_TOKEN}")),
    ("api", _QUOTED_KEY),
    ("API", _QUOTED_KEY),
    ("@", re.compile(r"(://)[0-9a-f]{32,}(?=@)")),
    ("Y", re.compile(r"(PRIVATE KEY-----)(?:[A-Za-z\d+/=\s]|\\+[nr]){40,}")),
]

_SECRET = (
    r"(?:api|access|secret|private)[_-]?key|secret|password|"
    r"(?:access|refresh|auth|api|session)[_-]?token"
)
_SECRET_FIELD = rf"(?i)(?:{_SECRET}|authorization|cookie|^token)$"
_SECRET_TEXT = rf"(?i)((?:{_SECRET}|[?&](?:key|token|signature))=|\bBearer (?=\S{{16}}))[^\s&\"']+"

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_CLIPPED = 10
"""How much of a key's start is worth hiding, where a text was cut in the middle of it."""

_known: set[str] = set()
_spellings: list[str] = []
"""Every spelling of every known key, longest first, since one key may hold another."""
_environment: dict[Any, Any] = {}
"""The environment when it was last searched."""
_lock = threading.RLock()


def remember(*secrets: str) -> None:
    """Hide these values from now on. Placeholders are skipped, as they match ordinary words."""
    global _spellings
    for secret in secrets:
        if secret in _known:
            continue
        with _lock:
            if not _is_placeholder(secret):
                _spellings = sorted({*_spellings, *_spell(secret)}, key=len, reverse=True)
            _known.add(secret)


def _is_placeholder(value: str) -> bool:
    if re.fullmatch(r"[A-Za-z][a-z]*|[A-Z]+", value):
        return len(value) < 16
    if value.isdigit():
        return len(value) < 8
    return len(value) < 6


def _spell(secret: str) -> set[str]:
    """The ways in which a key turns up in an error or a log."""
    raw = secret.encode(errors="replace")
    found = {
        secret,
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
    }
    for _ in range(2):  # a tool's result is JSON, and is escaped once more inside a stored trial
        found |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in found}
    # Base64 takes three bytes at a time, so what stands before the key decides how it is spelt.
    for before in range(3):
        first = math.ceil(before * 4 / 3)
        last = (before + len(raw)) * 4 // 3
        found.add(base64.b64encode(bytes(before) + raw).decode()[first:last])
    return found


def is_secret_name(name: str) -> bool:
    """Whether a setting is surely a key, and so no part of an agent's version."""
    return name.upper().endswith(("KEY", "TOKEN", "SECRET", "PASSWORD"))


def remember_environment() -> None:
    """Hide the keys that an agent's own code may read from the environment.

    This is quick if the environment has not changed.
    """
    global _environment
    # Comparing the undecoded variables is fifty times quicker.
    now = getattr(os.environ, "_data", os.environ)
    if now == _environment:
        return
    with _lock:
        variables = dict(now)
        for name, value in variables.items() - _environment.items():
            remember(*_keys_in(os.fsdecode(name), os.fsdecode(value).strip()))
        _environment = variables


def _keys_in(name: str, value: str) -> list[str]:
    """The secrets that an environment variable holds."""
    found = [password for _, password in _URL_PASSWORD.findall(value)]
    found += [unquote(password) for password in found]
    found += re.findall(r"(?i)\b(?:password|pwd|accountkey|api[_-]?key)=([^\s;&,]+)", value)
    if name.upper().endswith("HEADERS"):  # as OpenTelemetry's are: name=value,name=value
        found += re.findall(r"(?<=[= ])[\w.~+/-]{16,}=*", unquote(value))
    words = _KEY_OF_DATA.sub("", "_" + re.sub(r"[\W_]+", "_", name.upper()) + "_")
    if _ABOUT_A_KEY.search(words):
        return found
    if value.startswith("/") and os.path.exists(value):  # noqa: PTH110
        return found
    if _PASSWORD_NAME.search(words):
        found.append(value)
    elif _KEY_NAME.search(words):
        found += [part for part in [value, *re.split(r"[,\s]+", value)] if len(part) >= 12]
    return found


def remember_headers(headers: Mapping[str, str]) -> None:
    """Hide the values of the HTTP headers that are named like a key or look like one."""
    for name, value in headers.items():
        named_like_key = re.search(r"key|token|secret|auth|cookie", name, re.IGNORECASE)
        if named_like_key or re.fullmatch(r"[\w+=-]{24,}", value):
            remember(*value.split())


def redact(text: str) -> str:
    """The text with each key in it hidden."""
    remember_environment()  # an agent may call load_dotenv() at its first use
    for spelling in _spellings:
        if spelling in text:
            text = text.replace(spelling, HIDDEN)
    if "…" in text:
        text = _without_clipped_keys(text)
    if _SHAPE_ANYWHERE.search(_long_words(text)):
        text = _SHAPED_KEY.sub(HIDDEN, text)
    for needed, pattern in _INTRODUCED:
        if needed in text:
            text = pattern.sub(_hide_rest, text)
    return text


def _hide_rest(match: re.Match[str]) -> str:
    return match[1] + HIDDEN


def _without_clipped_keys(text: str) -> str:
    """Hide the start of a known key where the text was cut short with an ellipsis."""
    *clipped, rest = text.split("…")
    for index, part in enumerate(clipped):
        for spelling in _spellings:
            start = part.rfind(spelling[:_CLIPPED], -len(spelling))
            if start >= 0 and spelling.startswith(part[start:]):
                clipped[index] = part[:start] + HIDDEN
                break
    return "…".join([*clipped, rest])


def _long_words(text: str) -> bytes:
    """The few words that are long enough to be keys. Searching only these is many times quicker."""
    raw = text.encode(errors="replace")
    mask = raw.translate(_MASK) + b" "
    words = set()
    start = mask.find(_LONG_WORD)
    while start >= 0:
        end = mask.find(b" ", start)
        words.add(raw[start:end])
        start = mask.find(_LONG_WORD, end)
    return b" ".join(words)


def redact_json(text: str) -> str:
    """Hide the keys in JSON text. Only strings change, since a number must stay a number."""
    if redact(text) == text:
        return text
    return _JSON_STRING.sub(_redact_string, text)


def _redact_string(match: re.Match[str]) -> str:
    return orjson.dumps(redact(orjson.loads(match[0]))).decode()


def without_keys(value: Any) -> Any:
    """A JSON value in which whatever is a key, or is named like one, is hidden.

    It errs towards hiding, since it is meant for files that will be committed.
    """
    if isinstance(value, dict):
        hidden = {name for name, item in value.items() if item and re.search(_SECRET_FIELD, name)}
        return {
            redact(name): HIDDEN if name in hidden else without_keys(item)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [without_keys(item) for item in value]
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("{", "[")):  # perhaps a service's JSON body, passed on as text
        with suppress(orjson.JSONDecodeError):
            body = orjson.loads(value)
            cleaned = without_keys(body)
            if cleaned != body:
                return orjson.dumps(cleaned).decode()
    return re.sub(_SECRET_TEXT, _hide_rest, redact(value))

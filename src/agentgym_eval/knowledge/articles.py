"""An article, a ranking of articles, and the reading of a folder of them."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._util.files import read_text
from .._util.parsing import parse_json, parse_yaml
from ..errors import InputError

MAX_ARTICLE_BYTES = 1 << 20
MAX_FOLDER_BYTES = 1 << 30

_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".json")
_UNREADABLE = (
    *(".pdf", ".doc", ".docx", ".odt", ".rtf", ".pages", ".epub", ".ppt", ".pptx"),
    *(".htm", ".html", ".rst", ".adoc", ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".jsonl"),
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_TITLE_FIELD = re.compile(r"^title:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_HEADING = re.compile(r"\s*(?:#+[ \t]+(.+)|(.+)\n=+[ \t]*$)", re.MULTILINE)


class Article(NamedTuple):
    """One document of a collection. Only its content is searched."""

    id: str
    title: str
    content: str


class Hit(NamedTuple):
    """An article that a search found. A higher score is better."""

    article: Article
    score: float


def read_folder(folder: Path, files: Iterable[Path]) -> list[Article]:
    """Read these files of a folder, and return their articles in the order of their ids."""
    articles = []
    total = 0
    for file in files:
        size = file.stat().st_size
        total += size
        if size > MAX_ARTICLE_BYTES:
            raise InputError(f"{file} is larger than the limit of 1 MiB for an article; split it")
        if total > MAX_FOLDER_BYTES:
            raise InputError(f"{folder} holds more than the limit of 1 GiB of articles")
        # macOS stores the accents of a file's name apart from their letters.
        name = unicodedata.normalize("NFC", file.relative_to(folder).with_suffix("").as_posix())
        text = read_text(file)
        if "\0" in text:
            raise InputError(f"{file} has null bytes, as UTF-16 does; save it as UTF-8 text")
        if file.suffix.lower() == ".json":
            articles.append(_from_json(file, name, text))
        else:
            articles.append(Article(name, _title(text) or name, text))
    if not articles:
        raise InputError(f"{folder} holds no articles, which are {', '.join(_SUFFIXES)} files")
    return sorted(articles)


def article_files(folder: Path) -> Iterator[Path]:
    """Yield the files that are articles. Hidden files and editors' lock files are not."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None
    for entry in entries:
        name = entry.name.lower()
        if name.startswith((".", "~$", "__macosx")):
            continue
        path = folder / entry.name
        if entry.is_symlink() and not entry.is_file():
            raise InputError(f"{path} is a link, but not to a file; put what it stands for here")
        if entry.is_dir():
            yield from article_files(path)
        elif name.endswith(_UNREADABLE):
            raise InputError(f"{path} cannot be searched; save it as Markdown, or move it away")
        elif name.endswith(_SUFFIXES) and entry.is_file():
            yield path


def _title(text: str) -> str:
    """Return the title in the front matter, or else the heading that opens the text, if any."""
    front = _FRONT_MATTER.match(text)
    if front:
        field = _TITLE_FIELD.search(front[1])
        if field and field[1].strip():
            return _unquoted(field[1].strip())
        text = text[front.end() :]
    heading = _HEADING.match(text.lstrip())
    if not heading:
        return ""
    return (heading[1] or heading[2]).strip()


def _unquoted(title: str) -> str:
    """A title of the front matter. A plain one is taken as it is, even if YAML would refuse it."""
    if title.startswith(("'", '"', ">", "|")):
        with suppress(InputError):
            return _one_line(str(parse_yaml(title, "title")))
    return _one_line(title)


def _from_json(file: Path, name: str, text: str) -> Article:
    fields = parse_json(text, file)
    if not isinstance(fields, dict) or not isinstance(fields.get("content"), str):
        raise InputError(f'{file} must be one JSON object, with the text under "content"')
    for key in ("id", "title"):
        if not isinstance(fields.get(key), str | int | None):
            raise InputError(f'{file}: "{key}" must be text')
    id = _one_line(fields.get("id")) or name
    return Article(id, _one_line(fields.get("title")) or id, fields["content"])


def _one_line(value: str | int | None) -> str:
    return "" if value is None else " ".join(str(value).split())

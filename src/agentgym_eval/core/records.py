"""Files of records: JSON Lines, and CSV as spreadsheets save it."""

import csv
import io
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import orjson

from .errors import InputError
from .files import read_text


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with its line number."""
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        try:
            if line.strip():
                yield number, orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}:{number}: not valid JSON Lines: {error.msg}") from None


def read_csv(path: Path, columns: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line number. The header is the first row that, with some separator, has these columns."""
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            headers = ([cell.lower() for cell in row] for row in rows)
            if header := next((names for names in headers if set(columns) <= set(names)), None):
                for name in filter(None, header):
                    if header.count(name) > 1:
                        raise InputError(f"{path}:{reader.line_num}: the column {name!r} is there twice")
                for row in filter(any, rows):
                    if [cell.lower() for cell in row] != header:  # as in files that were joined
                        yield reader.line_num, dict(zip(header, row, strict=False))
                return
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}") from None
    raise InputError(f"{path} needs a header row with the columns {', '.join(columns)}")

"""Write a tau2 retail folder with the same tasks and a larger world."""

import json
import shutil
from pathlib import Path
from typing import Any

# Values of these fields name a record or find one, so each copy needs its own.
IDENTIFYING = {"user_id", "order_id", "product_id", "item_id", "id", "email", "zip", "name"}
COPY_NUMBER = "<copy>"


def write_scaled(source: Path, target: Path, factor: int) -> None:
    """Copy the folder with `factor` times as many users, payment methods, orders, products and
    items.

    Each copy refers only to its own records. The originals come last, so a search that stops at its
    first match still has to pass all the others.
    """
    world = json.loads((source / "db.json").read_bytes())
    marked = _mark(world, _identifiers(world))
    suffixes = [str(number).zfill(len(str(factor))) for number in range(1, factor)]
    tables = []
    for name, table in marked.items():
        records = json.dumps(table)[1:-1]
        copies = ",".join(records.replace(COPY_NUMBER, suffix) for suffix in [*suffixes, ""])
        tables.append(f'"{name}":{{{copies}}}')
    target.mkdir()
    for file in source.iterdir():
        if file.is_file():
            shutil.copyfile(file, target / file.name)
    (target / "db.json").write_text(f"{{{','.join(tables)}}}")


def _identifiers(value: Any, field: str = "") -> set[str]:
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in _identifiers(item, key)}
    return {value} if field in IDENTIFYING and isinstance(value, str) else set()


def _mark(value: Any, identifiers: set[str]) -> Any:
    if isinstance(value, dict):
        return {_mark(key, identifiers): _mark(item, identifiers) for key, item in value.items()}
    if isinstance(value, list):
        return [_mark(item, identifiers) for item in value]
    return value + COPY_NUMBER if value in identifiers else value

"""Import a tau2-bench domain folder as a suite: its database, policy, tasks and splits."""

from pathlib import Path

from pydantic import TypeAdapter

from agentgym_eval import Document, InputError

from .tasks import Json, Record, read_tasks


def load(folder: Path) -> Json | None:
    """Return the folder in our own suite format, or None if it is not a tau2 domain."""
    if not (folder / "tasks.json").is_file() or not any(folder.glob("db.*")):
        return None
    domain, seed = _domain(folder)
    document = Document(folder / "tasks.json")
    is_wrapped = isinstance(document.data, dict) and "tasks" in document.data
    tasks = read_tasks(document, ["tasks"] if is_wrapped else [])
    splits: dict[str, set[str]] = {}
    if (folder / "split_tasks.json").exists():
        adapter = TypeAdapter(dict[str, set[str]], config=Record.model_config)
        splits = Document(folder / "split_tasks.json").validate(adapter)
    for task in tasks:
        names = [name for name, ids in splits.items() if task["id"] in ids]
        if names:
            task["split"] = names
    policies = {"policy": str(folder / "policy.md")}
    if domain == "telecom":
        policies = {
            "policy": _telecom_policy(folder, ""),
            "solo_policy": _telecom_policy(folder, "_solo"),
        }
    suite = {"name": f"tau2-{domain}", "domain": domain, "seed": str(seed)}
    return suite | policies | {"split": "base" if "base" in splits else None, "tasks": tasks}


def _domain(folder: Path) -> tuple[str, Path]:
    """Recognise the domain by its tables, since a folder may have any name.

    The domain's own loader checks the rest.
    """
    marks = {
        "retail": ("db.json", '"products"'),
        "airline": ("db.json", '"flights"'),
        "telecom": ("db.toml", "plans"),
    }
    for domain, (name, table) in marks.items():
        if (folder / name).is_file() and table in _text(folder / name):
            return domain, folder / name
    raise InputError(
        f"{folder}: the domain {folder.name} is not supported, only tau2's {', '.join(marks)}"
    )


def _telecom_policy(folder: Path, variant: str) -> str:
    parts = []
    for tag, name in [
        ("main_policy", "main_policy"),
        ("tech_support_policy", "tech_support_manual"),
    ]:
        path = folder / f"{name}{variant}.md"
        if not path.exists():
            path = folder / f"{name}.md"
        parts.append(f"<{tag}>\n{_text(path)}\n</{tag}>")
    return "\n".join(parts)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path} as UTF-8 text: {error}") from None

"""Import a tau2-bench domain folder as a suite: its database, policy, tasks and splits."""

from pathlib import Path

from pydantic import TypeAdapter

from agentgym_eval import Document, InputError

from ..common import read_text
from .checkout import DOMAINS, Checkout
from .protocol import protocol
from .tasks import Json, Record, read_tasks

_SUPPORTED = ("airline", "banking_knowledge", "retail", "telecom")


def load(folder: Path, **options: str) -> Json | None:
    """Return the folder in our own suite format, or None if it is not a tau2 domain."""
    if _is_banking(folder):
        from . import banking  # late, since it brings numpy

        if options.keys() - {"retrieval", "embeddings"}:
            raise InputError(f"{folder} takes only the options retrieval and embeddings")
        return banking.load(folder, **options)
    if options:
        return None
    if not _is_domain(folder):
        _refuse_a_folder_of_domains(folder)
        if (folder / "split_tasks.json").is_file() and not any(folder.glob("db.*")):
            raise InputError(f"{folder} is a tau2 domain that lacks its db.json or db.toml")
        return None
    checkout = Checkout.around(folder)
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
    suite: Json = {"name": f"tau2-{domain}", "domain": domain, "seed": str(seed)}
    policy = policies["policy"] if domain == "telecom" else read_text(folder / "policy.md")
    suite["protocol"] = protocol(checkout, domain, policy, {})
    return suite | policies | {"split": "base" if "base" in splits else None, "tasks": tasks}


def _is_banking(folder: Path) -> bool:
    marks = ["db.json", "documents", "prompts", "tasks/task_*.json"]
    return all(any(folder.glob(mark)) for mark in marks)


def _is_domain(folder: Path) -> bool:
    if _is_banking(folder):
        return True
    if not (folder / "tasks.json").is_file() or not any(folder.glob("db.*")):
        return False
    # Beside a suite.yaml, these may just as well be files in our own format.
    if any(folder.glob("suite.y*ml")):
        return '"user_scenario"' in read_text(folder / "tasks.json")
    return True


def _refuse_a_folder_of_domains(folder: Path) -> None:
    """Name the domains, if the folder is a checkout's root or lies on the way to them."""
    for depth in range(len(DOMAINS.parts) + 1):
        home = folder.joinpath(*DOMAINS.parts[depth:])
        if home.parts[-2:] != DOMAINS.parts[-2:] or not home.is_dir():
            continue
        Checkout.around(folder)  # which refuses another release
        found = [str(home / name) for name in _SUPPORTED if _is_domain(home / name)]
        if found:
            raise InputError(f"{folder} holds tau2's domains; give one of {', '.join(found)}")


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
        if (folder / name).is_file() and table in read_text(folder / name):
            return domain, folder / name
    raise InputError(
        f"{folder}: the domain {folder.name} is not supported, only tau2's {', '.join(_SUPPORTED)}"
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
        parts.append(f"<{tag}>\n{read_text(path)}\n</{tag}>")
    return "\n".join(parts)

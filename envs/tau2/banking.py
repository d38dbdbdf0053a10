"""Import tau2's `banking_knowledge` folder as a suite, under one retrieval configuration."""

from pathlib import Path

from pydantic import TypeAdapter

from agentgym_eval import Document, InputError, Suite

from ..banking.actions import refusals
from ..banking.domain import reference
from ..banking.retrieval import CONFIGURATIONS, DEFAULT
from ..banking.source import Contents, StoredTable, contents
from ..banking.world import Bank, Tables, merged
from .checkout import Checkout
from .protocol import protocol
from .source import folder_and_options
from .tasks import Action, Criteria, Json, Record, Tau2Task, convert


class InitialData(Record):
    agent_data: dict[str, StoredTable] | None = None


class BankingTask(Tau2Task):
    required_documents: list[str] | None = None


def load(folder: Path, retrieval: str = DEFAULT, embeddings: str | None = None) -> Json:
    """Return the folder in our own suite format. `embeddings` replaces the dense search's model."""
    retrieval = retrieval.lower()
    if retrieval not in CONFIGURATIONS:
        known = ", ".join(CONFIGURATIONS)
        raise InputError(f"the retrieval configuration {retrieval!r} is not one of: {known}")
    configuration = CONFIGURATIONS[retrieval]
    if embeddings and not configuration.embeddings:
        raise InputError(f"{retrieval} has no dense search, so it takes no embeddings")
    model = embeddings or configuration.embeddings
    checkout = Checkout.around(folder)
    found = contents(folder / "db.json", model)

    # tau2 does not read the tasks.json beside this folder either, which differs from it.
    files = sorted((folder / "tasks").glob("task_*.json"))
    tasks = [_task(Document(file), [], found, retrieval, model) for file in files]

    policy = found.library.policy(configuration)
    # tau2 lists its tools only by building them, and its dense search and shell then reach out.
    variant = retrieval if configuration.tools and configuration.is_offline else "no_knowledge"
    rules = protocol(checkout, "banking_knowledge", policy, {"retrieval_variant": variant})
    # In tau2 these tools return their refusals as ordinary text, which its limit does not count.
    rules["counts_refusals"] = False
    rules["differences"].append("the bank's results are in our words")
    if not configuration.is_offline:
        rules["differences"].append("the search tools are described in our words")
    if embeddings:
        rules["differences"].append(f"dense search uses {embeddings.partition('@')[0]}")
    return {
        "name": f"tau2-banking_knowledge-{retrieval}",
        "domain": reference(retrieval),
        "seed": str(folder / "db.json"),
        "policy": policy,
        "protocol": rules,
        "tasks": tasks,
    }


def retrieval_of(suite: Suite) -> str:
    _, options = folder_and_options(suite)
    return options.get("retrieval", DEFAULT).lower()


def recorded_tasks(document: Document, recorded: str | None, suite: Suite) -> list[Json]:
    """Return a result file's tasks on a suite's bank. `recorded` is the file's configuration."""
    retrieval = retrieval_of(suite)
    if recorded and recorded.lower() != retrieval:
        raise InputError(
            f"{document.path} was recorded with the retrieval configuration {recorded}, and the "
            f"suite has {retrieval}; give --suite 'FOLDER?retrieval={recorded}'"
        )
    folder, options = folder_and_options(suite)
    model = options.get("embeddings") or CONFIGURATIONS[retrieval].embeddings
    found = contents(folder / "db.json", model)
    count = len(document.validate(TypeAdapter(list[Json]), ["tasks"]))
    return [_task(document, ["tasks", index], found, retrieval, model) for index in range(count)]


def _task(
    document: Document, at: list[int | str], found: Contents, retrieval: str, model: str | None
) -> Json:
    task = document.validate(BankingTask, at)
    fields = _convert(task, _initial_rows(task, document, at), found.tables)
    fields["domain"] = reference(retrieval, task.user_tools)
    fields["world"]["embeddings"] = model
    if retrieval == "golden_retrieval":
        with document.blaming([*at, "required_documents"]):
            needed = task.required_documents or []
            fields["policy"] = found.library.policy(CONFIGURATIONS[retrieval], needed)
    return fields


def _initial_rows(task: BankingTask, document: Document, at: list[int | str]) -> Tables:
    state = task.initial_state
    if state and state.message_history:
        problem = f"task {task.id} uses a message history, which is not supported"
        raise document.error([*at, "initial_state", "message_history"], problem)
    if not (state and state.initialization_data):
        return {}
    data = document.validate(InitialData, [*at, "initial_state", "initialization_data"])
    return {name: table.data for name, table in (data.agent_data or {}).items()}


def _convert(task: BankingTask, rows: Tables, tables: Tables) -> Json:
    fields = convert(task)
    criteria = task.evaluation_criteria or Criteria()
    actions = criteria.actions or []
    calls = [(action.name, action.arguments or {}) for action in actions]
    called = [
        str(arguments.get("agent_tool_name"))
        for name, arguments in calls
        if name == "call_discoverable_agent_tool"
    ]
    fields["world"] = {"rows": rows, "graded_reads": called}
    if "ACTION" in (criteria.reward_basis or []):
        refused = refusals(Bank(merged(tables, rows), frozenset(), library=None), calls)
        fields["graders"]["trajectory"] = list(map(_required_call, actions, refused))
    return fields


def _required_call(action: Action, may_fail: bool) -> Json:
    return {
        "python": "agentgym_eval.envs.banking:made_call",
        "arguments": {"tool": action.name, "wanted": action.compared, "may_fail": may_fail},
        "dimension": "process",
    }

"""The retrieval configurations. Each sets the search tools and the policy, and nothing else."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agentgym_eval import InputError
from agentgym_eval.knowledge import BM25, Embeddings, Hit, Knowledge, Shell
from agentgym_eval.sandbox import why_no_bubblewrap

from ..common import read_text
from .signatures import ANY_TEXT, Parameter, Tool
from .world import Bank, Json

DEFAULT = "bm25_grep"
_OPENAI = "openai/text-embedding-3-large"
_QWEN = "openrouter/qwen/qwen3-embedding-8b"
_QWEN_PREFIX = (
    "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:"
)


def _bm25(db: Bank, args: Json) -> str:
    return _shown(db.library.knowledge.bm25(args["query"], args.get("k", 10)))


def _dense(db: Bank, args: Json) -> str:
    return _shown(db.library.knowledge.dense(args["query"], args.get("k", 10)))


def _grep(db: Bank, args: Json) -> str:
    return _shown(db.library.knowledge.grep(args["pattern"], 10))


def _shell(db: Bank, args: Json) -> str:
    stdout, stderr, status = db.library.shell.run(args["command"])
    if status == 1 and "grep" in args["command"] and not (stdout or stderr):
        return "No matches were found."
    if status:
        return f"{stdout}The command failed with exit code {status}.\n{stderr}"
    return stdout or "(No output.)"


def _shown(hits: Sequence[Hit]) -> str:
    entries = [
        f"{rank}. {title}\n   ID: {id}\n   Score: {score:.4f}\n   Content: {content}\n"
        for rank, ((id, title, content), score) in enumerate(hits, 1)
    ]
    return "\n".join(entries) or "No documents were found."


_QUERY = {"query": ANY_TEXT("What to look for")}
_QUERY_AND_K = _QUERY | {"k": Parameter("integer", "How many documents", 10)}
_BY_WORDS = "Search the knowledge base by keywords, and get the best documents in full."
_BY_MEANING = "Search the knowledge base by meaning, and get the nearest documents in full."
_SEARCH = Tool("KB_search", _BY_WORDS, _bm25, _QUERY, writes=False)
_DENSE_SEARCH = Tool("KB_search", _BY_MEANING, _dense, _QUERY, writes=False)
_GREP = Tool(
    "grep",
    "Get the documents of the knowledge base that match a pattern most often.",
    _grep,
    {"pattern": ANY_TEXT("A Python regular expression. Case is ignored")},
    writes=False,
)
_SHELL = Tool(
    "shell",
    "Run a command in a read-only folder of the knowledge base. INDEX.md lists its files.",
    _shell,
    {"command": ANY_TEXT("A bash command")},
    writes=False,
)
_ALL = (
    Tool("KB_search_bm25", _BY_WORDS, _bm25, _QUERY_AND_K, writes=False),
    Tool("KB_search_dense", _BY_MEANING, _dense, _QUERY_AND_K, writes=False),
    _SHELL,
)


class Configuration(NamedTuple):
    template: str
    tools: tuple[Tool, ...] = ()
    embeddings: str | None = None
    """The model of its dense search."""

    @property
    def is_offline(self) -> bool:
        return not any(map(may_block, self.tools))


CONFIGURATIONS = {
    "no_knowledge": Configuration("no_knowledge"),
    "full_kb": Configuration("full_kb"),
    "golden_retrieval": Configuration("required_docs"),
    "bm25": Configuration("classic_rag_bm25_no_grep", (_SEARCH,)),
    "bm25_grep": Configuration("classic_rag_bm25", (_SEARCH, _GREP)),
    "grep_only": Configuration("grep_only", (_GREP,)),
    "terminal_use": Configuration("agentic_search", (_SHELL,)),
    "openai_embeddings": Configuration("classic_rag_openai_no_grep", (_DENSE_SEARCH,), _OPENAI),
    "openai_embeddings_grep": Configuration("classic_rag_openai", (_DENSE_SEARCH, _GREP), _OPENAI),
    "qwen_embeddings": Configuration("classic_rag_qwen_no_grep", (_DENSE_SEARCH,), _QWEN),
    "qwen_embeddings_grep": Configuration("classic_rag_qwen", (_DENSE_SEARCH, _GREP), _QWEN),
    "alltools": Configuration("all_tools", _ALL, _OPENAI),
    "alltools-qwen": Configuration("all_tools", _ALL, _QWEN),
}


def may_block(tool: Tool) -> bool:
    """Whether it waits for a server or a process."""
    return tool.body in (_dense, _shell)


def _split_on_spaces(text: str) -> list[str]:
    return text.lower().split()


class Library:
    """A folder's documents and policy templates. All the episodes of a suite share one.

    Args:
        embeddings: The model of the dense search, if there is one.
    """

    def __init__(self, folder: Path, embeddings: str | None) -> None:
        self._prompts = folder / "prompts"
        self._model = embeddings
        dense = None
        if embeddings:
            dense = Embeddings(embeddings, query_prefix=_QWEN_PREFIX if embeddings == _QWEN else "")
        scoring = BM25(_split_on_spaces, "okapi")
        self.knowledge = Knowledge(folder / "documents", bm25=scoring, embeddings=dense)

    @cached_property
    def shell(self) -> Shell:
        files, index = {}, ["# Index\n"]
        for id, title, content in self.knowledge:
            name = re.sub(r"[^\w.-]", "_", id) + ".md"
            files[name] = f"# {title}\n\n{content}"
            index.append(f"- {name}: {title}")
        return Shell(files | {"INDEX.md": "\n".join(index) + "\n"})

    def check(self, configuration: Configuration) -> None:
        """Raise `InputError` if this machine cannot run the configuration's tools."""
        problem = why_no_bubblewrap() if _SHELL in configuration.tools else None
        if problem:
            raise InputError(f"the tool shell needs a sandbox: {problem}")
        if self.knowledge.embeddings:
            self.knowledge.embeddings.model.endpoint("embedding")

    def policy(self, configuration: Configuration, required: Sequence[str] = ()) -> str:
        """Fill the configuration's template. `required` are the ids of a task's documents."""

        def fill(found: re.Match[str]) -> str:
            if found[1] == "full_knowledge_base":
                return self._in_full(list(self.knowledge.by_id))
            if found[1] == "required_documents":
                return self._in_full(required)
            if found[1] == "all_tools_dense_instructions":
                model = str(self._model).partition("@")[0]
                return f"Search the knowledge base by meaning, with the embedding model {model}."
            return found[0]

        template = self._prompt(configuration.template)
        component = r"\{\{component:(\w+)\}\}"
        template = re.sub(component, lambda name: self._prompt(f"components/{name[1]}"), template)
        return re.sub(r"\{\{(\w+)\}\}", fill, template)

    def _in_full(self, ids: Sequence[str]) -> str:
        parts = []
        for id in ids:
            if id not in self.knowledge.by_id:
                raise InputError(f"a task requires the document {id}, which does not exist")
            article = self.knowledge.by_id[id]
            parts.append(f"## {article.title}\n\n{article.content}")
        return "\n\n---\n\n".join(parts)

    def _prompt(self, name: str) -> str:
        return read_text(self._prompts / f"{name}.md")

    def __getstate__(self) -> Json:
        return {name: value for name, value in vars(self).items() if name != "shell"}

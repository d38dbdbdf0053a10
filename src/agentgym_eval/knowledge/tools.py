"""The tools through which an agent searches a collection.

Results are prose and repeat nothing of the query, since `grounded` takes them as sources.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, get_args

from ..errors import InputError, reject_unknown
from .articles import Article, Hit
from .collection import Knowledge
from .shell import require_sandbox

Search = Literal["bm25", "grep", "dense", "read", "shell"]

_WITH_A_DIGIT = re.compile(r"\b(?=\w*\d)\w+(?:[.,]\d+)*")


class SearchTools:
    """A collection as a domain offers it. The docstrings of the tools are for the agent."""

    def __init__(self, knowledge: Knowledge, searches: Sequence[Search], k: int) -> None:
        reject_unknown("search tool", searches, get_args(Search))
        if "dense" in searches and not knowledge.embeddings:
            raise InputError("dense search needs a model; name one as `embeddings`")
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}")
        self.knowledge = knowledge
        self.searches = tuple(searches)
        self.k = k

    def functions(self) -> list[Callable[..., str]]:
        functions: dict[Search, Callable[..., str]] = {
            "bm25": self.search_articles,
            "grep": self.grep_articles,
            "dense": self.search_articles_by_meaning,
            "read": self.read_article,
            "shell": self.articles_shell,
        }
        return [functions[search] for search in self.searches]

    def check(self) -> None:
        """Raise `InputError` if a tool cannot work on this machine."""
        if "shell" in self.searches:
            require_sandbox()
        if "dense" in self.searches and self.knowledge.embeddings:
            self.knowledge.embeddings.model.endpoint("embedding")

    def without_inventions(self, output: str) -> str:
        """Drop the numbers and ids that no article has, as a shell prints whatever it is told."""
        return _WITH_A_DIGIT.sub(lambda word: word[0] if word[0] in self._figures else "", output)

    @cached_property
    def _figures(self) -> set[str]:
        texts = ("\n".join(article) for article in self.knowledge)
        return {word for text in texts for word in _WITH_A_DIGIT.findall(text)}

    def search_articles(self, query: str) -> str:
        """Search the knowledge base by keywords, and get the best articles in full.

        Args:
            query: Words that the article is likely to contain.
        """
        return _listing(self.knowledge.bm25(query, self.k))

    def grep_articles(self, pattern: str) -> str:
        """Search the knowledge base for a pattern, and get the articles that match it most often.

        Args:
            pattern: A Python regular expression. Case is ignored.
        """
        return _listing(self.knowledge.grep(pattern, self.k))

    def search_articles_by_meaning(self, query: str) -> str:
        """Search the knowledge base by meaning, and get the nearest articles in full.

        Args:
            query: A question or a description, in any words.
        """
        return _listing(self.knowledge.dense(query, self.k))

    def read_article(self, id: str) -> str:
        """Get one article of the knowledge base.

        Args:
            id: The article's id.
        """
        return _shown(self.knowledge.read(id))

    def articles_shell(self, command: str) -> str:
        """Run a command in a read-only folder of the knowledge base. INDEX.md lists its files.

        Args:
            command: A bash command, such as one that uses ls, grep or cat.
        """
        stdout, stderr, status = self.knowledge.shell(command)
        if status:
            return f"{stdout}{stderr}(The command failed, or matched nothing.)"
        return stdout + stderr or "(No output.)"


def _listing(hits: Sequence[Hit]) -> str:
    return "\n\n---\n\n".join(_shown(hit.article) for hit in hits) or "No article was found."


def _shown(article: Article) -> str:
    return f"Title: {article.title}\nId: {article.id}\n\n{article.content.strip()}"

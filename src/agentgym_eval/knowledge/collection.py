"""A collection of articles, and its searches."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from .._util.files import fingerprint
from .._util.imports import callers_folder
from .._util.watchdog import off_the_clock
from ..errors import InputError, ToolError
from .articles import Article, Hit, article_files, read_folder
from .bm25 import BM25, KeywordIndex, Scores, best
from .dense import DenseIndex, Embeddings
from .grep import count_matches
from .shell import Output, Shell, files_for

T = TypeVar("T")


class Knowledge:
    """Articles that can be searched. Each index is built at its first use, and then kept.

    A search returns up to `k` hits, best first. Of equals, the earlier article wins.

    Args:
        articles: A folder, relative to the calling file, or the articles themselves.
        bm25: How keyword searches score.
        embeddings: The model for dense searches.
    """

    def __init__(
        self,
        articles: str | Path | Iterable[Article],
        *,
        bm25: BM25 | None = None,
        embeddings: Embeddings | None = None,
    ) -> None:
        self.files: list[Path] = []
        """The files and folders that it was read from."""
        if isinstance(articles, str | Path):
            folder = callers_folder() / articles
            files = list(article_files(folder))
            self.files = [folder, *folder.rglob("*/"), *files]
            articles = read_folder(folder, files)
        self.articles = tuple(articles)
        self.by_id: dict[str, Article] = {}
        for article in self.articles:
            if article.id in self.by_id:
                raise InputError(f"two articles have the id {article.id!r}; rename one")
            self.by_id[article.id] = article
        self.scoring = bm25 or BM25()
        self.embeddings = embeddings
        self._indexes: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}

    @cached_property
    def version(self) -> str:
        """A hash of the articles, and of the settings that rank them."""
        bm25, dense = self.scoring, self.embeddings
        return fingerprint(
            [tuple(article) for article in self.articles],
            [getattr(bm25.tokenize, "__name__", ""), bm25.variant, bm25.k1, bm25.b],
            dense and [dense.model.version, dense.query_prefix],
        )

    def read(self, id: str) -> Article:
        """Return the article with this id. Raises `ToolError` if there is none."""
        if id not in self.by_id:
            # The id is not repeated, since `grounded` would take it as a source.
            raise ToolError("there is no article with that id")
        return self.by_id[id]

    def bm25(self, query: str, k: int = 10) -> list[Hit]:
        """Search by keywords. A query without words finds nothing."""
        words = self.scoring.tokenize(query)
        if not words or not self.articles:
            return []
        index = self._once("bm25", lambda: KeywordIndex(self._contents, self.scoring))
        hits = self._best(index.scores(words), k)
        if self.scoring.variant == "okapi":
            return hits
        return [hit for hit in hits if hit.score > 0]

    def grep(self, pattern: str, k: int = 10, *, case_sensitive: bool = False) -> list[Hit]:
        """Search by a regular expression, scored by the number of matches.

        A blank pattern finds nothing, and one that does not compile is taken literally. One that
        takes too long raises `ToolError`.
        """
        if not pattern.strip() or not self.articles:
            return []
        counts = count_matches(pattern, self._contents, case_sensitive)
        return [hit for hit in self._best(np.array(counts, dtype=float), k) if hit.score > 0]

    def dense(self, query: str, k: int = 10) -> list[Hit]:
        """Search by meaning, scored by cosine similarity. It blocks while the model answers."""
        settings = self.embeddings
        if settings is None:
            raise InputError("dense search needs a model; give Knowledge embeddings=")
        if not query.strip() or not self.articles:
            return []
        with off_the_clock():  # the first agent to search must not pay for the index
            index = self._once("dense", lambda: DenseIndex(self._never_blank(), settings))
        return self._best(index.scores(query), k)

    def shell(self, command: str) -> Output:
        """Run a bash command in a read-only sandbox that has a file for each article."""
        return self._once("shell", lambda: Shell(files_for(self.articles))).run(command)

    def _once(self, name: str, build: Callable[[], T]) -> T:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._indexes:
                self._indexes[name] = build()
        index: T = self._indexes[name]
        return index

    def _never_blank(self) -> list[str]:
        """Endpoints reject an empty text, so an empty article goes by its id."""
        return [each.content if each.content.strip() else each.id for each in self.articles]

    @cached_property
    def _contents(self) -> list[str]:
        return [article.content for article in self.articles]

    def _best(self, scores: Scores, k: int) -> list[Hit]:
        if k < 1:
            return []
        return [Hit(self.articles[place], float(scores[place])) for place in best(scores, k)]

    def __len__(self) -> int:
        return len(self.articles)

    def __iter__(self) -> Iterator[Article]:
        return iter(self.articles)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_indexes": {}, "_locks": {}}

    def __deepcopy__(self, memo: object) -> "Knowledge":
        return self

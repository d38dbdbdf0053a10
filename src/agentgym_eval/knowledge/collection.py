"""A collection of articles, and its searches."""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from .._util.files import fingerprint
from .._util.imports import callers_folder
from ..errors import InputError, ToolError
from .articles import Article, Hit, read_folder
from .bm25 import BM25, KeywordIndex, Scores, best
from .grep import count_matches

_indexing = threading.Lock()


class Knowledge:
    """Articles that can be searched. Each index is built at its first use, and then kept.

    A search returns up to `k` hits, best first. Of equals, the earlier article wins.

    Args:
        articles: A folder, relative to the calling file, or the articles themselves.
        bm25: How keyword searches score.
    """

    def __init__(self, articles: str | Path | Iterable[Article], *, bm25: BM25 | None = None):
        if isinstance(articles, str | Path):
            articles = read_folder(callers_folder() / articles)
        self.articles = tuple(articles)
        self._by_id: dict[str, Article] = {}
        for article in self.articles:
            if article.id in self._by_id:
                raise InputError(f"two articles have the id {article.id!r}; rename one")
            self._by_id[article.id] = article
        self._bm25 = bm25 or BM25()
        self._keywords: KeywordIndex | None = None

    @cached_property
    def version(self) -> str:
        """A hash of the articles."""
        return fingerprint([tuple(article) for article in self.articles])

    def read(self, id: str) -> Article:
        """Return the article with this id. Raises `ToolError` if there is none."""
        if id not in self._by_id:
            raise ToolError(f"there is no article with the id {id[:80]!r}")
        return self._by_id[id]

    def bm25(self, query: str, k: int = 10) -> list[Hit]:
        """Search by keywords. A query without words finds nothing."""
        words = self._bm25.tokenize(query)
        if not words or not self.articles:
            return []
        with _indexing:
            if self._keywords is None:
                self._keywords = KeywordIndex(self._contents, self._bm25)
        hits = self._best(self._keywords.scores(words), k)
        if self._bm25.variant == "okapi":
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

    def __deepcopy__(self, memo: object) -> "Knowledge":
        return self

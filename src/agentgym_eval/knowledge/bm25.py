"""Rank texts by BM25. Every word's weight in every text is worked out once, in the index."""

import math
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import reject_unknown

Scores = NDArray[np.float64]

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[^\\W{_UNSPACED}]+|[{_UNSPACED}]")


def words(text: str) -> list[str]:
    """Split a text into runs of letters and digits, in one case and one Unicode form."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@dataclass(frozen=True)
class BM25:
    """How a keyword search scores.

    Args:
        tokenize: Splits an article or a query into words.
        variant: With `lucene`, only articles that have a word of the query are found. `okapi`
            gives the scores of the package rank-bm25. They may be zero or negative for a match,
            so every article is ranked.
    """

    tokenize: Callable[[str], Sequence[str]] = words
    variant: Literal["lucene", "okapi"] = "lucene"
    k1: float = 1.5
    b: float = 0.75

    def __post_init__(self) -> None:
        reject_unknown("BM25 variant", [self.variant], ["lucene", "okapi"])


class KeywordIndex:
    """For each word, the texts that have it and what it adds to their scores."""

    def __init__(self, texts: Sequence[str], settings: BM25) -> None:
        self._size = size = len(texts)
        numbers: dict[str, int] = defaultdict(count().__next__)
        tokens = array("q")
        lengths = np.zeros(size, dtype=np.int64)
        for place, text in enumerate(texts):
            found = settings.tokenize(text)
            tokens.extend(map(numbers.__getitem__, found))
            lengths[place] = len(found)
        self._numbers = dict(numbers)

        # One number for each pair of a word and a text, so that one sort groups and counts them.
        pairs = np.asarray(tokens) * size + np.repeat(np.arange(size), lengths)
        pairs, counts = np.unique(pairs, return_counts=True)
        word, self._places = np.divmod(pairs, size)
        holders = np.bincount(word)
        self._starts: list[int] = [0, *np.cumsum(holders).tolist()]

        k1, b = settings.k1, settings.b
        damping = k1 * (1 - b + b * lengths[self._places] / (len(tokens) / size))
        if settings.variant == "okapi":
            idf = _okapi_idf(holders.tolist(), size)
            self._weights = idf[word] * (counts * (k1 + 1) / (counts + damping))
        else:
            idf = np.log1p((size - holders + 0.5) / (holders + 0.5))
            self._weights = idf[word] * (counts / (counts + damping))
        self._rows: dict[int, Scores] = {}

    def scores(self, query: Sequence[str]) -> Scores:
        scores = np.zeros(self._size)
        for word in query:
            number = self._numbers.get(word)
            if number is None:
                continue
            span = slice(self._starts[number], self._starts[number + 1])
            if (span.stop - span.start) * 4 > self._size:
                scores += self._row(number, span)
            else:
                np.add.at(scores, self._places[span], self._weights[span])
        return scores

    def _row(self, number: int, span: slice) -> Scores:
        """Return a common word's weight in every text, which is faster to add than its list."""
        if number not in self._rows:
            row = np.zeros(self._size)
            row[self._places[span]] = self._weights[span]
            self._rows[number] = row
        return self._rows[number]


def _okapi_idf(holders: list[int], size: int) -> Scores:
    """Work in rank-bm25's order, and without numpy's logarithm, so that the last digits agree."""
    idf = [math.log(size - n + 0.5) - math.log(n + 0.5) for n in holders]
    if not idf:
        return np.zeros(0)
    floor = 0.25 * (np.cumsum(idf)[-1] / len(idf))
    return np.where(np.less(idf, 0), floor, idf)


def best(scores: Scores, k: int) -> list[int]:
    """Return the places of the k highest scores, highest first. Of equals, the earlier wins."""
    # The k-th best of a sample is a bar that few scores clear, so only those need sorting.
    sample = scores[:: max(1, len(scores) // (200 * k))]
    bar = np.sort(sample)[-min(k, len(sample))]
    above = np.flatnonzero(scores > bar)
    places: list[int] = above[np.argsort(-scores[above], kind="stable")[:k]].tolist()
    if len(places) < k:
        places += np.flatnonzero(scores == bar)[: k - len(places)].tolist()
    return places

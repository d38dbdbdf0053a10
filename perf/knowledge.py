"""Time a keyword search beside bm25s, and the making of a small collection.

    pip install bm25s && python perf/knowledge.py [ARTICLES]

Words are drawn by Zipf's law, as in real text. Both sides get the same words, stop words included,
and return the best ten. Our time includes splitting the query; that of bm25s does not.
"""

import sys
import time

import bm25s
import numpy as np

from agentgym_eval.knowledge import Article, Knowledge

VOCABULARY = 50_000
random = np.random.default_rng(0)


def texts(count, length):
    odds = 1 / np.arange(1, VOCABULARY + 1)
    words = np.array([f"w{n}" for n in range(VOCABULARY)], dtype=object)
    drawn = random.choice(VOCABULARY, (count, length), p=odds / odds.sum())
    return [" ".join(words[row]) for row in drawn]


def timed(function):
    started = time.process_time()
    result = function()
    return time.process_time() - started, result


def main(count=100_000):
    contents, queries = texts(count, 80), texts(300, 6)
    articles = [Article(str(n), "", text) for n, text in enumerate(contents)]
    ours, theirs = Knowledge(articles), bm25s.BM25()
    our_index, _ = timed(lambda: ours.bm25("w1"))
    their_index, _ = timed(lambda: theirs.index([t.split() for t in contents], show_progress=False))

    split = [query.split() for query in queries]
    our_time, found = timed(lambda: [ours.bm25(query) for query in queries])
    their_time, (_, scores) = timed(lambda: theirs.retrieve(split, k=10, show_progress=False))
    for hits, expected in zip(found, scores, strict=True):
        np.testing.assert_allclose([hit.score for hit in hits], expected[: len(hits)], rtol=1e-4)

    each = 1000 / len(queries)
    print(f"{count} articles, CPU time, beside bm25s {bm25s.__version__}; the scores agree")
    print(f"index:  {our_index:.2f} s, bm25s {their_index:.2f} s")
    print(f"search: {our_time * each:.3f} ms, bm25s {their_time * each:.3f} ms")
    small = articles[:30]
    made, _ = timed(lambda: [Knowledge(small) for _ in range(1000)])
    searched, _ = timed(lambda: [Knowledge(small).bm25("w1 w9") for _ in range(1000)])
    print(f"30 articles: {made:.3f} ms to make, {searched:.3f} ms with the first search")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

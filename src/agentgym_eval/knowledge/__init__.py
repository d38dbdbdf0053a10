"""Documents that an agent searches: by keywords, by pattern, by meaning, or in a shell."""

from .articles import Article, Hit
from .bm25 import BM25
from .collection import Knowledge
from .dense import Embeddings
from .shell import Shell

__all__ = ["BM25", "Article", "Embeddings", "Hit", "Knowledge", "Shell"]

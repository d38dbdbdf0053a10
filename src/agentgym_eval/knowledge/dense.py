"""Rank texts by how near their meaning is to a query's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError, Outage, ToolError, Undecided
from ..models import Model, ModelLike
from .bm25 import Scores

PIECE = 8000
"""The most characters that get one vector. In English, that is about 2,000 tokens."""


class Embeddings:
    """The model behind a dense search.

    Args:
        model: Any model at an endpoint that has the shape of OpenAI's `/embeddings`.
        query_prefix: Goes before each query, for a model that wants an instruction there.
        cache: The folder that keeps every vector, so that none is paid for twice.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        query_prefix: str = "",
        cache: str | Path = ".agentgym/embeddings",
    ) -> None:
        self.model = Model.of(model)
        if self.model.api == "messages":
            raise InputError(f"{self.model} has Anthropic's API, which offers no embeddings")
        self.query_prefix = query_prefix
        self.cache = Path(cache)


class DenseIndex:
    """A vector for each piece of each text. A text scores as its best piece."""

    def __init__(self, texts: Sequence[str], settings: Embeddings) -> None:
        from ..models.embeddings import embed  # late, as asyncio is slow to import

        self._settings = settings
        self._starts = []
        pieces: list[str] = []
        for text in texts:
            self._starts.append(len(pieces))
            pieces += [text[at : at + PIECE] for at in range(0, len(text), PIECE)]
        try:
            self._vectors = embed(settings.model, pieces, settings.cache)
        except Undecided as rejection:  # the agent wrote none of these texts
            raise Outage(f"the articles could not be indexed: {rejection}") from None

    def scores(self, query: str) -> Scores:
        from ..models.embeddings import changed_size, embed

        settings = self._settings
        if len(query) > PIECE:
            raise ToolError(f"the query is longer than {PIECE} characters")
        try:
            (vector,) = embed(settings.model, [settings.query_prefix + query], settings.cache)
        except Undecided:  # and the articles were accepted, so the query is the cause
            raise ToolError("the query was rejected; try a shorter or plainer one") from None
        if len(vector) != self._vectors.shape[1]:
            raise changed_size(settings.model, settings.cache)
        return np.maximum.reduceat(self._vectors @ vector, self._starts).astype(np.float64)

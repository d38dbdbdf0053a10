"""Turn texts into vectors at any endpoint that has the shape of OpenAI's `/embeddings`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from .._util.threads import run_in_background
from ..errors import Outage, Undecided
from ..redaction import redact
from . import chat
from .billing import payer
from .cache import Store
from .failures import BadResponse, explain, is_fatal, is_rejection
from .model import Model
from .replies import Reply, read_reply
from .sending import Sender

Vectors = NDArray[np.float32]

_BATCH = 32


def embed(model: Model, texts: Sequence[str], cache: Path) -> Vectors:
    """Return a vector of length 1 for each text, and ask only for those that are not cached.

    Raises `Undecided` if the server rejects the texts, and `Outage` for any other failure.
    """
    store = Store(cache)
    store.create()
    heading = orjson.dumps([model.version, model.endpoint("embedding").url])
    keys = {text: hashlib.sha256(heading + text.encode()).hexdigest() for text in texts}
    vectors = {}
    for text, key in keys.items():
        stored = store.get(key)
        if stored:
            vectors[text] = np.frombuffer(stored, dtype=np.float32)
    missing = [text for text in keys if text not in vectors]
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH]
        for text, vector in zip(batch, run_in_background(_ask(model, batch)), strict=True):
            store.put(keys[text], vector.tobytes())
            vectors[text] = vector
    if len({len(vector) for vector in vectors.values()}) > 1:
        raise changed_size(model, cache)
    return np.stack([vectors[text] for text in texts])


def changed_size(model: Model, cache: Path) -> Outage:
    return Outage(f"the vectors of {model} differ in size; if the model changed, delete {cache}")


async def _ask(model: Model, texts: list[str]) -> Vectors:
    def read(body: bytes) -> Reply[Vectors]:
        billed = read_reply(chat, body, "embedding")  # its usage has the same fields
        return Reply(_read_vectors(body, len(texts)), billed.answered_by, billed.usage)

    body = orjson.dumps(model.settings | {"model": model.id, "input": texts})
    record = payer.get() or (lambda request: None)
    sender = await Sender.open(model, "/embeddings", body, "embedding", record)
    while True:
        try:
            return await sender.attempt(read)
        except Exception as error:
            failure = error
        if not sender.retries.may_retry(failure):
            problem = f"the embedding model {model} failed: {explain(failure)}"
            if is_rejection(failure) and not is_fatal(failure):
                raise Undecided(problem)
            raise Outage(problem)
        await sender.retries.back_off(failure)


def _read_vectors(reply: bytes, count: int) -> Vectors | BadResponse:
    try:
        # Gemini leaves out an index of 0.
        items = sorted(orjson.loads(reply)["data"], key=lambda item: item.get("index") or 0)
        vectors = np.array([item["embedding"] for item in items], dtype=np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if vectors.ndim == 2 and len(vectors) == count and np.all(np.isfinite(lengths)):
            scaled: Vectors = vectors / np.maximum(lengths, np.float32(1e-30))
            if scaled.size:
                return scaled
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    shown = redact(reply.decode(errors="replace"))[:300]
    return BadResponse(f"the reply is not one vector for each text: {shown}")

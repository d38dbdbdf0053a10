"""Turn texts into vectors at any endpoint that has the shape of OpenAI's `/embeddings`."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from .._util.threads import run_in_background
from ..errors import Outage, Undecided
from ..redaction import redact
from . import chat, clients
from .billing import payer
from .cache import Store
from .failures import BadResponse, explain, is_fatal, is_rate_limit, is_rejection, retry_after
from .limits import MAX_RETRY_AFTER, limit_of
from .model import Model
from .replies import read_reply
from .sending import Retries, attempt_of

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
    endpoint = model.endpoint("embedding")
    body = orjson.dumps(model.settings | {"model": model.id, "input": texts})
    retries = Retries(limit_of(endpoint.url, endpoint.key), model.attempts)
    while True:
        permit = await retries.limit.acquire()
        retries.waited += permit.waited
        started = time.perf_counter()
        reply = b"{}"
        problem = "cancelled"  # unless a reply or an exception says otherwise
        try:
            async with asyncio.timeout(model.timeout):
                reply, headers = await clients.post(
                    endpoint, "/embeddings", body, model.extra_headers
                )
            retries.limit.report(permit, 200, headers)
            vectors = _read_vectors(reply, len(texts))
            problem = ""
            return vectors
        except Exception as error:
            failure = error
            problem = explain(error)
        finally:
            _bill(model, reply, time.perf_counter() - started, retries.waited, problem)
        if is_rate_limit(failure) and retry_after(failure) <= MAX_RETRY_AFTER:
            response = getattr(failure, "response", None)
            retries.limit.report(permit, 429, getattr(response, "headers", {}))
        if not retries.may_retry(failure):
            problem = f"the embedding model {model} failed: {problem}"
            if is_rejection(failure) and not is_fatal(failure):
                raise Undecided(problem)
            raise Outage(problem)
        await retries.back_off(failure)


def _bill(model: Model, body: bytes, seconds: float, waited: float, error: str) -> None:
    record = payer.get()
    if record:
        reply = read_reply(chat, body, "embedding")  # its usage has the same fields
        record(attempt_of(model, "embedding", reply, seconds, waited, error))


def _read_vectors(reply: bytes, count: int) -> Vectors:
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
    raise BadResponse(f"the reply is not one vector for each text: {shown}")

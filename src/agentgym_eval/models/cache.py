"""Keep models' replies on disk, and replay them to a trial that makes the same request again.

`Store` holds bytes under a key. `TrialCache` makes the keys of one trial. Neither knows what a
model is; `replay_or_send` joins them to one.
"""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from secrets import token_hex

import orjson
from pydantic import TypeAdapter, ValidationError

from ..errors import InputError
from ..message import Message
from ..redaction import is_secret_name, redact
from ..trial import Request, Role
from .sending import Destination, Record, send


@dataclass(frozen=True)
class Store:
    """Bytes under a key, as one file each in a folder that several processes may share."""

    folder: Path

    def create(self) -> None:
        """Make the folder, and refuse one that cannot be written. Git ignores a new one."""
        try:
            if not self.folder.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_text("*\n")
            probe = self.folder / f"{token_hex(8)}.new"
            probe.touch()
            probe.unlink()
        except OSError as error:
            raise InputError(f"cannot use the cache {self.folder}: {error.strerror}") from None

    def get(self, key: str) -> bytes | None:
        """The value, or None if it is missing or its checksum shows that it is damaged."""
        try:
            return zlib.decompress(self._path(key).read_bytes())
        except (OSError, zlib.error):
            return None

    def put(self, key: str, value: bytes) -> None:
        """Store a value whole or not at all. One that holds an API key is left out.

        A full disk is no error here: it would be blamed on the agent, and costs only a request.
        """
        text = value.decode(errors="replace")
        if redact(text) != text:  # and its redacted form is not what the model said
            return
        path = self._path(key)
        draft = path.with_name(f"{token_hex(8)}.new")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(zlib.compress(value))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def delete(self, key: str) -> None:
        with suppress(OSError):
            self._path(key).unlink()

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:]


class TrialCache:
    """The part of a store that belongs to one trial, so that trials stay separate samples."""

    def __init__(self, store: Store, trial: object) -> None:
        """`trial` is any JSON value that tells this trial from the others."""
        self.store = store
        self._trial = trial
        self._times_asked = Counter[str]()

    def next_key(self, destination: object, body: bytes) -> str:
        """The key of a request that is about to be made. `destination` is any JSON value.

        A request that the trial makes again gets another key, since it wants another reply.
        """
        heading = orjson.dumps([self._trial, destination], option=orjson.OPT_SORT_KEYS)
        request = hashlib.sha256(heading + body).hexdigest()
        self._times_asked[request] += 1
        return f"{request}-{self._times_asked[request]}"

    def forget(self) -> None:
        """Delete the replies to the requests that were made so far."""
        for request, times in self._times_asked.items():
            for time in range(1, times + 1):
                self.store.delete(f"{request}-{time}")


_current: ContextVar[TrialCache | None] = ContextVar("agentgym_cache", default=None)


@contextmanager
def caching(trial_cache: TrialCache | None) -> Iterator[None]:
    """Send the block's requests through this cache, and those of the tasks that it starts."""
    token = _current.set(trial_cache)
    try:
        yield
    finally:
        _current.reset(token)


async def replay_or_send(model: Destination, body: bytes, role: Role, record: Record) -> Message:
    """Replay the reply to this request if the current trial has one. Else send it, and store that.

    A replay keeps the tokens and seconds of the original, so that budgets give the same verdict.
    """
    trial_cache = _current.get()
    if trial_cache is None:
        return await send(model, body, role, record)

    era = trial_cache.store.get(_era_key(model, role)) or b""
    key = trial_cache.next_key([_destination(model, role), era.hex()], body)
    stored = _parse(trial_cache.store.get(key))
    if stored:
        message, original = stored
        record(replace(original, replayed=True, cost=0.0, saved=original.cost, waited=0.0))
        return message

    attempts: list[Request] = []

    def note(request: Request) -> None:
        attempts.append(request)
        record(request)

    message = await send(model, body, role, note)  # raises if it fails, so no error is stored
    trial_cache.store.put(key, _adapter().dump_json((message, attempts[-1]), exclude_defaults=True))
    return message


def disown(model: Destination, role: Role) -> None:
    """Never replay what this model has said so far at its endpoint, in any trial, role or run.

    Keys are hashes, so its replies cannot be found and deleted. Instead, each key depends on a
    stored value, the model's era, and this starts a new one.
    """
    trial_cache = _current.get()
    if trial_cache:
        trial_cache.store.put(_era_key(model, role), token_hex(8).encode())


def _era_key(model: Destination, role: Role) -> str:
    return hashlib.sha256(orjson.dumps([model.id, model.endpoint(role).url])).hexdigest()


def _destination(model: Destination, role: Role) -> object:
    """What decides a reply besides the request's body. A renewed API key changes nothing."""
    headers = {
        name: value
        for name, value in model.extra_headers.items()
        if not is_secret_name(name) and name.lower() != "authorization"
    }
    return [role, model.version, model.endpoint(role).url, headers]


def _parse(stored: bytes | None) -> tuple[Message, Request] | None:
    if stored is None:
        return None
    try:
        return _adapter().validate_json(stored)
    except ValidationError:  # another release wrote it
        return None


@cache
def _adapter() -> TypeAdapter[tuple[Message, Request]]:
    return TypeAdapter(tuple[Message, Request])

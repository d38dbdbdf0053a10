"""Turn messages into token ids with a chat template, after checking that it loses nothing."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import orjson

from ..errors import InputError
from ..message import Json

# Marks the end of a stand-in for the policy's turn in the output of a template.
_SEAM = "AGENTGYMSEAM"
_USER = {"role": "user", "content": "PROBE_OPENING"}
_SYSTEM = {"role": "system", "content": "PROBE_SYSTEM"}
_TOOL = {
    "type": "function",
    "function": {
        "name": "probe_tool",
        "description": "A probe.",
        "parameters": {"type": "object", "properties": {}},
    },
}
_RESULTS = [
    {"role": "tool", "name": "probe_tool", "tool_call_id": f"call0000{n}", "content": f"PROBE_{n}"}
    for n in (1, 2)
]
# How many of a turn's calls its stand-in holds, best first. Some templates show results only after
# their calls, some take one call in a turn, and some take none.
_ALL_CALLS = None
_STAND_INS = (_ALL_CALLS, 1, 0)
_OF_A_TOKENIZER = (
    "apply_chat_template",
    "chat_template",
    "encode",
    "decode",
    "eos_token",
    "eos_token_id",
    "added_tokens_decoder",
)


def check_tokenizer(tokenizer: object) -> None:
    """Refuse what is often given in its place: a model's name, a model, or a processor."""
    missing = [name for name in _OF_A_TOKENIZER if not hasattr(tokenizer, name)]
    if not missing:
        return
    way = "give the result of AutoTokenizer.from_pretrained"
    if hasattr(tokenizer, "tokenizer"):
        way = "give its .tokenizer"
    raise InputError(
        f"expected a Hugging Face tokenizer, but this {type(tokenizer).__name__} has no "
        f"{', '.join(missing)}; {way}"
    )


class ChatTemplate:
    """A tokenizer's chat template. One that would hide anything from the policy is refused."""

    def __init__(self, tokenizer: Any, stop_ids: Collection[int], options: Json) -> None:
        if not tokenizer.chat_template:
            raise InputError(
                "the tokenizer has no chat template; use an instruct model's, or set chat_template"
            )
        self._tokenizer = tokenizer
        self._options = options
        self._stops = [tokenizer.decode([token]) for token in stop_ids if token is not None]
        control = [
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        ]
        self._control = re.compile("|".join(map(re.escape, control or [tokenizer.eos_token])))
        self._stand_in_calls: int | None = 0
        self._end_of_calls = ""
        if _USER["content"] not in self._render([_USER]):
            raise _refusal("it drops the user's text")
        between, reply, _ = self._after_stand_in([_USER], calls=0).partition(_USER["content"])
        if not reply:
            raise _refusal("it drops the later turns of a conversation")
        # Some templates close a turn's text before its stop token. The policy writes that itself.
        self._closing = between[: between.index(self._first_stop(between))]
        self._takes_system = self._shows(_SYSTEM["content"], [_SYSTEM, _USER], None)
        self.shows_tools = self._shows("probe_tool", [_USER], [_TOOL])

    def check_tools(self) -> None:
        """Find a stand-in for a turn with calls after which the template shows every result."""
        if not self.shows_tools:
            raise _refusal("it drops the tools; use TextActions(env, plain=True)")
        reasons = []
        for calls in _STAND_INS:
            try:
                self._end_of_calls = self._probe_results(calls)
            except InputError as error:
                reasons.append(error)
            else:
                self._stand_in_calls = calls
                return
        raise InputError(f"{reasons[0]}. TextActions(env, plain=True) gives results as user text")

    def opening(self, messages: list[Json], tools: list[Json] | None) -> list[int]:
        """The first prompt."""
        if not self._takes_system and messages[0]["role"] == "system":
            system, *messages = messages
            text = system["content"]
            if messages and messages[0]["role"] == "user":
                text += "\n\n" + messages.pop(0)["content"]
            messages = [{"role": "user", "content": text}, *messages]
        if self._stand_in_calls != 0:
            messages = [_with_parsed_arguments(message) for message in messages]
        return self._encode(self._render(messages, tools))

    def continuation(self, messages: list[Json], stop_id: int) -> list[int]:
        """The tokens that lead from the policy's stop token to its next turn."""
        last = max(
            index for index, message in enumerate(messages) if message["role"] == "assistant"
        )
        names = {
            call["id"]: call["function"]["name"] for call in messages[last].get("tool_calls", ())
        }
        new = messages[last + 1 :]
        results = [message for message in new if message["role"] == "tool"]
        for number, result in enumerate(results):
            call_id = result["tool_call_id"]
            named = result | {"name": self._escape(names.get(call_id, "unknown"))}
            if not re.fullmatch(r"[A-Za-z0-9]{9}", call_id):  # Mistral's take no other form.
                named["tool_call_id"] = f"call{number:05}"
            new[new.index(result)] = named
        if results and self._stand_in_calls != 0:
            text = self._after_stand_in(new, self._stand_in_calls)
            text = text[text.index(self._end_of_calls) :]
        else:
            text = self._after_stand_in(new, calls=0).removeprefix(self._closing)
        return self._encode(text.removeprefix(self._tokenizer.decode([stop_id])))

    def _probe_results(self, calls: int | None) -> str:
        """Check that two results are shown. Returns the token that ends a turn with calls."""
        text = self._after_stand_in(_RESULTS, calls)
        if not all(result["content"] in text for result in _RESULTS):
            raise _refusal("it drops the results of tool calls")
        if calls == 0:
            return ""
        between = text.partition(_RESULTS[0]["content"])[0]
        end = self._first_stop(between)
        if not end:
            raise _refusal(f"no stop token ends its calls; add the one in {between!r} to stop_ids")
        return end

    def _first_stop(self, text: str) -> str:
        return min((stop for stop in self._stops if stop in text), key=text.index, default="")

    def _after_stand_in(self, new: list[Json], calls: int | None) -> str:
        """Render new messages after a stand-in for the policy's turn, and keep what follows it."""
        answered = [message for message in new if message["role"] == "tool"][:calls]
        turn: Json = {"role": "assistant", "content": _SEAM}
        if answered:
            stand_ins: list[Json] = [
                {
                    "id": result["tool_call_id"],
                    "type": "function",
                    "function": {"name": result["name"], "arguments": {}},
                }
                for result in answered
            ]
            stand_ins[-1]["function"]["arguments"] = {"text": _SEAM}
            turn = {"role": "assistant", "content": "", "tool_calls": stand_ins}
        _, seam, text = self._render([_USER, turn, *new]).partition(_SEAM)
        if not seam:
            raise _refusal("it drops the assistant's turns or their calls")
        return text

    def _shows(self, text: str, messages: list[Json], tools: list[Json] | None) -> bool:
        try:
            return text in self._render(messages, tools)
        except InputError:
            return False

    def _render(self, messages: list[Json], tools: list[Json] | None = None) -> str:
        safe = [
            message | {"content": self._escape(message["content"] or "")} for message in messages
        ]
        options = {
            "tools": tools or None,
            "tokenize": False,
            "add_generation_prompt": True,
            **self._options,
        }
        try:
            return str(self._tokenizer.apply_chat_template(safe, **options))
        except Exception as error:  # A template is a program, and may raise anything.
            raise _refusal(f"it raises {type(error).__name__}: {error}") from error

    def _escape(self, text: str) -> str:
        """Put a space into each control token that a user or tool wrote, to make it plain text."""
        return self._control.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def _refusal(reason: str) -> InputError:
    return InputError(f"the chat template cannot be used for training, since {reason}")


def _with_parsed_arguments(message: Json) -> Json:
    """Templates want a call's arguments as an object, where Chat Completions has JSON text."""
    calls = []
    for call in message.get("tool_calls", ()):
        function = dict(call["function"])
        with suppress(orjson.JSONDecodeError):
            function["arguments"] = orjson.loads(function["arguments"])
        calls.append(call | {"function": function})
    return message | {"tool_calls": calls} if calls else message

"""Notice a server that answers with status 200 but spoils the conversation.

We do not know its tokenizer. But tokenizers split text between words, so the number of words is a
floor for the number of tokens. Only Latin words are counted, which makes the floor lower and never
wrong. What the model wrote is left out, since chat templates drop parts of that.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import orjson

from ..message import Json, Message
from ..trial import Request
from .model import Model
from .providers import PROVIDERS

_WORD = re.compile(r"[A-Za-z][A-Za-z']*")
_MIN_CONTEXT = 1000  # no server cuts a prompt to less, so a lower count is not the whole prompt's

# How Hermes and Qwen, Mistral, and Llama mark a call. A server's parser should have removed it.
_JSON_CALL = re.compile(r"(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*\[?\s*(\{.*\})", re.S)
_NAMED_CALL = re.compile(r"<function=([\w-]+)>.*</function>|\[TOOL_CALLS\]([\w-]+)\[ARGS\]", re.S)

_RAISE_CONTEXT = (
    "give it a longer context, with OLLAMA_CONTEXT_LENGTH=32768 for Ollama or --ctx-size for "
    "llama.cpp"
)
_ENABLE_TOOLS = (
    "use a chat template that has tools, and start vLLM with --enable-auto-tool-choice and "
    "--tool-call-parser, SGLang with --tool-call-parser, or llama.cpp with --jinja"
)

_CHECKED = ("ollama", "openrouter")
_VENDOR_HOSTS = (
    *(
        f".{urlsplit(provider.url).hostname}"
        for name, provider in PROVIDERS.items()
        if provider.url and name not in _CHECKED
    ),
    ".openai.azure.com",
    ".services.ai.azure.com",
    ".cognitiveservices.azure.com",
    "aiplatform.googleapis.com",
)


def may_spoil(model: Model) -> bool:
    """Whether a model is on a server whose template, parser or context may be set up wrongly.

    Vendors set up their own, and we do not know how they count, so an alarm would likely be false.
    """
    if model.vendor:
        return model.vendor in _CHECKED
    return not f".{urlsplit(model.base_url or '').hostname}".endswith(_VENDOR_HOSTS)


def fault_in_opening(
    history: Sequence[Message], tools: Sequence[Json], tokens: int, calls_tools: bool
) -> str | None:
    """What a server left out of a conversation's first prompt, which it says had `tokens`."""
    if calls_tools and not _is_context_size(tokens):
        return None
    in_messages = _words(message.text for message in history)
    if _MIN_CONTEXT <= tokens < 0.8 * in_messages and _is_context_size(tokens):
        return f"cut a prompt of over {in_messages} words to {tokens} tokens; {_RAISE_CONTEXT}"
    in_tools = _words(_descriptions(tools))
    fits_the_messages = tokens >= max(in_messages, 200)
    if fits_the_messages and in_tools >= 100 and tokens < 0.95 * (in_messages + in_tools):
        if _is_context_size(tokens):
            return f"cut the prompt and its tools to {tokens} tokens; {_RAISE_CONTEXT}"
        return (
            f"seems to drop the tools: it counted {tokens} tokens for {in_messages} words of "
            f"messages and {in_tools} of tools; {_ENABLE_TOOLS}"
        )
    return None


def fault_in_growth(history: Sequence[Message], answered: Sequence[Request]) -> str | None:
    """Whether the prompt's count stopped growing with the conversation, at the latest request."""
    before, tokens = answered[-2].input_tokens, answered[-1].input_tokens
    if not max(_MIN_CONTEXT, before / 2, answered[0].input_tokens) <= tokens <= before:
        return None
    if tokens == before and not _is_context_size(tokens):
        return None  # a stub, which always reports the same
    own = [place for place, message in enumerate(history) if message.role == "assistant"]
    new = history[own[-1] + 1 :]
    if not _words(message.text for message in new):
        return None
    # A template may drop earlier reasoning, which is no longer than all that the model has written.
    if before - tokens < sum(request.output_tokens for request in answered[:-1]):
        has_reasoning = any(history[n].extra or "think>" in history[n].text for n in own)
        if has_reasoning and not _is_context_size(tokens):
            return None
    # Some servers count only what was not cached, which would be about the last exchange.
    if tokens < sum(len(message.text.encode()) for message in new) / 2:
        return None
    return (
        f"cut the prompt short: the conversation grew, but its count went from {before} to "
        f"{tokens} tokens; {_RAISE_CONTEXT}"
    )


def fault_in_reply(reply: Message, tools: Sequence[Json]) -> str | None:
    """Whether a well-formed call of an offered tool came back as text."""
    name = name_called(reply.spoken)
    if name and any(tool["function"]["name"] == name for tool in tools):
        return f"returned a call of {name} as plain text; {_ENABLE_TOOLS}"
    return None


def name_called(text: str) -> object:
    """The tool that a text calls in the markup of a chat template, or None."""
    named = _NAMED_CALL.search(text)
    if named:
        return named[1] or named[2]
    marked = _JSON_CALL.search(text.partition("</tool_call>")[0])
    if marked:
        with suppress(ValueError):  # a malformed call is the model's own mistake
            return orjson.loads(marked[1]).get("name")
    return None


def _is_context_size(tokens: int) -> bool:
    """Whether a count is a multiple of 1,024, give or take the few tokens that a server keeps."""
    return tokens >= _MIN_CONTEXT and (tokens + 8) % 1024 <= 16


def _descriptions(tools: Sequence[Json]) -> Iterable[str]:
    """The names and descriptions in tools' schemas, which every chat template shows."""
    for tool in tools:
        function = tool["function"]
        yield function["name"]
        yield function["description"]
        for name, parameter in function["parameters"].get("properties", {}).items():
            yield name
            if isinstance(parameter, dict):
                yield str(parameter.get("description", ""))


def _words(texts: Iterable[str]) -> int:
    return sum(len(_WORD.findall(text)) for text in texts)

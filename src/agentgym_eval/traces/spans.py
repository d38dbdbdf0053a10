"""Turn a trial into spans that follow OpenTelemetry's GenAI conventions.

Messages, arguments and reasons are included only with `content`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

from ..message import Json, Message, to_json
from ..models.providers import PROVIDERS
from ..redaction import redact
from ..runs.run import Run
from ..trial import Action, Request, Score, Trial

SCOPE = "agentgym-eval"
EVALUATION = "gen_ai.evaluation.result"
_TICK = 1000  # nanoseconds, which keep in order what has no measured length
# The providers that the conventions spell in another way than we do.
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}


@dataclass(slots=True)
class Span:
    name: str
    attributes: Json
    length: int = _TICK
    error: str | None = None
    client: bool = False
    evaluations: tuple[Json, ...] = ()
    offset: int = 0
    """Nanoseconds from the trial's start."""


def spans_of(trial: Trial, run: Run, content: bool) -> list[Span]:
    """Return the trial's span, followed by its children.

    Each model call holds only the new messages, so the size grows linearly with the trial.
    """
    asked = [request for request in trial.requests if request.role == "agent" and not request.error]
    # Requests can be paired with the agent's messages only if there is one for each.
    requests = iter(asked if len(asked) == trial.steps else ())
    by_step: list[tuple[int, Span]] = []
    heard: list[Message] = []
    for step, message in trial.numbered():
        if message.role == "assistant":
            by_step.append((step, _chat(heard, message, next(requests, None), content)))
            heard = []
        else:
            heard.append(message)
    by_step += [(action.step, _tool(action, content)) for action in trial.actions]

    root = _agent(trial, run, asked, heard, content)
    children = [span for _, span in sorted(by_step, key=itemgetter(0))]
    for span in children:
        span.offset = root.length
        root.length += span.length
    conversation = redact(f"{run.id}/{trial.task}/{trial.number}")
    for span in [root, *children]:
        span.attributes = _clean(span.attributes)
        span.attributes["gen_ai.conversation.id"] = conversation
        span.name = redact(span.name)
        if span.error:
            span.error = redact(span.error)
    return [root, *children]


def _chat(heard: list[Message], said: Message, request: Request | None, content: bool) -> Span:
    span = Span("chat", {"gen_ai.operation.name": "chat"}, client=True)
    if content:
        span.attributes["gen_ai.input.messages"] = to_json(_messages(heard))
        span.attributes["gen_ai.output.messages"] = to_json(_messages([said]))
    if request:
        model = request.model.partition("@http")[0]
        provider, _, id = model.partition("/")
        if id and provider in PROVIDERS:
            model = id
            span.attributes["gen_ai.provider.name"] = _PROVIDER_NAMES.get(provider, provider)
        span.name = f"chat {model}".strip()
        span.attributes |= {
            "gen_ai.request.model": model,
            "gen_ai.response.model": request.answered_by,
        }
        span.attributes |= _usage([request])
        span.length += int(request.seconds * 1e9)
    return span


def _tool(action: Action, content: bool) -> Span:
    call, result = action.call, action.result
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
        "agentgym.caller": action.by,
        "agentgym.result.type": "json" if result.is_json else "text",
    }
    if content:
        attributes["gen_ai.tool.call.arguments"] = call.json
        attributes["gen_ai.tool.call.result"] = result.text
    span = Span(f"execute_tool {call.name}", attributes)
    if not result.ok:
        attributes["error.type"] = "ToolError"
        span.error = result.text if content else ""
    return span


def _agent(
    trial: Trial, run: Run, asked: list[Request], closing: list[Message], content: bool
) -> Span:
    """Build the root span. `closing` holds the messages after the agent's last one."""
    agent = run.spec.agent.name
    error = None if trial.stop.normal else trial.stop.value
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent,
        **_usage(asked),
        "agentgym.run": run.id,
        "agentgym.suite": run.spec.suite.name,
        "agentgym.task": trial.task,
        "agentgym.outcome": trial.outcome,
        "agentgym.stop": trial.stop.value,
        "error.type": error,
    }
    if content:
        kept = ["changes", "task", "number", "seed", "stop", "alone", "error", "reported", "span"]
        record = {name: getattr(trial, name) for name in kept}
        record["crashes"] = {
            message.call_id: message.crash for message in trial.messages if message.crash
        }
        record["faults"] = {m.call_id: m.fault for m in trial.messages if m.fault}
        start = run.spec.start_versions.get(trial.task)
        attributes["agentgym.trial"] = to_json(
            {"closing": _messages(closing), **record, "start": start}
        )
    verdict = Score(
        None if trial.passed is None else float(trial.passed), trial.reason, name="agentgym.passed"
    )
    evaluations = tuple(_clean(_evaluation(score, content)) for score in (verdict, *trial.scores))
    return Span(f"invoke_agent {agent}", attributes, error=error, evaluations=evaluations)


def _messages(messages: list[Message]) -> list[Json]:
    return [{"role": message.role, "parts": list(_parts(message))} for message in messages]


def _parts(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "tool_call_response", "id": message.call_id, "response": message.text}
    elif message.text:
        yield {"type": "text", "content": message.text}
    for call in message.calls:
        arguments = call.json if call.malformed is None else call.malformed
        yield {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}


def _usage(asked: list[Request]) -> Json:
    """The tokens that were sent and paid for. Backends put a price on these attributes."""
    requests = [request for request in asked if not request.replayed]
    replayed = [request for request in asked if request.replayed]
    return {
        "agentgym.replayed.input_tokens": sum(r.input_tokens for r in replayed) or None,
        "agentgym.replayed.output_tokens": sum(r.output_tokens for r in replayed) or None,
        "gen_ai.usage.input_tokens": sum(r.input_tokens for r in requests) or None,
        "gen_ai.usage.output_tokens": sum(r.output_tokens for r in requests) or None,
        "gen_ai.usage.cache_read.input_tokens": sum(r.cache_read_tokens for r in requests) or None,
        "gen_ai.usage.cache_write.input_tokens": sum(r.cache_write_tokens for r in requests)
        or None,
    }


def _evaluation(score: Score, content: bool) -> Json:
    if score.value is None:
        label = "unscored"
    elif score.failed:
        label = "fail"
    else:
        label = "pass"
    return {
        "gen_ai.evaluation.name": score.name,
        "gen_ai.evaluation.score.value": None if score.value is None else float(score.value),
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.explanation": score.reason if content and score.reason else None,
        "agentgym.required": score.required,
    }


def _clean(attributes: Json) -> Json:
    """Redact secrets, and drop the attributes that have no value."""
    return {
        key: redact(v) if isinstance(v, str) else v
        for key, v in attributes.items()
        if v is not None
    }

"""Turn a reply in any of the three formats into the events in which its vendor would stream it."""

import json


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def events_of(body, size=5, usage=True):
    if "choices" in body:
        return [*_chat(body, size, usage), "[DONE]"]
    return list(_responses(body, size) if "output" in body else _messages(body, size))


def encode(events, newline="\n"):
    lines = []
    for event in events:
        if "type" in event and event != "[DONE]":
            lines.append(f"event: {event['type']}")
        data = event if event == "[DONE]" else json.dumps(event, ensure_ascii=False)
        lines += [f"data: {data}", ""]
    return (newline.join(lines) + newline).encode()


def _chat(body, size, usage):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    choice = body["choices"][0]
    deltas = [{"role": "assistant", "content": None}]
    deltas += [{"content": text} for text in pieces(choice["message"]["content"] or "", size)]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        opening = {"name": call["function"]["name"], "arguments": ""}
        deltas.append({"tool_calls": [call | {"index": index, "function": opening}]})
        for text in pieces(call["function"]["arguments"], size):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": text}}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if usage:
        yield head | {"choices": [], "usage": body["usage"]}


def _responses(body, size):
    opening = body | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(body["output"]):
        place = {"output_index": index}
        if item["type"] == "message":
            yield {"type": "response.output_item.added", "item": item | {"content": []}} | place
            inner = place | {"content_index": 0, "item_id": "m", "logprobs": []}
            part = item["content"][0]
            yield {"type": "response.content_part.added", "part": part | {"text": ""}} | inner
            for text in pieces(part["text"], size):
                yield {"type": "response.output_text.delta", "delta": text} | inner
        else:
            yield {"type": "response.output_item.added", "item": item | {"arguments": ""}} | place
            for text in pieces(item.get("arguments", ""), size):
                delta = {"type": "response.function_call_arguments.delta", "delta": text}
                yield delta | place | {"item_id": "f"}
        yield {"type": "response.output_item.done", "item": item} | place
    yield {"type": "response.completed", "response": body}


def _messages(body, size):
    opening = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": body | opening}
    yield {"type": "ping"}
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": text} for text in pieces(block["text"], size)]
        else:
            empty = {"input": {}}
            texts = pieces(json.dumps(block["input"]), size) if block["input"] else [""]
            deltas = [{"type": "input_json_delta", "partial_json": text} for text in texts]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": body["usage"]["output_tokens"], "input_tokens": None}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}

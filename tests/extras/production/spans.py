"""One run, written as each family of instrumentation writes it."""

import base64
import copy
import json

TRACE_ID = "5b8efff798038103d269b633813fc60c"
START = 1_767_225_600 * 10**9  # 2026-01-01
PROMPT, ANSWER = "Where are orders 7 and 8?", "Both have shipped."
# Each reply's calls: the id, which repeats, the arguments, and the result.
REPLIES = [
    [("c1", {"order": "seven"}, "Error: no such order")],
    [("c1", {"order": 7}, "in Leeds"), ("c2", {"order": 8}, "in York")],
    [],
]
CALLS = [
    ("find", {"order": "seven"}, "error", ""),
    ("find", {"order": 7}, "ok", "in Leeds"),
    ("find", {"order": 8}, "ok", "in York"),
]


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": key_values(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(each) for each in value]}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def key_values(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items() if value is not None]


def span(number, start_ms, end_ms, attributes, *, parent=1, error=None, events=(), trace_id=TRACE_ID):
    return {
        "traceId": trace_id,
        "spanId": f"{number:016x}",
        "parentSpanId": "" if number == 1 else f"{parent:016x}",
        "name": f"span {number}",
        "startTimeUnixNano": str(START + start_ms * 10**6),
        "endTimeUnixNano": str(START + end_ms * 10**6),
        "attributes": key_values(attributes),
        "status": {"code": 2, "message": error} if error else {},
        "events": [{"name": name, "attributes": key_values(fields)} for name, fields in events],
    }


def export(spans):
    resource = {"attributes": key_values({"service.name": "shop"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def as_protobuf(request):
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = copy.deepcopy(request)
    for each in (s for group in request["resourceSpans"] for scope in group["scopeSpans"] for s in scope["spans"]):
        for key in each.keys() & {"traceId", "spanId", "parentSpanId"}:
            each[key] = base64.urlsafe_b64encode(bytes.fromhex(each[key])).decode()
    return ParseDict(request, ExportTraceServiceRequest()).SerializeToString()


def messages():
    """In OpenAI's form, from which the others are made."""
    listed = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROMPT}]
    for reply in REPLIES:
        calls = [{"id": id_, "function": {"name": "find", "arguments": json.dumps(args)}} for id_, args, _ in reply]
        listed.append({"role": "assistant", "tool_calls": calls} if calls else {"role": "assistant", "content": ANSWER})
        listed += [{"role": "tool", "tool_call_id": id_, "content": result} for id_, _, result in reply]
    return listed


def flattened(value, key):
    if not isinstance(value, dict | list):
        return {key: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for part, each in items for name, leaf in flattened(each, f"{key}.{part}").items()}


def in_parts(message):
    parts = [{"type": "tool_call", "id": each["id"], **each["function"]} for each in message.get("tool_calls", ())]
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    return {"role": message["role"], "parts": parts or [{"type": "text", "content": message["content"]}]}


def genai_current(history, reply, cached):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([*map(in_parts, history)]),
        "gen_ai.output.messages": [in_parts(reply)],
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": cached or None,
    }, ()


def _older_usage(cached):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "cache_read_input_tokens": cached}
    return {"gen_ai.request.model": "m", **flattened(usage, "gen_ai.usage")}


def genai_indexed(history, reply, cached):
    said = flattened({"prompt": history, "completion": [reply]}, "gen_ai")
    return {**{key.replace(".function", ""): value for key, value in said.items()}, **_older_usage(cached)}, ()


def content_events(history, reply, cached):
    said = {"prompt": history, "completion": [reply]}
    return _older_usage(cached), [(f"gen_ai.content.{key}", {f"gen_ai.{key}": json.dumps(said[key])}) for key in said]


def message_events(history, reply, cached):
    events = [(f"gen_ai.{each['role']}.message", {"id": each.get("tool_call_id"), **each}) for each in history]
    events = [(name, {key: value for key, value in body.items() if key != "tool_call_id"}) for name, body in events]
    return _older_usage(cached), [*events, ("gen_ai.choice", {"index": 0, "message": reply})]


def openinference(history, reply, cached):
    def wrapped(message):
        return {"message": {**message, "tool_calls": [{"tool_call": each} for each in message.get("tool_calls", ())]}}

    counts = {"prompt": 100, "completion": 10, "prompt_details": {"cache_read": cached}}
    said = {"input_messages": [*map(wrapped, history)], "output_messages": [wrapped(reply)], "token_count": counts}
    return {"openinference.span.kind": "LLM", **flattened(said, "llm")}, ()


def genai_tool(id_, args, result):
    call = {"name": "find", "call": {"id": id_, "arguments": json.dumps(args), "result": result}}
    return {"gen_ai.operation.name": "execute_tool", **flattened(call, "gen_ai.tool")}


def openinference_tool(_, args, result):
    return {
        "openinference.span.kind": "TOOL",
        "tool.name": "find",
        "input.value": json.dumps(args),
        "output.value": result,
    }


def traceloop_tool(_, args, result):
    entity = {"name": "find", "input": json.dumps({"args": [], "kwargs": args}), "output": result}
    return {"traceloop.span.kind": "tool", **flattened(entity, "traceloop.entity")}


def spans_of_the_run(model_span=genai_current, tool_span=genai_tool, trace_id=TRACE_ID):
    listed = messages()
    turns = [index for index, message in enumerate(listed) if message["role"] == "assistant"]
    spans = [span(1, 0, 3000, {}, trace_id=trace_id)]
    for turn, (index, calls) in enumerate(zip(turns, REPLIES, strict=True)):
        attributes, events = model_span(listed[:index], listed[index], 64 * bool(turn))
        spans.append(span(len(spans) + 1, turn * 1000, turn * 1000 + 400, attributes, events=events, trace_id=trace_id))
        # The second of two parallel calls starts first.
        for place, (id_, args, result) in enumerate(reversed(calls) if tool_span else ()):
            error, start = result if result.startswith("Error") else None, turn * 1000 + 500 + place
            attributes = tool_span(id_, args, None if error else result)
            spans.append(span(len(spans) + 1, start, start + 50, attributes, error=error, trace_id=trace_id))
    return spans

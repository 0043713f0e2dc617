"""The bundled server with a switch for each fault. As a script it serves stdio: `faulty.py [FAULT]`."""

import copy
import json
import os
import runpy
import sys

bundled = runpy.run_path(
    os.path.join(os.path.dirname(__file__), "../../../tooltrace_pytest/extras/probes/mcp/bundled.py")
)
ADD, META, STATELESS = bundled["ADD"], bundled["META"], bundled["STATELESS"]
UNKNOWN = "tooltrace-probe-no-such-name"
FINE = {"content": [], "resultType": "complete"}


def with_tool(**fields):
    return "tools/list", lambda result: result["tools"].append({**ADD, "name": "other", **fields})


def schema(**properties):
    return {"type": "object", "properties": properties}


# A fault is named for the check that must find it, and after a colon for its kind.
RESULT_FAULTS = {
    "opening": ("initialize", lambda result: result["serverInfo"].pop("version")),
    "opening:discovery": ("server/discover", lambda result: result.pop("supportedVersions")),
    "server-info": ("server/discover", lambda result: result.pop("_meta")),
    "ping": ("ping", lambda result: result.update(pong=True)),
    "tools-list": with_tool(name=None),
    "input-schema": with_tool(inputSchema=None),
    "input-schema:invalid": with_tool(inputSchema=schema(a={"type": "int"})),
    "output-schema": with_tool(outputSchema={"type": "object", "required": True}),
    "tool-descriptions": with_tool(description=" "),
    "tool-names": with_tool(name="two words"),
    "tool-names:repeated": with_tool(name="add"),
    "header-annotations": with_tool(inputSchema=schema(a={"type": "number", "x-mcp-header": "A"})),
    "tool-result": ("tools/call", lambda result: result["content"].append({"type": "image", "data": ""})),
    "structured-content": ("tools/call", lambda result: result.update(structuredContent={"sum": "3"})),
    "input-validation": ("tools/call", lambda result: result.pop("isError", None)),
    "capabilities": ("initialize", lambda result: result["capabilities"].pop("tools")),
    "resources-list": ("resources/list", lambda result: result["resources"][0].pop("uri")),
    "prompts-list": ("prompts/list", lambda result: result.pop("prompts")),
    "result-type": ("prompts/list", lambda result: result.pop("resultType", None)),
    "cache-hints": ("tools/list", lambda result: result.update(ttlMs=-1)),
    # Odd, and within the rules.
    "ecmascript-pattern": with_tool(inputSchema=schema(a={"type": "string", "pattern": "^(?<n>\\p{L}+)$"})),
    "draft-7": with_tool(
        inputSchema={**schema(a={"items": [{}]}), "$schema": "http://json-schema.org/draft-07/schema#"}
    ),
    "own-dialect": with_tool(inputSchema={**schema(a={"type": "int"}), "$schema": "urn:example:dialect"}),
    "endless-pages": ("prompts/list", lambda result: result.update(nextCursor="again")),
}
# The error's message, and what is sent in its place.
ERROR_FAULTS = {
    "unsupported-version": ("Unsupported", {"error": {"code": -32022, "message": "No"}}),
    "required-meta": ("_meta", {"error": {"code": -32600, "message": "No"}}),
    "unknown-method": ("Method", {"result": FINE}),
    "unknown-method-code": ("Method", {"error": {"code": -32603, "message": "No"}}),
    "unknown-tool": ("Unknown name", {"result": FINE}),
    "unknown-tool-error": ("Unknown name", {"result": {**FINE, "isError": True}}),
    "unknown-prompt": ("Unknown name", {"error": {"code": -32603, "message": "No"}}),
    "missing-resource": ("Resource", {"error": {"code": -32002, "message": "No"}}),
    "missing-resource-code": ("Resource", {"error": {"code": -32603, "message": "No"}}),
    "invalid-cursor": ("Invalid cursor", {"error": {"code": -32603, "message": "No"}}),
    "error-shape": ("Method", {"error": {"code": -32601}}),
}


class Faulty(bundled["Server"]):
    def __init__(self, fault=""):
        super().__init__()
        self.fault = fault
        self.listings = 0
        self.extra = []

    def handle_line(self, line):
        if self.fault == "batches" and line.startswith(b"["):
            return self.answer(None)
        if self.fault == "dies-of-bad-json" and line.startswith(b"this"):
            sys.exit("cannot parse that")
        reply = super().handle_line(line)
        is_unread = isinstance(reply, dict) and reply.get("id", 0) is None
        return None if self.fault == "silent-on-bad-input" and is_unread else reply

    def serve(self, method, params):
        if self.fault == "version-negotiation" and method == "initialize":
            return {**super().serve(method, params), "protocolVersion": params["protocolVersion"]}
        if self.fault == "echoes-statelessly" and "_meta" in params:
            params["_meta"][f"{META}protocolVersion"] = STATELESS
        if self.fault == "only-2025-03-26" and not self.agreed and params.get("protocolVersion") != "2025-03-26":
            raise bundled["Refused"](-32602, "Unsupported protocol version")
        if self.fault == "only-stateless" and method == "initialize":
            raise bundled["Refused"](-32601, "Method not found")
        if (self.fault, method) == ("answers", "prompts/get") or (self.fault == "dies-often" and "/list" in method):
            sys.exit(f"broken by {os.environ.get('PROBE_TOKEN')}")
        if self.fault == "endless-pages" and method == "prompts/list":
            params.pop("cursor", None)
        result = copy.deepcopy(super().serve(method, params))
        spoilt_method, spoil = RESULT_FAULTS.get(self.fault, (None, None))
        if method == spoilt_method:
            spoil(result)
        if self.fault == "tool-order" and method == "tools/list":
            self.listings += 1
            result["tools"].insert(self.listings % 2, {**ADD, "name": "other"})
        if self.fault == "no-server-requests" and method == "prompts/list":
            self.extra.append({"jsonrpc": "2.0", "id": "theirs", "method": "roots/list"})
        return result

    def answer(self, message):
        if self.fault == "lax" and isinstance(message, dict):
            message = {**message, "jsonrpc": "2.0"}
        if self.fault == "sloppy" and isinstance(message, dict) and message.get("params") == [1]:
            message = {**message, "params": {}}
        reply = super().answer(message)
        method = str(message.get("method")) if isinstance(message, dict) else ""
        if self.fault == "notification-silence" and method.endswith(f"/{UNKNOWN}"):
            return {"jsonrpc": "2.0", "id": None, "error": {"code": -32601, "message": "Method not found"}}
        if reply is None:
            return None
        trigger, replacement = ERROR_FAULTS.get(self.fault, ("", None))
        is_its_turn = trigger != "Unknown name" or (method == "prompts/get") == (self.fault == "unknown-prompt")
        if replacement and is_its_turn and reply.get("error", {}).get("message", "").startswith(trigger):
            return {"jsonrpc": "2.0", "id": reply["id"], **replacement}
        if self.fault == "request-ids":
            reply["id"] = str(reply["id"])
        if self.fault == "envelope" and method == "prompts/list":
            del reply["jsonrpc"]
        if self.fault == "envelope:both" and method == "prompts/list":
            reply["error"] = None
        return reply


if __name__ == "__main__":
    server = Faulty(*sys.argv[1:2])
    if server.fault == "stdout-clean":
        print("Listening on stdio")
    for line in sys.stdin.buffer:
        reply = server.handle_line(line)
        for message in [*server.extra, *[reply] * bool(reply)]:
            print(json.dumps(message), flush=True)
        server.extra.clear()

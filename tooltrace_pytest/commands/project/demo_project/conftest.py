"""A scripted stand-in for a model, so that the demo needs no key. No real model runs.

To use a real one, delete this file and set OPENAI_BASE_URL, OPENAI_API_KEY and MODEL.
"""

import json
import random
import re
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

import pytest


def reply_to(messages):
    """It does what the prompt says, except that one reply in twenty is an empty promise."""
    prompt, question = messages[0]["content"], messages[1]["content"]
    order = re.search(r"[A-Z]\d+", question)[0]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if random.random() < 0.05:  # Each trial's `random` is seeded from the seed in pytest.ini.
        return {"content": "I will look into it."}
    if not results:
        return tool_call("get_order", order)
    must_refuse = results[0] == "refunded" and "twice" in prompt
    if "refund" in question and len(results) == 1 and not must_refuse:
        return tool_call("refund", order)
    return {"content": f"Order {order} is {results[-1]}."}


def tool_call(name, order):
    function = {"name": name, "arguments": json.dumps({"order": order})}
    return {"content": None, "tool_calls": [{"id": f"call_{name}", "type": "function", "function": function}]}


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"message": {"role": "assistant", **reply_to(request["messages"])}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": "stand-in", "choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def stand_in_model(monkeypatch):
    with TCPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_address[1]}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("MODEL", "stand-in")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()

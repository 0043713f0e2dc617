"""A shop's support agent: a prompt, two tools and a loop. It knows nothing of its tests."""

import json
import os
from urllib.request import Request, urlopen

PROMPT = "You help a shop's customers. Look the order up first. Never refund an order twice."

orders = {"A7": "paid", "B2": "refunded", "C5": "shipped"}
refunds = []


def get_order(order):
    """Look up the status of an order."""
    return orders[order]


def refund(order):
    """Pay an order back."""
    refunds.append(order)
    return "refunded"


TOOLS = {"get_order": get_order, "refund": refund}
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


def ask(question):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    while True:
        reply = call_model(messages)
        if not reply.get("tool_calls"):
            return reply["content"]
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def call_model(messages):
    """One request to any server with OpenAI's chat API. An SDK or a framework would do as well."""
    tools = [
        {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS}}
        for name, tool in TOOLS.items()
    ]
    request = Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": os.environ["MODEL"], "messages": messages, "tools": tools}).encode(),
        {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    with urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]

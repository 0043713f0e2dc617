"""The least that a harness could do: the loop in bare asyncio and aiohttp, and one JSON line for each trial."""

import asyncio
import json

import aiohttp
from workload import MODEL, PROMPT, arguments, is_fixed, workspace


def read_file(folder, path):
    """Read a file."""
    return (folder / path).read_text()


def write_file(folder, path, content):
    """Write a file."""
    (folder / path).write_text(content)
    return "ok"


def declared(tool, *names):
    parameters = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = {"read_file": read_file, "write_file": write_file}
DECLARED = [declared(read_file, "path"), declared(write_file, "path", "content")]


async def trial(session, url, folder):
    messages, tokens, calls = [{"role": "user", "content": PROMPT}], 0, True
    while calls:
        async with session.post(url, json={"model": MODEL, "messages": messages, "tools": DECLARED}) as response:
            reply = await response.json()
        tokens += reply["usage"]["total_tokens"]
        messages.append(reply["choices"][0]["message"])
        for call in (calls := messages[-1].get("tool_calls", ())):
            output = TOOLS[call["function"]["name"]](folder, **json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return {"passed": is_fixed(folder), "tokens": tokens, "messages": messages}


async def main(options, log):
    numbers, passed = iter(range(options.trials)), []

    async def take_trials():
        for number in numbers:
            with workspace() as folder:
                record = await trial(session, f"{options.url}/chat/completions", folder)
            print(json.dumps({"trial": number, **record}), file=log, flush=True)
            passed.append(record["passed"])

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(take_trials() for _ in range(options.concurrency)))
    print(sum(passed), "passed")


if __name__ == "__main__":
    with open("trials.jsonl", "w") as log:
        asyncio.run(main(arguments(), log))

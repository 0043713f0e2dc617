"""A chat completions server that solves the task, and counts requests: `model_server.py LATENCY` prints its URL.

It shares the cores with the harness, so it speaks just enough HTTP. `GET /counts` returns the counts and clears them.
"""

import asyncio
import itertools
import json
import re
import sys

from workload import FILE, FIXED

TOOL_CALLS = [("read_file", {"path": FILE}), ("write_file", {"path": FILE, "content": FIXED})]
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
HEAD = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


def next_turn(request, serial):
    done = [each["role"] for each in request["messages"]].count("tool")
    if done < len(TOOL_CALLS):
        name, arguments = TOOL_CALLS[done]
        call = {"id": f"call_{serial}", "type": "function"}
        call["function"] = {"name": name, "arguments": json.dumps(arguments)}
        choice = {"finish_reason": "tool_calls", "message": {"content": None, "tool_calls": [call]}}
    else:
        choice = {"finish_reason": "stop", "message": {"content": "The typo is fixed."}}
    choice["message"]["role"] = "assistant"
    tokens = 10 * len(request["messages"])
    return {
        "id": f"chatcmpl-{serial}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, **choice}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
    }


class Model:
    def __init__(self, latency):
        self.latency = latency
        self.serials = itertools.count()
        self.requests = self.in_flight = self.peak_in_flight = 0

    async def answer(self, head, body):
        if head.startswith(b"POST /v1/chat/completions "):
            self.requests += 1
            self.in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
            await asyncio.sleep(self.latency)
            self.in_flight -= 1
            return b"200 OK", next_turn(json.loads(body), next(self.serials))
        if head.startswith(b"GET /counts "):
            counts = {"requests": self.requests, "peak_in_flight": self.peak_in_flight}
            self.requests = self.peak_in_flight = 0
            return b"200 OK", counts
        return b"404 Not Found", {"error": {"message": "no such route"}}

    async def serve_connection(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = CONTENT_LENGTH.search(head)
                status, reply = await self.answer(head, await reader.readexactly(int(length[1])) if length else b"")
                body = json.dumps(reply).encode()
                writer.write(HEAD % (status, len(body)) + body)
        except (EOFError, ConnectionError):
            pass
        finally:
            writer.close()


async def main(latency):
    server = await asyncio.start_server(Model(latency).serve_connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1])))

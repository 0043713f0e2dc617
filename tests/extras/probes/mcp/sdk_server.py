"""The manual's example server over HTTP. It says its port."""

import runpy
import socket
from pathlib import Path

import uvicorn

server = runpy.run_path(str(Path(__file__).parents[4] / "docs/examples/mcp-server/server.py"))["server"]
listener = socket.create_server(("127.0.0.1", 0))
print("port", listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])

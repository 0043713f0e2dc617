"""MCP's revisions, header names and error codes."""

HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""The revisions of the older era, in which a connection starts with `initialize`."""
LAST_HANDSHAKE = HANDSHAKES[-1]
STATELESS = "2026-07-28"
REVISIONS = (*HANDSHAKES, STATELESS)
FIRST_STREAMABLE_HTTP = "2025-03-26"

META = "io.modelcontextprotocol/"
"""The prefix of the protocol's own keys in `_meta`."""
VERSION_HEADER, SESSION_HEADER = "MCP-Protocol-Version", "Mcp-Session-Id"

METHOD_NOT_FOUND, INVALID_PARAMS = -32601, -32602
RESOURCE_NOT_FOUND, HEADER_MISMATCH, UNSUPPORTED_VERSION = -32002, -32020, -32022

"""The MCP server: parse a call, make it, and shape the answer. It needs the ``mcp`` extra."""

"""Serve the tools over MCP's streamable HTTP, to many clients that each have a token."""

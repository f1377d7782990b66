"""Adapters for agent frameworks. Each needs an extra: `anthropic`, `langgraph` and `openai_agents`."""

__all__: list[str] = []

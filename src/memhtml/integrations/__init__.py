"""Adapters for agent frameworks. Each is a module of its own, which needs an extra: `langgraph` and `openai_agents`."""

__all__: list[str] = []

import pytest

from tests.durable.conftest import path, postgres  # noqa: F401


@pytest.fixture(autouse=True)
def nothing_calls_out(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        for name in ("TRACING", "TRACING_V2"):
            monkeypatch.setenv(f"{prefix}_{name}", "false")

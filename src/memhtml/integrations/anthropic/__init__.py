"""Anthropic's memory tool, on a `Store`. It needs the ``anthropic`` extra."""

from memhtml.failures.advice import install_extra

try:
    from memhtml.integrations.anthropic._tools import AsyncMemoryTool, MemoryTool
except ImportError as error:
    raise ImportError(f"{error}. {install_extra('anthropic')}") from error

__all__ = ["AsyncMemoryTool", "MemoryTool"]

"""The command line: parse, call, print."""

from memhtml._cli._main import main

__all__ = ["main"]

import subprocess
import sys

SCRIPT = """
import importlib, sys
sys.modules.update(dict.fromkeys(["anthropic", "langgraph", "langchain_core", "agents"]))
import memhtml.integrations
for name in ("anthropic", "langgraph", "openai_agents"):
    try:
        importlib.import_module(f"memhtml.integrations.{name}")
    except ImportError as error:
        print(error)
"""


def test_without_its_framework_an_adapter_names_its_extra():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    for extra in ("anthropic", "langgraph", "openai-agents"):
        assert f"Install the {extra} extra" in done.stdout

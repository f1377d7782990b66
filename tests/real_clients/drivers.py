"""For each client: point it at the scripted model, give the trust that it demands of a person, and ask it once."""

import json
import os
import subprocess
from pathlib import Path


def save(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


class Driver:
    """``program`` is a pattern under node_modules, since the packages are installed without running their scripts."""

    program: str
    arguments: tuple[str, ...]
    tool_prefix: str

    def __init__(self, url):
        self.url, self.home, self.project = url, Path.home(), Path.cwd()

    def configure(self):
        """What a user has done before they set memhtml up."""

    def trust(self):
        """What they do afterwards."""


class Claude(Driver):
    program = "@anthropic-ai/claude-code-linux-*/claude"
    arguments, tool_prefix = ("-p", "hello"), "mcp__memhtml__"

    def configure(self):
        os.environ.update(
            ANTHROPIC_BASE_URL=self.url,
            ANTHROPIC_API_KEY="none",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        )

    def trust(self):
        file = self.home / ".claude.json"
        trusted = {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}}
        save(file, json.dumps(json.loads(file.read_text()) | trusted))


class Codex(Driver):
    program = ".bin/codex"
    arguments, tool_prefix = ("exec", "hello"), "mcp__memhtml."

    def configure(self):
        os.environ["SCRIPTED_KEY"] = "none"
        save(
            self.home / ".codex/config.toml",
            'model = "scripted"\nmodel_provider = "scripted"\n\n[model_providers.scripted]\nname = "Scripted"\n'
            f'base_url = "{self.url}/v1"\nenv_key = "SCRIPTED_KEY"\nwire_api = "responses"\n',
        )

    def trust(self):
        """Trust the hook as `/hooks` does: have Codex list it, and have Codex store its hash."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(["codex", "app-server"], **pipes, text=True) as server:

            def ask(method, **params):
                print(
                    json.dumps({"id": method, "method": method, "params": params}),
                    file=server.stdin,
                    flush=True,
                )
                answer = next(said for said in map(json.loads, server.stdout) if said.get("id") == method)
                assert "result" in answer, answer
                return answer["result"]

            ask("initialize", clientInfo={"name": "person", "version": "1"})
            [hook] = ask("hooks/list", cwds=[str(self.project)])["data"][0]["hooks"]
            assert hook["trustStatus"] == "untrusted", hook
            trusted = {hook["key"]: {"trusted_hash": hook["currentHash"]}}
            ask("config/value/write", keyPath="hooks.state", value=trusted, mergeStrategy="upsert")


class Gemini(Driver):
    program = ".bin/gemini"
    arguments, tool_prefix = ("-p", "hello", "-m", "gemini-2.5-pro"), "mcp_memhtml_"

    def configure(self):
        os.environ.update(GEMINI_API_KEY="none", GOOGLE_GEMINI_BASE_URL=self.url)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        save(self.home / ".gemini/settings.json", json.dumps(settings))

    def trust(self):
        save(self.home / ".gemini/trustedFolders.json", json.dumps({str(self.project): "TRUST_FOLDER"}))


class Opencode(Driver):
    program = "opencode-linux-*/bin/opencode"
    arguments, tool_prefix = ("run", "hello"), "memhtml_"

    def configure(self):
        for feature in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS"):
            os.environ[f"OPENCODE_DISABLE_{feature}"] = "1"
        os.environ["npm_config_offline"] = "true"  # noqa: SIM112
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "none"},
            "models": {"model": {"name": "model"}},
        }
        settings = {"model": "scripted/model", "provider": {"scripted": provider}}
        save(self.home / ".config/opencode/opencode.json", json.dumps(settings))


DRIVERS = {"claude": Claude, "codex": Codex, "gemini": Gemini, "opencode": Opencode}

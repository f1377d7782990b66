"""The table of commands, and how one is run."""

import importlib
import os
from collections.abc import Sequence

import click

from memhtml import __version__
from memhtml._api.problems import Problem
from memhtml._cli._flags import answering_flag
from memhtml._cli._frame import HELP_OPTIONS, Group, Invocation, global_options, usage_problem
from memhtml._core.os.authorship import acting_as
from memhtml._core.os.system import UnsupportedSystem, require_posix
from memhtml.effect.events import before_logging, logger

# The commands under their headings in the help, each with the module that defines it. A run imports only that module.
COMMANDS = {
    "Get started": {"init": "upkeep", "setup": "setup", "quickstart": "quickstart"},
    "Write and change": {
        **dict.fromkeys(("write", "apply"), "writes"),
        **dict.fromkeys(
            ("correct", "edit", "update", "link", "unlink", "move", "archive", "restore"), "changes"
        ),
    },
    "Find and read": {
        "search": "search",
        **dict.fromkeys(("read", "list", "history", "reinforce"), "records"),
        "brief": "brief",
    },
    "Review": {
        **dict.fromkeys(("log", "undo", "conflicts", "settle"), "review"),
        **dict.fromkeys(("check", "confirm"), "citations"),
        **dict.fromkeys(("tidy", "keep"), "tidying"),
        "purge": "purge",
    },
    "Bring in, take out and share": {
        **dict.fromkeys(("import", "export"), "notes"),
        "sync": "upkeep",
        **dict.fromkeys(("team", "share"), "teams"),
    },
    "Serve": {"serve": "clients", "token": "tokens", **dict.fromkeys(("users", "forget"), "users")},
    "Look after the store": {
        **dict.fromkeys(("status", "doctor", "state"), "upkeep"),
        "index": "search",
        "workspace": "workspaces",
    },
    "More": {
        "changes": "review",
        "session": "session",
        "journal": "journal",
        "durable": "durable",
        "completion": "clients",
    },
}
_MODULES = {name: module for task in COMMANDS.values() for name, module in task.items()}


class _Commands(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(importlib.import_module(f"memhtml._cli._commands.{_MODULES[cmd_name]}")).values()
        return next(found for found in members if isinstance(found, click.Command) and found.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for task, names in COMMANDS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(task):
                formatter.write_dl(
                    [(f"{command.name:{width}}", command.get_short_help_str(200)) for command in commands]
                )


_VERSION = answering_flag(
    "--version", help="Show the version and exit.", answer=lambda _: f"memhtml {__version__}"
)


@click.group("memhtml", cls=_Commands, params=[*global_options(), _VERSION], context_settings=HELP_OPTIONS)
def cli() -> None:
    """Transactional memory for agents, kept in git, one fact per HTML file.

    The store is --repo, else $MEMHTML_ROOT, else ~/memhtml. Output is for people on a terminal, and one JSON
    envelope when piped or with --json.

    \b
    Example:
      memhtml init
      memhtml write --title "Retry limit" --type semantic --claim "The retry limit is 3."
      memhtml search retry
    """


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line and give its exit status."""
    # Read ahead of parsing, so that a usage error is printed in the form that was asked for.
    call = Invocation(json="--json" in arguments, dense="--dense" in arguments)
    try:
        require_posix()
        with acting_as(os.environ.get("MEMHTML_CLIENT", "").strip() or "cli"):
            return int(cli.main(list(arguments), "memhtml", standalone_mode=False, obj=call) or 0)
    except click.exceptions.NoArgsIsHelpError as bare:
        if call.for_people:
            click.echo(bare.format_message())
            return 2
        return call.finish(usage_problem(bare))
    except click.UsageError as error:
        return call.finish(usage_problem(error))
    except UnsupportedSystem as error:
        return call.finish(Problem("ERR_STORAGE", str(error), (error.advice,)))
    except click.Abort:
        advice = "Run `memhtml status` to see whether the work landed; the next write repairs anything left."
        call.finish(Problem("ERR_UNKNOWN", "interrupted", (advice,)))
        return 130
    except Exception as error:
        logger().info("unexpected error", exc_info=True)
        advice = "This is a bug in memhtml. Run again with MEMHTML_LOG=info and report the traceback."
        return call.finish(Problem("ERR_UNKNOWN", f"{type(error).__name__}: {error}", (advice,)))


def start_logging() -> None:
    """Send the log to stderr, at the level that ``MEMHTML_LOG`` names."""
    before_logging.append(_log_to_stderr)
    if "MEMHTML_LOG" in os.environ:
        logger()


def _log_to_stderr() -> None:
    import logging

    level = logging.getLevelNamesMapping().get(os.environ.get("MEMHTML_LOG", "").upper(), logging.WARNING)
    logging.basicConfig(level=level, format="memhtml: %(message)s")

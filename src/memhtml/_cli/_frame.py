"""What every command shares: global flags, the envelope and exit statuses."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs
import click

from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.requests import shape_taken_by
from memhtml._cli._flags import Command, WithHelp, flags_of, given_values
from memhtml._cli._terminal import CONTROL, Lines, console, show, text
from memhtml._core.os.threads import run_without_a_loop
from memhtml.effect import Do
from memhtml.effect.events import INFO, logger
from memhtml.failures import TaggedFailure

if TYPE_CHECKING:
    from rich.progress import Progress

    from memhtml._api.memory import Memory
    from memhtml.store import Store, Stores

HELP_OPTIONS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


Reply: TypeAlias = tuple[Answer[Any], Lines]
"""A command's answer, and the same for people. A plain string among the lines is printed as one line of inert text."""


@attrs.define(eq=False, repr=False)
class Invocation:
    """The global flags of one run, and the progress bars that it has started."""

    repo: str | None = None
    user: str | None = None
    json: bool = False
    dense: bool = False
    allow_secrets: bool = False
    _with_team: Memory | None = attrs.field(default=None, init=False)
    _bars: dict[str, Progress] = attrs.field(factory=dict, init=False)

    @property
    def for_people(self) -> bool:
        return sys.stdout.isatty() and not (self.json or self.dense)

    def root(self, fx: Fx) -> Path:
        """The path of the store. With ``--user`` that is the user's own, and it fails if they have none."""
        from memhtml._core.git.process import holds_users

        if self.user is not None:
            if not (root := self.store(fx).root).exists():
                advice = "Run `memhtml users` for the ids, which must be given exactly."
                fx.fail(Problem("ERR_USER_NOT_FOUND", "this user has no store", (advice,)))
            return root
        if holds_users(root := self.allowed_root(fx)):
            advice = "Pass --user ID. `memhtml users` lists the ids."
            fx.fail(Problem("ERR_USER_REQUIRED", f"{root} has a store for each user", (advice,), 2))
        return root

    def allowed_root(self, fx: Fx) -> Path:
        """`named_root`, refused if it comes from the environment and that is forbidden."""
        if not self.repo and os.environ.get("MEMHTML_REFUSE_ENV_ROOT") == "1":
            fx.fail(Problem("ERR_REPO_REQUIRED", "MEMHTML_REFUSE_ENV_ROOT is set", ("Pass --repo DIR.",), 2))
        return self.named_root

    @property
    def named_root(self) -> Path:
        named = self.repo or os.environ.get("MEMHTML_ROOT", "").strip() or "~/memhtml"
        return Path(os.path.abspath(os.path.expanduser(named)))

    def store(self, fx: Fx) -> Store:
        """The store, with a progress bar should its cache have to be built."""
        from memhtml.store import Store

        if self.user is not None:
            return self.stores(fx).of(self.user)
        return Store(
            self.root(fx), progress=self.progress("Reading records"), allow_secrets=self.allow_secrets
        )

    def stores(self, fx: Fx) -> Stores:
        """The users' stores. It fails if the root is one store."""
        from memhtml._core.git.process import is_repository
        from memhtml.store import Stores

        if is_repository(root := self.allowed_root(fx)):
            advice = "Leave out --user, or name the folder of the users' stores with --repo."
            fx.fail(Problem("ERR_INVALID_FLAG", f"{root} is one store, and has no users", (advice,), 2))
        return Stores(root, progress=self.progress("Reading records"), allow_secrets=self.allow_secrets)

    async def memory(self, fx: Fx) -> Memory:
        """The `store`, with the team's if the current project has one that was joined."""
        from memhtml._api.memory import is_an_agents_shell, memory_of

        memory = await memory_of(store := self.store(fx), agent=is_an_agents_shell())
        self._with_team = None if memory is store else memory
        return memory

    def progress(self, label: str) -> Callable[[int, int], None]:
        """A ``(done, total)`` callback. On a terminal its first call starts a bar on stderr."""

        def advance(done: int, total: int) -> None:
            if label not in self._bars and done < total and sys.stderr.isatty():
                from rich.progress import Progress

                started = Progress(console=console(stderr=True), transient=True, redirect_stdout=False)
                started.add_task(label)
                started.start()
                self._bars[label] = started
            if bar := self._bars.get(label):
                bar.update(bar.task_ids[0], completed=done, total=total)

        return advance

    def stop_bars(self) -> None:
        while self._bars:
            self._bars.popitem()[1].stop()

    def finish(self, reply: Reply | Problem) -> int:
        """Print the reply or the problem, and give the exit status."""
        self.stop_bars()
        answer, lines = (None, ()) if isinstance(reply, Problem) else reply
        problem = reply if isinstance(reply, Problem) else reply[0].problem
        if answer and self._with_team and _may_change_the_team(answer.data):
            from memhtml._api.memory import send_soon

            send_soon(self._with_team)
        if self.for_people:
            # A write says in its own words where it went.
            if answer and answer.type != "memory.written" and (store := answer.data.get("store")):
                show([text(f"In the {store} store:", "dim")])
            show(lines, problem)
        else:
            self._print_envelope(answer, problem)
        return problem.status if problem else 0

    def _print_envelope(self, answer: Answer[Any] | None, problem: Problem | None) -> None:
        envelope: dict[str, object] = {"apiVersion": "1"}
        if answer:
            envelope |= {"type": answer.type, "data": answer.data}
        if problem:
            envelope |= {"error": problem.error, "code": problem.code, "suggestions": problem.suggestions}
        if self.dense:
            text = json.dumps(_without_nulls(envelope), ensure_ascii=False, separators=(",", ":"))
        else:
            text = json.dumps(envelope, ensure_ascii=False, indent=2)
        if not text.isascii() or "\x7f" in text:  # JSON has escaped the other controls of ASCII
            text = re.sub(CONTROL, lambda found: f"\\u{ord(found[0]):04x}", text)
        click.echo(text.encode())


def _may_change_the_team(data: Json) -> bool:
    return bool(data.get("commitSha") or data.get("commit_sha")) and data.get("store") != "personal"


def _without_nulls(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list | tuple) else value


def _allow_secrets(ctx: click.Context, option: click.Parameter, allowed: bool) -> None:
    ctx.ensure_object(Invocation).allow_secrets = allowed


ALLOW_SECRETS = click.option(
    "--allow-secrets",
    is_flag=True,
    expose_value=False,
    callback=_allow_secrets,
    help="Store what looks like a credential, with a warning. Otherwise it is refused.",
)


def global_options() -> list[click.Parameter]:
    """The flags that are accepted before and after any command's name."""

    def keep(ctx: click.Context, option: click.Parameter, value: object) -> None:
        if (
            value == "" and not ctx.resilient_parsing
        ):  # an unset shell variable must not mean the default store
            raise click.BadParameter("it is empty")
        if value and option.name:
            setattr(ctx.ensure_object(Invocation), option.name, value)

    def show_the_log(ctx: click.Context, option: click.Parameter, wanted: bool) -> None:
        if wanted:
            logger().setLevel(INFO)

    shared: dict[str, Any] = {"expose_value": False, "callback": keep}
    return [
        click.Option(
            ["--repo"], metavar="DIR", help="The store. [default: $MEMHTML_ROOT, ~/memhtml]", **shared
        ),
        click.Option(
            ["--user"], metavar="ID", help="Whose store, where there is one for each user.", **shared
        ),
        click.Option(
            ["-v", "--verbose"],
            is_flag=True,
            expose_value=False,
            callback=show_the_log,
            help="Log each step to standard error.",
        ),
        click.Option(["--json"], is_flag=True, help="Print the JSON envelope, even on a terminal.", **shared),
        click.Option(
            ["--dense"], is_flag=True, help="Print the envelope on one line, without nulls.", **shared
        ),
    ]


class _UnknownCommand(click.UsageError):
    pass


class Group(WithHelp, click.Group):
    """A group that names the nearest command when it is given an unknown one."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and self.get_command(ctx, args[0]) is None:
            import difflib

            near = difflib.get_close_matches(args[0], self.list_commands(ctx), 1)
            raise _UnknownCommand(
                f"No such command {args[0]!r}." + (f" Try {near[0]!r}." if near else ""), ctx
            )
        return super().resolve_command(ctx, args)


def group(name: str, help: str) -> Group:
    """A command with subcommands."""
    return Group(name, help=help, params=global_options())


def _named_root(ctx: click.Context) -> Path:
    return (ctx.find_object(Invocation) or Invocation()).named_root


def _run_on_a_loop(operation: Coroutine[Any, Any, Reply | Problem]) -> Reply | Problem:
    from memhtml.effect import run

    logger()  # so that asyncio and the servers' libraries log as we do
    return run(operation)


def command(
    name: str, parent: Group | None = None, *, waits: bool = True
) -> Callable[[Callable[..., Coroutine[Any, Any, Reply]]], click.Command]:
    """Make a command of ``async def body(fx: Fx, call: Invocation, request: Request) -> Reply``.

    The flags follow from the class of ``request``. One that only concerns the terminal is a ``click.option`` under this
    decorator, and a further parameter of the body. The body's docstring is the help, and ends with an example.
    Pass ``waits=False`` if it waits for no timer, task or lock but the checkout's: it then runs without an event
    loop, and starts sooner.
    """

    def decorate(body: Callable[..., Coroutine[Any, Any, Reply]]) -> click.Command:
        def with_flags(own: list[click.Parameter]) -> list[click.Parameter]:
            shape = shape_taken_by(body)
            return [*(flags_of(shape, _named_root) if shape else ()), *own, *global_options()]

        async def answer(call: Invocation, flags: dict[str, object]) -> Reply | Problem:
            shape = shape_taken_by(body)
            with Do[TaggedFailure | Problem]() as fx:
                if shape is None:
                    return await body(fx, call, **flags)
                others = {name: flags[name] for name in flags.keys() - shape.parameters}
                return await body(fx, call, shape.build(fx, given_values(shape, flags)), **others)
            return Problem.of(fx.failure)

        @functools.wraps(body)
        def callback(**flags: object) -> int:
            call = click.get_current_context().ensure_object(Invocation)
            return call.finish((_run_on_a_loop if waits else run_without_a_loop)(answer(call, flags)))

        made = click.command(name, cls=Command, completed=with_flags)(callback)
        if parent:
            parent.add_command(made)
        return made

    return decorate


def usage_problem(error: click.UsageError) -> Problem:
    """The problem for a command line that click refused."""
    from memhtml._core.format.secrets import redacted

    # It may quote an argument, such as a database's address with its password.
    message = re.sub(r"(?<=password=)\S+", "REDACTED", redacted(" ".join(error.format_message().split())))
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        code, message = "ERR_UNKNOWN_COMMAND", "Missing command."
    elif isinstance(error, _UnknownCommand):
        code = "ERR_UNKNOWN_COMMAND"
    elif isinstance(error, click.MissingParameter):
        code = "ERR_MISSING_ARGUMENT"
    elif "unexpected extra argument" in message:
        code = "ERR_UNEXPECTED_ARGUMENT"
    else:
        code = "ERR_INVALID_FLAG"
    path = error.ctx.command_path if error.ctx else "memhtml"
    return Problem(code, message, (f"Run `{path} --help`.",), 2)

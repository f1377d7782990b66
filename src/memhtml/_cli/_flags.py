"""The flags of a command, made from its request."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memhtml._api.requests import Flag, Operand, Parameter, Shape, choices_of, item_of
from memhtml._values import cached_property

_MOST_COMPLETED = 500


class Once(click.Option):
    """A filter or a piece of content that refuses two different values, since one would be dropped unseen."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        parser.add_option(obj=self, opts=self.opts, dest=self.name, action="append")

    def handle_parse_result(self, ctx: click.Context, opts: Mapping[str, Any], args: list[str]) -> Any:
        if self.name and isinstance(values := opts.get(self.name), list):
            if len(set(values)) > 1 and not ctx.resilient_parsing:
                raise click.BadParameter("it takes one value here, and was given several", ctx, self)
            opts = {**opts, self.name: values[-1]}
        return super().handle_parse_result(ctx, opts, args)


def answering_flag(*names: str, help: str, answer: Callable[[click.Context], str]) -> click.Option:
    """A flag that prints an answer and ends the run. click's own look for translations, which slows every start."""

    def show(ctx: click.Context, option: click.Parameter, wanted: bool) -> None:
        if wanted and not ctx.resilient_parsing:
            click.echo(answer(ctx), color=ctx.color)
            ctx.exit()

    return click.Option(names, is_flag=True, expose_value=False, is_eager=True, help=help, callback=show)


_HELP = answering_flag("-h", "--help", help="Show this message and exit.", answer=click.Context.get_help)


class WithHelp(click.Command):
    """A command that takes ``-h`` and ``--help``."""

    def get_help_option(self, ctx: click.Context) -> click.Option:
        return _HELP


class Command(WithHelp):
    """A command whose flags are ``completed`` at their first use, since a run needs one of its module's commands."""

    def __init__(
        self, *args: Any, completed: Callable[[list[click.Parameter]], list[click.Parameter]], **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._make_params = functools.partial(completed, vars(self).pop("params"))

    if not TYPE_CHECKING:  # checkers let no property stand in for an attribute

        @cached_property
        def params(self) -> list[click.Parameter]:
            return self._make_params()


def flags_of(shape: Shape[Any], root: Callable[[click.Context], Path]) -> list[click.Parameter]:
    """The options and arguments for a request. ``root`` gives the store whose records a shell may complete."""
    flags: list[click.Parameter] = []
    for parameter in shape.parameters.values():
        if isinstance(parameter.flag, Flag):
            flags.append(_option(parameter, parameter.flag))
        elif parameter.flag is not None:
            flags.append(_argument(parameter, parameter.flag, root))
    return flags


def given_values(shape: Shape[Any], flags: Mapping[str, Any]) -> dict[str, object]:
    """The values of the request's flags, without those that were left out."""
    values = {}
    for name, parameter in shape.parameters.items():
        if (value := flags.get(name)) not in (None, ()):
            values[name] = (
                parameter.flag.join.join(value) if parameter.flag and parameter.flag.join else value
            )
    return shape.typed(values)


def _option(parameter: Parameter, flag: Flag) -> click.Option:
    name, kind = flag.name or parameter.name.replace("_", "-"), flag.kind or parameter.kind
    if "/" in name:  # on, off, or neither
        return click.Option([f"--{name}", parameter.name], default=None, help=flag.help)
    spellings = [*([f"-{flag.short}"] if flag.short else []), f"--{name}", parameter.name]
    if kind is bool:
        return click.Option(spellings, is_flag=True, help=flag.help)
    # click counts a default of None as a value, which a required option would then never lack.
    shown: dict[str, Any] = {"default": parameter.default} if parameter.default else {}
    return (Once if flag.once else click.Option)(
        spellings,
        type=_click_type(item_of(kind) or kind, parameter),
        multiple=bool(item_of(kind) or flag.join),
        required=parameter.required,
        metavar=flag.metavar,
        help=flag.help,
        show_default="default" not in flag.help,
        **shown,
    )


def _argument(
    parameter: Parameter, operand: Operand, root: Callable[[click.Context], Path]
) -> click.Argument:
    def record_paths(ctx: click.Context, argument: click.Parameter, typed: str) -> list[str]:
        """The working tree's records whose paths start as typed."""
        import glob  # only a shell's completion needs it

        patterns = (f"{glob.escape(typed)}*.html", f"{glob.escape(typed)}*/**/*.html")
        found = (
            path for pattern in patterns for path in glob.iglob(pattern, root_dir=root(ctx), recursive=True)
        )
        return sorted(itertools.islice((path for path in found if "/" in path), _MOST_COMPLETED))

    return click.Argument(
        [parameter.name],
        type=click.Path(readable=False)
        if operand.completes == "files"
        else _click_type(operand.kind or parameter.kind, parameter),
        nargs=-1 if item_of(parameter.kind) or operand.join else 1,
        required=parameter.required,
        metavar=operand.metavar,
        shell_complete=record_paths if operand.completes == "records" else None,
    )


def _click_type(kind: Any, parameter: Parameter) -> Any:
    if choices := choices_of(kind):
        return click.Choice(choices, case_sensitive=False)
    if kind is Path:
        return click.Path(exists=True, file_okay=False, path_type=Path)
    if kind in (int, float):
        ranged: Callable[..., object] = click.IntRange if kind is int else click.FloatRange
        return kind if parameter.between == (None, None) else ranged(*parameter.between)
    return str

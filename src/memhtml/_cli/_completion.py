"""Tab completion."""

import glob
import itertools

import click

from memhtml._cli._frame import HELP_OPTIONS, Invocation

_MOST = 500


def record_paths(ctx: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    """The working tree's records whose paths start as typed."""
    root, start = (ctx.find_object(Invocation) or Invocation()).named_root, glob.escape(typed)
    patterns = (f"{start}*.html", f"{start}*/**/*.html")
    found = (path for pattern in patterns for path in glob.iglob(pattern, root_dir=root, recursive=True))
    return sorted(itertools.islice((path for path in found if "/" in path), _MOST))


@click.command("completion", context_settings=HELP_OPTIONS)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script for tab completion in a shell.

    \b
    Example:
      eval "$(memhtml completion bash)"    # in ~/.bashrc; the same with zsh in ~/.zshrc
      memhtml completion fish | source     # in ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "memhtml", "_MEMHTML_COMPLETE").source())

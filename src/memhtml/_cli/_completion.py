"""``memhtml completion``."""

import click
from click.shell_completion import get_completion_class

from memhtml._cli._frame import HELP_OPTIONS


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
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "memhtml", "_MEMHTML_COMPLETE").source())

import shlex

import click
import pytest

import memhtml
from tests.support import cli, cli_process
from tests.surface import commands


def test_the_quickstart_shows_a_race_a_contradiction_a_duplicate_and_a_stale_fact():
    data = cli_process("quickstart").data
    assert [step["kind"] for step in data["steps"]] == ["committed", "rebase-needed", "committed", "refused"]
    assert data["steps"][2]["contradictions"] and data["steps"][3]["violations"][0]["kind"] == "duplicate"
    assert data["citation"]["remark"] == "retry.py:1-3 changed, see retry.py:3-5"
    assert len(data["log"]) == 4
    shown = cli("quickstart", terminal=True).stdout
    assert "contradicts" in shown and "stale: retry.py:1-3 changed" in shown


def test_the_help_gives_each_command_one_line():
    listed = cli("--help").stdout.partition("Get started:")[2].splitlines()
    assert len([line for line in listed if line.startswith(" ")]) == len(
        commands()["memhtml"].list_commands(None)
    )


@pytest.mark.parametrize("name", commands())
def test_each_help_has_an_example_whose_flags_exist(name):
    shown = cli(*name.split()[1:], "--help")
    assert shown.status == 0 and "Example" in shown.stdout
    command = commands()[name]
    assert all(option.help for option in command.params if isinstance(option, click.Option))
    if not isinstance(command, click.Group):
        example = command.help.partition("Example")[2].replace("\\\n", " ")
        lines = [line.partition(name)[2] for line in example.splitlines() if name in line]
        used = {word for line in lines for word in line.split(" |")[0].split() if word.startswith("--")}
        assert lines and used <= {flag for option in command.params for flag in option.opts}


@pytest.mark.parametrize("name", [name for name, it in commands().items() if isinstance(it, click.Group)])
def test_a_list_of_commands_names_each_and_cuts_no_summary_short(name):
    lines = cli(*name.split()[1:], "--help").stdout.splitlines()[1:]
    assert not [line for line in lines if line.endswith("...")]
    assert {line.split()[0] for line in lines if line} >= set(commands()[name].list_commands(None))


def test_the_version_is_the_packages():
    assert cli("--version").stdout == f"memhtml {memhtml.__version__}\n"


def test_a_shell_can_complete_commands_flags_and_records(root):
    assert "_MEMHTML_COMPLETE" in cli("completion", "zsh").stdout

    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(shlex.split(line)) - 1)}
        return cli_process(env={"_MEMHTML_COMPLETE": "bash_complete", **words}).stdout.split()

    assert complete("memhtml sess") == ["plain,session"]
    assert complete("memhtml session commit --dr") == ["plain,--drop-refused"]
    assert complete("memhtml session prune --dr") == ["plain,--dry-run"]
    cli(
        "write",
        "--title",
        "Retry",
        "--type",
        "task",
        "--claim",
        "Do it.",
        "--status",
        "doing",
        "--due",
        "2031-01-01",
    )
    assert complete("memhtml read ar") == ["plain,areas/inbox/tasks/retry.html"]
    assert complete(f"memhtml read --repo {root}/areas ar") == []

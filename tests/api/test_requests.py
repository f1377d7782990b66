"""One declaration gives a request's flags, its schema and its decoding."""

import json
from typing import Annotated, Literal, NamedTuple

import pytest
from click.testing import CliRunner

from memhtml._api.decoding import decode
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import parameter_of
from memhtml._api.requests import Argument, Between, Flag, Operand, Shape, shape_of
from memhtml._api.tools.registry import TOOLS, decoded
from memhtml._cli._frame import command
from memhtml._core.format.fields import BY_NAME, GIVEN, UPDATABLE
from memhtml._core.format.fields.kinds import FLAG
from memhtml.effect import Do
from tests.support import cli
from tests.surface import commands

# A row of a kind that no caller can give today.
PINNED = BY_NAME["due_at"]._replace(name="pinned", flag="pinned", kind=FLAG, about="Always shown.")


class Paint(NamedTuple):
    wall: Annotated[str, Operand(), Argument()]
    marks: Annotated[dict, Shape([parameter_of(PINNED)], lambda fx, values: values)]
    colours: Annotated[
        tuple[Literal["red", "sky_blue"], ...], Flag("A colour.", name="colour"), Argument()
    ] = ()
    coats: Annotated[int, Between(1, 3), Flag("How often."), Argument("Up to 3.")] = 2
    secret: str | None = None


@tool("paint", "adds")
async def paint(fx, request: Paint):
    """Paint a wall."""


@command("paint", waits=False)
async def paint_command(fx, call, request: Paint):
    return Answer("painted", None, request._asdict()), []


def test_the_schema_has_the_marked_fields_with_their_types_and_limits():
    assert paint.schema == {
        "type": "object",
        "properties": {
            "wall": {"type": "string"},
            "pinned": {"type": "boolean", "description": "Always shown."},
            "colours": {"type": "array", "items": {"type": "string", "enum": ["red", "sky_blue"]}},
            "coats": {"type": "integer", "description": "Up to 3.", "minimum": 1, "maximum": 3},
        },
        "additionalProperties": False,
        "required": ["wall"],
    }
    assert "no argument 'secret'" in decoded(paint, {"wall": "north", "secret": "x"}).failure().error


@pytest.mark.parametrize(
    ("flags", "given", "meant"),
    [
        ("", {}, Paint("north", {})),
        ("--no-pinned", {"pinned": False}, Paint("north", {"pinned": False})),
        (
            "--pinned --colour SKY_BLUE --coats 3",
            {"pinned": "True", "colours": "Sky-Blue", "coats": "3"},
            Paint("north", {"pinned": True}, ("sky_blue",), 3),
        ),
    ],
)
def test_flags_arguments_and_a_form_give_the_same_request(flags, given, meant):
    printed = CliRunner().invoke(paint_command, ["north", *flags.split()]).stdout
    assert json.loads(printed)["data"] == json.loads(json.dumps(meant._asdict()))
    assert decoded(paint, {"wall": "north"} | given).unwrap() == meant
    with Do() as fx:
        assert decode(fx, shape_of(Paint), {"wall": "north"} | given) == meant
        return
    pytest.fail(str(fx.failure))


def flags_of(name):
    return {flag for parameter in commands()[f"memhtml {name}"].params for flag in parameter.opts}


def test_every_field_that_a_caller_may_set_has_its_flags_and_its_argument():
    assert {f"--{field.flag}" for field in GIVEN} - (flags_of("write") & flags_of("correct")) == {"--author"}
    assert {f"--{field.flag}" for field in UPDATABLE} <= flags_of("update")
    assert {field.name for field in UPDATABLE} <= TOOLS["memory_update"].schema["properties"].keys()


def test_list_search_and_export_take_the_same_filter():
    paging = {"--limit", "--cursor", "--order"}
    assert flags_of("export") - {"directory"} == flags_of("list") - paging <= flags_of("search")


def test_a_field_is_written_read_cleared_and_filtered_from_the_shell(tmp_path):
    def run(*words, **options):
        return cli(*words, "--repo", tmp_path / "store", **options)

    run("init")
    fact = ("--title", "Port", "--type", "semantic", "--claim", "The port is 80.", "--tag", "net")
    path = run("write", *fact, "--alias", "Socket", "--importance", "4", "--valid-until", "2099-01-01").data[
        "path"
    ]
    task = {"op": "write", "title": "Keys", "type": "task", "body": "Rotate them.", "aliases": ["Secrets"]}
    task_path = run("apply", stdin=json.dumps(task | {"status": "Doing", "tag": "ops"})).data["results"][0][
        "path"
    ]
    assert run("read", task_path).data["aliases"] == ["Secrets"]
    record = run("read", path).data
    assert (record["aliases"], record["metas"]["validUntil"]) == (["Socket"], "2099-01-01")
    run("update", path, "--clear", "aliases", "--clear", "importance")
    record = run("read", path).data
    assert record["aliases"] == [] and "importance" not in record["metas"]
    assert len(run("list", "--tag", "net", "--tag", "ops").data["files"]) == 2
    assert [file["path"] for file in run("list", "--status", "doing").data["files"]] == [task_path]
    assert {
        run(*words, "--as-of", "soon").status
        for words in (["list"], ["search", "x"], ["export", tmp_path / "out"])
    } == {2}

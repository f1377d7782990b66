"""A file that was saved in another form gives the same result, or a message that names the cause."""

import json

from memhtml import Store
from tests.store.facts import commit_by_hand
from tests.support import cli, git


def write():
    return cli("write", "--title", "Hours", "--type", "semantic", "--claim", "We open at 9.").data["path"]


def test_a_damaged_record_is_named_as_such(root):
    path = write()
    commit_by_hand(Store(root), {path: ""})
    cause = cli("doctor").data["unparseableReasons"][path]
    for command in (["read", path], ["update", path, "--importance", "3"]):
        assert cli(*command).envelope["error"] == f"no record at {path}, since the file is damaged: {cause}"


def test_a_label_takes_an_accent_that_was_typed_after_its_letter(root):
    path = write()
    cli("session", "start", "--id", "s")
    line = json.dumps({"op": "label", "path": path, "entity": "place:cafe\u0301"})
    assert cli("session", "put", "--id", "s", stdin=line).status == 0
    cli("session", "commit", "--id", "s", "--message", "Label it")
    assert cli("read", path).data["entities"] == ["place:caf\u00e9"]


def test_counters_whose_lines_end_in_cr_are_read(root, tmp_path):
    cli("read", write())
    cli("state", "export")
    [file] = (root / ".memhtml/state/access").iterdir()
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r"))
    git(root, "commit", "-qam", "Save it again")
    git(tmp_path, "clone", "-q", root, "clone")
    imported = cli("state", "import", "--repo", tmp_path / "clone").data
    assert (imported["restored"], imported["skipped"]) == (1, 0)

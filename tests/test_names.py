"""An idea has the library's name everywhere, apart from those in the manual's table. It reads the pinned surface."""

import re
from collections import defaultdict
from pathlib import Path

from memhtml._api.encoding import snake_case
from tests.surface import PINNED

LINES = PINNED.read_text().splitlines()
PAGE = (Path(__file__).parents[1] / "docs/reference/names.md").read_text()
TABLE = PAGE.partition("## Names that differ")[2].partition("\n## ")[0]
ELSEWHERE = " ".join(row.split("|")[3] for row in TABLE.splitlines() if row.startswith("| "))
LISTED = {snake_case(name) for name in re.findall(r"`(?:--)?(\w+)`", ELSEWHERE)}

# What a command or a tool does around its method, so that the method has no name for it.
OPTIONS_OF_FRONT_ENDS = """
adopt all_workspaces allow_secrets clear client compact dense detect_conflicts detect_near_duplicates explain file hook
json lines only repo strength sync user verbose watch
"""
# What an answer adds to the library's result. The second part is fixed by the TypeScript tool or by release 1.1.
KEYS_OF_FRONT_ENDS = """
checks citation current existed joined lines readers token tokens tool unused_registrations

age_ms api_version appended archives batch_index behind commands consolidated consolidated_into degraded deleted dir
embed_model embeddings embeddings_remaining embeddings_written entity_scope existing_path files_indexed from
inbox_crowded inbox_tasks_crowded incarnations index_fresh index_head_sha keep_newer keep_older labels n
near_duplicates_degraded neighbors ok older_than_ms puts ref_sha shown stale_registrations superseded_path total
unlabels unlinks unparseable_reasons untyped_entity_total used vector_coverage_floor
"""


def matches(pattern):
    return [found.groups() for line in LINES if (found := re.fullmatch(pattern, line))]


def keys_of_answers():
    """Each key, with the types of the envelopes and the names of the tools that have it."""
    keys = defaultdict(set)
    for answer, key in matches(
        r"(?:envelope (?=\w+\.\w+\.)|result )(\w+(?:\.\w+(?=\.data|\.apiV))?)\S*\.(\w+)"
    ):
        keys[snake_case(key)].add(answer)
    return keys


def test_a_command_or_a_tool_takes_the_parameters_of_its_method():
    taken = defaultdict(set)
    for function, parameter in matches(r"memhtml\.(?:store|record)\.([\w.]+)[(\[](\w+).*"):
        taken[function].add(parameter)
    shared = set().union(*(taken[kind] for kind in ("Draft", "Filter", "ListOptions", "LogOptions")))
    offered = matches(r"tool memory_(\w+)\.(\w+): \w+") + matches(
        r"\$ memhtml (\w+) --(?:no-)?([\w-]+) \w+.*"
    )
    strange = set()
    for method, option in offered:
        name = option.replace("-", "_")
        spellings = {name, f"{name}s", f"{name}es"}  # a flag that is repeated is in the singular
        if f"Store.{method}" in taken and spellings.isdisjoint(taken[f"Store.{method}"] | shared):
            strange.add(name)
    assert strange - LISTED == set(OPTIONS_OF_FRONT_ENDS.split())


def test_an_answer_has_the_names_of_the_library():
    library = {word for line in LINES if line.startswith("memhtml") for word in re.findall(r"\w+", line)}
    assert keys_of_answers().keys() - library - LISTED == set(KEYS_OF_FRONT_ENDS.split())


def test_an_inherited_name_spreads_no_further():
    keys = keys_of_answers()
    assert keys["gist"] == {
        "memory.detail",
        "memory.list",
        "memory.hits",
        "memory_read",
        "memory_list",
        "memory_search",
    }
    assert keys["archive_path"] == {"memory.archived", "memory_archive"}
    assert keys["metas"] == {"memory.detail"}
    assert matches(r"tool (\w+)\.(?:target|src)_path: \w+") == [("memory_correct",), ("memory_link",)]


def test_a_group_of_stores_takes_the_parameters_of_a_store():
    of_a_store = set(matches(r"memhtml\.store\.Store\.(\w+)\((\w+).*"))
    of_a_group = set(matches(r"memhtml\.store\.StoreGroup\.(\w+)\((\w+).*"))
    methods = {method for method, _ in of_a_store}
    assert {pair for pair in of_a_group - of_a_store if pair[0] in methods} == {("brief", "since")}

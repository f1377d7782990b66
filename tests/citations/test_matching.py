"""What holds and what has changed, within one file."""

import pytest

from memhtml._citations.matching.fingerprint import fingerprint_of, read_fingerprint
from memhtml._citations.matching.locating import locate
from memhtml._citations.matching.source import Source, Span
from tests.citations.projects import FUNCTION, HEADER, RETRY


def became(name, old, first, last, new):
    mark = fingerprint_of(Source(name, old), Span(first - 1, last))
    assert read_fingerprint(str(mark)) == mark
    match = locate(Source(name, new), mark, first - 1)
    return match and ("holds" if match.same else "changed", match.span.start + 1, match.span.stop)


WRAPPED = """def retry(
\tcall,
\tattempts=LIMIT,
):
\tfor attempt in range(attempts):
\t\tif (
\t\t\toutcome := call(timeout=30, label='checkout')
\t\t):
\t\t\treturn outcome

\t\ttime.sleep((attempt+1)*2)
\traise TimeoutError(
\t\t'no answer'
\t)
"""


@pytest.mark.parametrize(
    ("new", "lines"),
    [
        ("# A note.\n\n" + RETRY, (8, 13)),
        (RETRY.replace("\n", "\r\n"), (6, 11)),
        (RETRY.replace("    ", "\t"), (6, 11)),
        (HEADER + WRAPPED, (6, 19)),
        ("class Caller:\n" + "".join(f"    {line}\n" for line in FUNCTION.splitlines()), (2, 7)),
    ],
)
def test_code_that_moved_or_was_formatted_holds(new, lines):
    assert became("a.py", RETRY, 6, 11, new) == ("holds", *lines)


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("30", "31", (6, 11)),
        ("(attempt + 1) * 2", "attempt + 1 * 2", (6, 11)),
        ("30", '"30"', (6, 11)),
        ("no answer", "no  answer", (6, 11)),
        ("        time.sleep", "    time.sleep", (6, 11)),
        ("        time.sleep", "        # time.sleep", (6, 11)),
        ("def retry", "def again", (6, 11)),
        ("def retry", "@logged\ndef retry", (6, 12)),
        ('answer")\n', 'answer")\n    forget()\n', (6, 12)),
    ],
)
def test_the_smallest_edit_is_a_change_and_is_located(old, new, lines):
    assert became("a.py", RETRY, 6, 11, RETRY.replace(old, new)) == ("changed", *lines)


@pytest.mark.parametrize("line", ["LIMIT = 30", "LIMIT = 3 * 2", "LIMIT = -3", "# LIMIT = 3"])
def test_one_line_must_match_whole(line):
    assert became("a.py", RETRY, 3, 3, "\n" + RETRY.replace("LIMIT = 3", line)) == ("changed", 4, 4)


def test_a_removed_function_is_not_taken_for_its_like():
    functions = [f"def handle_{name}(request):\n    return send(request, {name!r})\n\n\n" for name in "abcd"]
    assert became("a.py", "".join(functions), 5, 6, "".join(functions[:1] + functions[2:])) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "cache:\n  retries: 3\ndatabase:\n  retries: {}\n"),
        ("a.toml", "[cache]\nretries = 3\n[database]\nretries = {}\n"),
        ("a.json", '{{"cache": {{\n  "retries": 3\n}}, "database": {{\n  "retries": {}\n}}}}\n'),
    ],
)
def test_a_setting_does_not_hold_by_its_twin_in_another_section(name, text):
    assert became(name, text.format(3), 4, 4, text.format(5)) == ("changed", 4, 4)
    assert became(name, text.format(3), 4, 4, "\n\n" + text.format(3)) == ("holds", 6, 6)


def test_what_prettier_does_to_javascript_holds():
    old = "const send = x => {\n  return post({'url': x, tries: 3})\n}\n"
    new = "const send = (x) => {\n\treturn post({\n\t\turl: x,\n\t\ttries: 3,\n\t});\n};\n"
    assert became("a.js", old, 1, 3, new) == ("holds", 1, 6)


def test_a_c_function_is_followed_past_its_type_and_its_labels():
    old = "static int\nopen_all(int n) {\n    if (n < 0)\n        goto error;\nerror:\n    return -1;\n}\n"
    joined = old.replace("int\n", "int ").replace("0)\n       ", "0)")
    assert became("a.c", old, 1, 7, joined) == ("holds", 1, 5)
    assert became("a.c", old, 1, 7, old.replace("error:", "    close_all();\n" * 9 + "error:")) == (
        "changed",
        1,
        16,
    )


def test_blank_lines_at_the_ends_stay_part_of_the_place():
    assert became("a.py", RETRY, 5, 12, "\n" + RETRY) == ("holds", 6, 13)
